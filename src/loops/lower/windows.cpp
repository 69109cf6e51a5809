// Each thread reduces a tile of neighbouring windows in registers. It goes down the rows of the
// input that the tile covers, and adds each element to every window that has it.
//
// On a GPU a tile's columns are neighbours, and the input comes straight from memory. On a CPU they
// are a vector apart, and a group first stores the input of a patch of windows in shared memory.
// That way casts, borders and strides are dealt with once for each element, and not for each tap.

#include "loops/lower/windows.hpp"

#include "kernel/dsl/control.hpp"
#include "loops/blocking.hpp"
#include "loops/lower/point_evaluator.hpp"
#include "loops/subdivide.hpp"

namespace fusile::loops {
namespace {

using lang::Expr;
using Windows = WindowNest;

// A float sum of more taps than this is made of blocks, which keeps its chains short.
constexpr std::int64_t max_chained_taps = 256;

// The accumulators of a tile of windows, with a tuple for each reduction of each.
class WindowSums {
public:
    WindowSums(const Nest& nest, std::span<const int> reductions, int windows) {
        for (int window = 0; window < windows; ++window) {
            for (const int id : reductions) {
                const graph::Combiner& combiner = *nest.terms[id].combiner;
                const Tuple identity = identity_of(combiner);
                sums_.push_back({&combiner, {identity.begin(), identity.end()}});
            }
        }
        per_window_ = std::ssize(reductions);
    }

    std::vector<Tuple> at(int window) const {
        std::vector<Tuple> results;
        for (const Sum& sum : std::span(sums_).subspan(window * per_window_, per_window_))
            results.push_back(values_of(sum.variables));
        return results;
    }

    void add(int window, int reduction, const Tuple& operands, bool are_factors) const {
        const auto& [combiner, variables] = sums_[window * per_window_ + reduction];
        assign(variables, are_factors
                              ? Tuple{multiply_add(operands[0], operands[1], variables[0].get())}
                              : combine(*combiner, values_of(variables), operands));
    }

    void add(const WindowSums& block) const {
        for (std::size_t i = 0; i < sums_.size(); ++i) {
            const auto& [combiner, variables] = sums_[i];
            assign(variables,
                   combine(*combiner, values_of(variables), values_of(block.sums_[i].variables)));
        }
    }

private:
    struct Sum {
        const graph::Combiner* combiner;
        std::vector<lang::Variable> variables;
    };

    std::vector<Sum> sums_;
    std::ptrdiff_t per_window_ = 1;
};

class WindowWriter {
public:
    WindowWriter(const Nest& flat, const Schedule& schedule, const Target& target,
                 const Numbering& numbering, Arguments& arguments)
        : WindowWriter(flat, Windows(flat, schedule.find<Slide>()->window), schedule, target,
                       numbering, arguments) {}

    void write_tiles() {
        const Divisor tiles_across =
            arguments_.divisor(ceil_div(across_.positions, slide_.columns));
        const Divisor tiles_down = arguments_.divisor(ceil_div(down_.positions, slide_.rows));
        const Expr tile = lang::group_id(dtype_) * threads_ + lang::local_id(dtype_);
        const Expr plane = tiles_down.quotient(tiles_across.quotient(tile));
        const Expr top = tiles_down.remainder(tiles_across.quotient(tile)) * slide_.rows;
        const Expr left = tiles_across.remainder(tile) * slide_.columns;

        // Places past the edge repeat the last. No window that is written has them.
        const auto read = [&](Expr channel, int row, Expr first_tap, int column) {
            const Expr input_x = left * across_.stride + first_tap * across_.dilation + column;
            return terms_.compute(
                shared_terms_,
                {{Windows::plane, plane},
                 {Windows::channel, channel},
                 {Windows::input_y, minimum(top * down_.stride + row, down_.span(height_) - 1)},
                 {Windows::input_x, minimum(input_x, across_.span(width_) - 1)}});
        };
        const auto column_at = [&](int column) {
            return Coordinate{Windows::x, minimum(left + column, width_ - 1)};
        };
        lang::when(plane < arguments_.size(slide_.window.planes), [&] {
            const WindowSums sums = reduce({plane, top, 1, column_at, read});
            for (int row = 0; row < slide_.rows; ++row) {
                std::vector<PointEvaluator::Row> windows;
                for (int column = 0; column < slide_.columns; ++column)
                    windows.push_back({left + column, left + column < width_,
                                       sums.at(row * slide_.columns + column)});
                terms_.finish(
                    {{Windows::plane, plane}, {Windows::y, top + row, top + row < height_}},
                    windows);
            }
        });
    }

