// The members of Tiles that access memory: buffers, vector accesses and prefetches.

#include <algorithm>

#include "kernel/dsl/control.hpp"
#include "kernel/dsl/function.hpp"
#include "loops/lower/tiles.hpp"
#include "loops/scatter.hpp"
#include "loops/shifted_loads.hpp"

namespace fusile::loops {
namespace {

using Kind = Term::Kind;
using lang::Expr;

}  // namespace

Tiles::Tiles(const Nest& nest, const Schedule& schedule, const Numbering& numbering,
             Arguments& arguments, Expr thread, std::vector<lang::Array> arrays)
    : nest_(nest),
      schedule_(schedule),
      numbering_(numbering),
      arguments_(arguments),
      thread_(thread),
      chunk_(0),
      inner_loops_(inner_dependence(nest)),
      buffers_(std::move(arrays)),
      steps_(nest.extents.size()),
      tiles_(nest.terms.size()) {
    if (const auto& peel = schedule[schedule.lanes()].interior)
        interior_ = interior_terms(nest, *peel);
}

Tiles::Tiles(const Nest& nest, const Schedule& schedule, const Numbering& numbering,
             Arguments& arguments, Expr thread, Expr chunk)
    : Tiles(nest, schedule, numbering, arguments, thread, std::vector<lang::Array>()) {
    chunk_ = chunk;
    const auto* stream = schedule.find<StreamStores>();
    for (const NestBuffer& buffer : nest.buffers) {
        const auto splits_vectors = [&](const Term& term) {
            return term.writes() && term.buffer == std::ssize(buffers_) &&
                   (term.kind != Kind::store ||
                    !is_run(term, schedule.lanes(), schedule.group_size()));
        };
        const bool streaming = stream != nullptr && buffer.is_written &&
                               Estimate(buffer.bytes()) > stream->above_bytes &&
                               std::ranges::none_of(nest.terms, splits_vectors);
        const bool is_updated = buffer.is_written && is_scatter(nest);
        const bool holds_words = is_updated && merges_by_exchange(nest, schedule);
        buffers_.emplace_back(
            ir::Array{.dtype = holds_words ? unsigned_like(buffer.dtype) : buffer.dtype,
                      .space = buffer.is_written ? ir::Space::output : ir::Space::input,
                      .streaming = streaming,
                      .partitioned = is_updated && lanes_take_turns(schedule)});
    }
    if (nest.checks_indices())
        buffers_.emplace_back(ir::Array{.dtype = int32, .space = ir::Space::output});
}

void Tiles::prefetch(const Slot& row) {
    for (const Term& term : nest_.terms) {
        if (term.kind != Kind::load || term.loops != (only(parallel) | only(reduced)) ||
            !term.inputs.empty() || is_complex(term.dtype) || !is_run(term, reduced, 1))
            continue;
        const Step positions = step(reduced);
        for (int first = 0; first < std::ssize(positions.slots); first += positions.vector) {
            lang::when(positions.slots[first].valid, [&] {
                buffers_[term.buffer].prefetch(
                    evaluate_at(term.index, parallel, row, {0, first, 0}));
            });
        }
    }
}

void Tiles::prefetch_run(const Slot& place) {
    for (const Term& term : nest_.terms) {
        const bool is_plain = term.kind == Kind::store
                                  ? term.inputs.size() == 1
                                  : term.kind == Kind::load && term.inputs.empty();
        if (is_plain && term.loops == only(parallel) && !is_complex(term.dtype) &&
            is_run(term, parallel, 1))
            buffers_[term.buffer].prefetch(evaluate_at(term.index, parallel, place));
    }
}

void Tiles::access_packs(int id) {
    const Term& term = nest_.terms[id];
    const lang::Array& buffer = buffers_[term.buffer];
    const Loop loop = schedule_.lanes();
    const std::vector<Point> all = points(id);
    std::vector<Tuple> tile(all.size(), {0});
    for (const Point first : all) {
        if (first[loop] % step(loop).vector != 0) continue;
        const int width = step(loop).pack_at(first[loop]);
        const auto element = [&](int offset) {
            Point point = first;
            point[loop] += offset;
            return point;
        };
        const auto enabled = [&](int i) {
            return term.writes() ? may_write(id, element(i)) : is_valid(id, element(i));
        };
        const Expr index = evaluate(term.index, term, first);
        const Expr whole = enabled(width - 1);
        Tuple values;
        if (term.writes()) {
            for (int i = 0; i < width; ++i)
                values.push_back(at(term.inputs[0], element(i)).front());
            buffer.store_vector(index, values, whole);
        } else {
            values = buffer.load_vector(index, width, whole);
        }
        if (step(loop).is_ragged) {
            const std::vector<lang::Variable> mended(values.begin(), values.end());
            lang::when(enabled(0) && !whole, [&] {
                for (int i = 0; i < width - 1; ++i) {
                    if (term.writes()) {
                        buffer.store(index + i, values[i], enabled(i));
                    } else {
                        mended[i].set(buffer.load(index + i, enabled(i)));
                    }
                }
            });
            values = values_of(mended);
        }
        for (int i = 0; i < width; ++i) tile[place(id, element(i))] = {values[i]};
    }
    define(id, std::move(tile));
}

bool Tiles::try_to_shift_packs(int id) {
    const Loop loop = schedule_.lanes();
    const int width = step(loop).vector;
    if (step(loop).is_ragged || schedule_[loop].alignment_offset) return false;
    const auto shifted = as_shifted_load(nest_, inner_loops_, nest_.terms[id], loop, width);
    if (!shifted) return false;
    if (!is_known(shifted->aligned_load)) access_packs(shifted->aligned_load);
    std::vector<Tuple> tile;
    for (const Point point : points(id)) {
        const int element = point[loop] % width + shifted->shift;
        Point source = point;
        source[loop] += shifted->shift;
        tile.push_back(element >= 0 && element < width ? at(shifted->aligned_load, source)
                                                       : Tuple{compute_at(id, point)});
    }
    define(id, std::move(tile));
    return true;
}

// Channels that load the same vector share it, as equal loads do.
void Tiles::load_channels(int id, const std::vector<Channel>& channels) {
    const Term& term = nest_.terms[id];
    const int width = step(parallel).vector;
    std::vector<Tuple> tile;
    for (Point point : points(id)) {
        const Channel& channel = channels[tile.size() % channels.size()];
        const int pixel = point[parallel] % width;
        const int element = pixel * channel.stride + channel.number;
        point[parallel] -= pixel;
        const Expr index = evaluate(channel.first, term, point) + element / width * width;
        tile.push_back(
            {buffer_of(id).load_vector(index, width, is_valid(id, point))[element % width]});
    }
    define(id, std::move(tile));
}

// A pack of pixels is stored with its last channel.
void Tiles::store_channels(int id, const std::vector<Channel>& channels) {
    const Term& term = nest_.terms[id];
    const int width = step(parallel).vector;
    std::vector<Tuple> tile;
    for (Point point : points(id)) {
        const Channel& channel = channels[tile.size() % channels.size()];
        const Expr value = tile.emplace_back(at(term.inputs[0], point)).front();
        const int pixel = point[parallel] % width;
        point[parallel] -= pixel;
        const auto pack =
            unstored_.try_emplace({term.buffer, channel.first, point[parallel]}).first;
        pack->second.emplace(pixel * channel.stride + channel.number, value);
        if (std::ssize(pack->second) < width * channel.stride) continue;

        const Expr index = evaluate(channel.first, term, point);
        for (int first = 0; first < width * channel.stride; first += width) {
            Tuple values;
            for (int i = 0; i < width; ++i) values.push_back(pack->second.at(first + i));
            buffer_of(id).store_vector(index + first, values, may_write(id, point));
        }
        unstored_.erase(pack);
    }
    define(id, std::move(tile));
}

// Rows are accessed in whole vectors, which are transposed one square at a time. Masked stores are
// slow on some CPUs, so if the rows are adjacent, each store spills into the next row, whose own
// store then overwrites the excess.
void Tiles::access_transposed_rows(int id) {
    const Term& term = nest_.terms[id];
    const Step rows = step(parallel);
    const int lanes = schedule_.group_size();
    const int length = static_cast<int>(nest_.extents[reduced].value());
    const Expr lane = lang::local_id(arguments_.index_dtype());
    const bool are_neighbours =
        !rows.end && std::ranges::any_of(term.index.terms(), [&](const graph::Index::Term& part) {
            return part.digit.is_of(inner_variable(parallel)) && part.digit.is_lowest() &&
                   !part.digit.wraps() && known_equal(part.scale, length);
        });

    std::vector<Tuple> squares(ceil_div(length, lanes));
    for (int position = 0; term.writes() && position < std::ssize(squares) * lanes; ++position)
        squares[position / lanes].push_back(
            at(term.inputs[0], {0, std::min(position, length - 1), 0}).front());
    const auto transpose = [&] {
        for (Tuple& square : squares) square = transposed(std::move(square), lane);
    };
    if (term.writes()) transpose();
    for (int i = 0; i < lanes; ++i) {
        const Expr row = rows.first.value() + i;
        const Expr start =
            evaluate_at(term.index, parallel, {rows.slots[0].outer, row, true, true}) + lane;
        for (int first = 0; Tuple & square : squares) {
            const int room = (are_neighbours ? (lanes - i) * length : length) - first;
            const Expr enabled = (room >= lanes ? Expr(true) : lane < room) &&
                                 (rows.end ? row < *rows.end : Expr(true));
            if (term.writes()) {
                buffer_of(id).store(start + first, square[i], enabled);
            } else {
                square.push_back(buffer_of(id).load(start + first, enabled));
            }
            first += lanes;
        }
        if (term.writes() && are_neighbours) lang::barrier();
    }
    if (!term.writes()) transpose();
    std::vector<Tuple> tile;
    for (int position = 0; position < length; ++position)
        tile.push_back({squares[position / lanes][position % lanes]});
    define(id, std::move(tile));
}

}  // namespace fusile::loops