    void write_patches(const CachePatch& cache) {
        const Divisor patches_across =
            arguments_.divisor(ceil_div(across_.positions, cache.columns));
        const Divisor patches_down = arguments_.divisor(ceil_div(down_.positions, cache.rows));
        const Expr group = lang::group_id(dtype_);
        const Expr most_rows = arguments_.size(cache.rows);
        const Expr top = patches_down.remainder(patches_across.quotient(group)) * most_rows;
        const Expr left = patches_across.remainder(group) * cache.columns;
        const Expr planes = arguments_.size(cache.planes);
        Patch patch{.plane = patches_down.quotient(patches_across.quotient(group)) * planes,
                    .top = top,
                    .left = left,
                    .columns = minimum(width_ - left, cache.columns),
                    .input_rows = down_.span(most_rows),
                    .pitch = patch_pitch(slide_, cache, threads_)};
        for (const int id : sources_of(terms_.nest(), shared_terms_)) {
            const Term& term = terms_.nest().terms[id];
            if ((term.kind == Term::Kind::inside || term.kind == Term::Kind::coordinate) &&
                term.inputs.empty())
                borders_.emplace(id, arguments_.size(term.extent));
        }
        for (const int id : shared_terms_)
            patch.inputs.push_back(
                lang::shared_array(terms_.nest().terms[id].dtype, cache.capacity));
        for (const int id : reductions_) {
            for (const Number identity : terms_.nest().terms[id].combiner->identity)
                patch.results.push_back(
                    lang::shared_array(identity.dtype, slide_.rows * cache.columns));
        }

        // The input is stored just ahead of the tiles, while the cache still has the rows above.
        const Expr rows = minimum(height_ - top, most_rows);
        lang::loop(0, rows, slide_.rows, [&](Expr row) {
            store_rows(patch, select(row == 0, 0, down_.span(row)), down_.span(row + slide_.rows));
            lang::barrier();
            lang::loop(patch.plane, patch.plane + planes, 1, [&](Expr plane) {
                lang::loop(0, patch.columns, slide_.columns * threads_,
                           [&](Expr column) { reduce_tile(patch, plane, row, column); });
                finish_rows(patch, plane, row, minimum(rows - row, slide_.rows));
            });
        });
    }

private:
    // Gives the shared terms at a place in a tile's input, counted from the tile's first window
    // when that is at `first_tap`.
    using Reader = std::function<Tuple(Expr channel, int row, Expr first_tap, int column)>;

    struct WindowTile {
        Expr plane;
        Expr top;
        int spacing;  // of its columns
        std::function<Coordinate(int column)> column_at;
        Reader read;
    };

    // A row of the input is stored as `stride` lines, so that each tap of neighbouring windows is
    // contiguous.
    struct Patch {
        Expr plane;
        Expr top;
        Expr left;
        Expr columns;
        Expr input_rows;  // for each channel
        std::int64_t pitch;
        std::vector<lang::Array> inputs = {};
        std::vector<lang::Array> results = {};  // of one row of tiles
    };

    WindowWriter(const Nest& flat, Windows windows, const Schedule& schedule, const Target& target,
                 const Numbering& numbering, Arguments& arguments)
        : flat_(flat),
          slide_(*schedule.find<Slide>()),
          down_(slide_.window.down),
          across_(slide_.window.across),
          threads_(schedule.group_size()),
          arguments_(arguments),
          dtype_(arguments.index_dtype()),
          reductions_(row_reductions(flat)),
          shared_terms_(std::move(windows.shared_terms)),
          terms_(std::move(windows.nest), reductions_, Windows::x, target, numbering, arguments,
                 arguments.literal(0)),
          height_(arguments.size(down_.positions)),
          width_(arguments.size(across_.positions)),
          channels_(known_equal(slide_.window.channels, 1)
                        ? arguments.literal(1)
                        : arguments.size(slide_.window.channels)) {}

    void for_each_channel(const std::function<void(Expr)>& body) const {
        if (known_equal(slide_.window.channels, 1)) return body(arguments_.literal(0));
        lang::loop(0, channels_, 1, body);
    }

    WindowSums reduce(const WindowTile& tile) {
        const auto new_sums = [&] {
            return WindowSums(flat_, reductions_, slide_.rows * slide_.columns);
        };
        const std::int64_t whole = across_.taps - across_.taps % slide_.taps;
        const auto add_steps = [&](const WindowSums& sums, Expr channel, Expr begin, Expr end) {
            if (whole == slide_.taps) return add_taps(sums, tile, channel, begin, slide_.taps);
            lang::loop(begin, end, slide_.taps,
                       [&](Expr tap) { add_taps(sums, tile, channel, tap, slide_.taps); });
        };
        const auto rounds = [&](int id) { return flat_.terms[id].combiner->rounds; };
        const bool is_long = std::ranges::any_of(reductions_, rounds) &&
                             Estimate(flat_.extents[reduced]) > max_chained_taps;
        const std::int64_t block =
            std::max<std::int64_t>(max_chained_taps / down_.taps / slide_.taps, 1) * slide_.taps;

        WindowSums totals = new_sums();
        for_each_channel([&](Expr channel) {
            const Expr end = arguments_.literal(whole);
            if (is_long) {
                lang::loop(0, end, block, [&](Expr begin) {
                    const WindowSums sums = new_sums();
                    add_steps(sums, channel, begin, minimum(begin + block, end));
                    totals.add(sums);
                });
            } else {
                add_steps(totals, channel, arguments_.literal(0), end);
            }
            if (whole < across_.taps)
                add_taps(totals, tile, channel, end, static_cast<int>(across_.taps - whole));
        });
        return totals;
    }

    // Adds all the taps down, and `count` of those across.
    void add_taps(const WindowSums& sums, const WindowTile& tile, Expr channel, Expr first_tap,
                  int count) {
        std::map<std::array<int, 2>, Tuple> inputs;
        std::map<std::array<int, 5>, Expr> others;
        const auto operand_at = [&](int id, int row, int column, int tap_y, int tap_x) {
            const int input_row = row * down_.stride + tap_y * down_.dilation;
            const int input_column =
                column * tile.spacing * across_.stride + tap_x * across_.dilation;
            const auto [input, is_unread] = inputs.try_emplace({input_row, input_column});
            if (is_unread) input->second = tile.read(channel, input_row, first_tap, input_column);
            std::map<int, Expr> given;
            for (const int shared : shared_terms_)
                given.emplace(shared, input->second[given.size()]);
            if (given.contains(id)) return given.at(id);

            const Term& term = terms_.nest().terms[id];
            const auto counts = [&](Loop loop, Loop place) {
                return term.is_in(loop) || term.is_in(place) ? 1 : 0;
            };
            const std::array key = {id, row * counts(Windows::y, Windows::input_y),
                                    column * counts(Windows::x, Windows::input_x),
                                    tap_y * counts(Windows::tap_y, Windows::input_y),
                                    tap_x * counts(Windows::tap_x, Windows::input_x)};
            if (!others.contains(key)) {
                const Expr y = minimum(tile.top + row, height_ - 1);
                const Coordinate x = tile.column_at(column);
                const Expr tap = first_tap + tap_x;
                const Coordinates at = {
                    {Windows::plane, tile.plane},
                    {Windows::y, y},
                    x,
                    {Windows::channel, channel},
                    {Windows::tap_y, tap_y},
                    {Windows::tap_x, tap},
                    {Windows::input_y, y * down_.stride + tap_y * down_.dilation},
                    {Windows::input_x, x.position * across_.stride + tap * across_.dilation,
                     x.valid}};
                others.emplace(key, terms_.compute({&id, 1}, at, given)[0]);
            }
            return others.at(key);
        };
        const auto add_tap = [&](int row, int column, int tap_y, int tap_x) {
            for (int i = 0; const int reduction : reductions_) {
                Tuple operands;
                for (const int id : operands_of(flat_, reduction))
                    operands.push_back(operand_at(id, row, column, tap_y, tap_x));
                sums.add(row * slide_.columns + column, i++, operands,
                         is_contraction(flat_, reduction));
            }
        };
        // In this order an element of the input is dead soon after it is read.
        for (int input_row = 0; input_row < down_.span(slide_.rows); ++input_row) {
            for (int row = 0; row < slide_.rows; ++row) {
                const auto [tap_y, miss] = std::div(input_row - row * down_.stride, down_.dilation);
                if (miss != 0 || tap_y < 0 || tap_y >= down_.taps) continue;
                for (int tap_x = 0; tap_x < count; ++tap_x) {
                    for (int column = 0; column < slide_.columns; ++column)
                        add_tap(row, column, static_cast<int>(tap_y), tap_x);
                }
            }
        }
    }

    // The addresses in a patch are 64-bit, so that constant offsets fold into the instructions.
    Expr place_in(const Patch& patch, Expr channel, Expr row, Expr line, Expr column) const {
        const Expr start =
            ((channel * patch.input_rows + row) * across_.stride + line) * patch.pitch + column;
        return cast(start, int64) + lang::local_id(int64);
    }

    // The places in a row of the input at which no border matters, and the terms that this settles.
    struct Interior {
        Expr begin;
        Expr end;
        std::map<int, Expr> tests = {};
        std::map<int, Expr> coordinates = {};  // as they are at place 0
    };

    Interior interior_of(const Coordinates& row, Expr end) {
        Interior interior{arguments_.literal(0), end};
        const graph::Index place = counter_of(Windows::input_x, across_.span(across_.positions));
        for (const auto& [id, extent] : borders_) {
            const Term& term = terms_.nest().terms[id];
            const bool is_test = term.kind == Term::Kind::inside;
            const Expr start = terms_.index_of(id, row);
            if (!term.is_in(Windows::input_x)) {
                if (!is_test) continue;
                interior.end = select(start >= 0 && start < extent, interior.end, 0);
            } else if (term.index ==
                       term.index.substitute(inner_variable(Windows::input_x), graph::Index()) +
                           place) {
                interior.begin = maximum(interior.begin, -start);
                interior.end = minimum(interior.end, extent - start);
            } else {
                continue;
            }
            if (is_test) interior.tests.emplace(id, lang::constant(true, bool_));
            if (!is_test) interior.coordinates.emplace(id, start);
        }
        return interior;
    }

    // Stores all that whole tiles read of a row. Rows past the edge repeat the last.
    void store_line(const Patch& patch, Expr channel, Expr row, Expr line) {
        const int tile_columns = slide_.columns * threads_;
        const Expr length = (patch.columns + (tile_columns - 1)) / tile_columns * tile_columns +
                            (across_.taps - 1) * across_.dilation / across_.stride;
        const Coordinates at = {
            {Windows::plane, patch.plane},
            {Windows::channel, channel},
            {Windows::input_y, minimum(patch.top * down_.stride + row, down_.span(height_) - 1)}};
        const Expr end = across_.span(width_);
        const Interior interior = interior_of(at, end);
        const Expr last_begin = interior.end - (threads_ - 1) * across_.stride;
        const Expr start = place_in(patch, channel, row, line, arguments_.literal(0));
        lang::loop(0, length, threads_, [&](Expr first) {
            const Expr begin = (patch.left + first) * across_.stride + line;
            const Expr input_x = begin + lang::local_id(dtype_) * across_.stride;
            const auto store = [&](Expr valid, const std::map<int, Expr>& given) {
                Coordinates here = at;
                here.push_back({Windows::input_x, input_x, valid});
                for (std::size_t i = 0;
                     const Expr value : terms_.compute(shared_terms_, here, given))
                    patch.inputs[i++].store(start + cast(first, int64), value);
            };
            const auto store_in_interior = [&] {
                std::map<int, Expr> given = interior.tests;
                for (const auto& [id, at_zero] : interior.coordinates)
                    given.emplace(id, at_zero + input_x);
                store(true, given);
            };
            lang::when(begin >= interior.begin && begin < last_begin, store_in_interior,
                       [&] { store(input_x < end, {}); });
        });
    }

    void store_rows(const Patch& patch, Expr begin, Expr end) {
        for_each_channel([&](Expr channel) {
            lang::loop(begin, end, 1, [&](Expr row) {
                if (across_.stride == 1)
                    return store_line(patch, channel, row, arguments_.literal(0));
                lang::loop(0, arguments_.literal(across_.stride), 1,
                           [&](Expr line) { store_line(patch, channel, row, line); });
            });
        });
    }

    Expr place_of_result(Expr row, Expr column) const {
        return cast(column * slide_.rows, int64) + lang::local_id(int64) +
               cast(row.as(dtype_) * threads_, int64);
    }

    void reduce_tile(const Patch& patch, Expr plane, Expr top, Expr left) {
        const auto read = [&](Expr channel, int row, Expr first_tap, int column) {
            const Expr shift = first_tap * across_.dilation + column % across_.stride;
            const Expr place = place_in(patch, channel, top * down_.stride, shift % across_.stride,
                                        left + shift / across_.stride) +
                               (row * across_.stride * patch.pitch + column / across_.stride);
            Tuple values;
            for (const lang::Array& input : patch.inputs) values.push_back(input.load(place));
            return values;
        };
        const auto column_at = [&](int column) {
            const Expr x = patch.left + left + column * threads_ + lang::local_id(dtype_);
            return Coordinate{Windows::x, x, x < width_};
        };
        const WindowSums sums = reduce({plane, patch.top + top, threads_, column_at, read});
        for (int window = 0; window < slide_.rows * slide_.columns; ++window) {
            const Expr place =
                place_of_result(window / slide_.columns, left + window % slide_.columns * threads_);
            for (auto array = patch.results.begin(); const Tuple& result : sums.at(window)) {
                for (const Expr value : result) array++->store(place, value);
            }
        }
    }

    // This is a loop, so that a long epilogue is not repeated for each window of a tile.
    void finish_rows(const Patch& patch, Expr plane, Expr top, Expr count) {
        lang::loop(0, count, 1, [&](Expr row) {
            for_each_vector(patch.columns, threads_, [&](Expr first, Expr valid) {
                PointEvaluator::Row window{patch.left + first + lang::local_id(dtype_), valid, {}};
                for (auto array = patch.results.begin(); const int id : reductions_) {
                    Tuple& result = window.results.emplace_back();
                    while (result.size() < flat_.terms[id].inputs.size())
                        result.push_back(array++->load(place_of_result(row, first)));
                }
                terms_.finish({{Windows::plane, plane}, {Windows::y, patch.top + top + row}},
                              {&window, 1});
            });
        });
    }

    const Nest& flat_;
    const Slide& slide_;
    const WindowAxis& down_;
    const WindowAxis& across_;
    int threads_;
    Arguments& arguments_;
    DType dtype_;  // of indices
    std::vector<int> reductions_;
    std::vector<int> shared_terms_;
    PointEvaluator terms_;
    Expr height_;
    Expr width_;
    Expr channels_;
    std::map<int, Expr> borders_;  // the extents of the input's tests and coordinates, by term
};

}  // namespace

void write_windows(const Nest& nest, const Schedule& schedule, const Target& target,
                   const Numbering& numbering, Arguments& arguments) {
    WindowWriter writer(nest, schedule, target, numbering, arguments);
    if (const auto* cache = schedule.find<CachePatch>()) return writer.write_patches(*cache);
    writer.write_tiles();
}

}  // namespace fusile::loops
