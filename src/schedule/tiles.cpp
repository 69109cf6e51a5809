#include "schedule/tiles.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "lang/control.hpp"
#include "lang/function.hpp"

namespace fusile::schedule {
namespace {

using Kind = Term::Kind;
using lang::Expr;

Expr saturated_to_int32(Expr x) {
    if (can_cast(x.dtype(), int32)) return cast(x, int32);
    const Expr capped = minimum(x, Number::highest(int32).as_int64());
    return cast(
        is_signed_integer(x.dtype()) ? maximum(capped, Number::lowest(int32).as_int64()) : capped,
        int32);
}

bool is_merged_by_exchange(const Nest& nest, const Term& term) {
    return term.kind == Kind::accumulate && !nest.owns_its_writes &&
           (term.merge == graph::Merge::minimum || term.merge == graph::Merge::maximum);
}

// An invocation that displaces a better value than its own puts that one back, so the best is there
// in the end. This needs no atomic but the exchange of words, and is right for NaN.
void merge_by_exchange(const lang::Array& words, Expr index, Expr value, graph::Merge merge,
                       Expr enabled) {
    const lang::Variable in_hand(value);
    const lang::Variable running(enabled);
    lang::repeat(running, [&] {
        const Expr given = in_hand.get();
        const Expr taken =
            bitcast(words.atomic_exchange(index, bitcast(given, words.dtype())), value.dtype());
        const Expr is_better = merge == graph::Merge::minimum ? taken < given : taken > given;
        running.set(is_float(value.dtype()) ? is_better || (isnan(taken) && !isnan(given))
                                            : is_better);
        in_hand.set(taken);
    });
}

template <class Map, class Make>
auto remembered(Map& memory, const typename Map::key_type& key, Make make) {
    const auto found = memory.find(key);
    return found != memory.end() ? found->second : memory.emplace(key, make()).first->second;
}

}  // namespace

Tiles::Tiles(const Nest& nest, const Tiling& tiling, const Target& target,
             const Numbering& numbering, Arguments& arguments, Expr member, Expr split)
    : nest_(nest),
      tiling_(tiling),
      numbering_(numbering),
      arguments_(arguments),
      member_(member),
      split_(split),
      inner_loops_(inner_dependence(nest)),
      tiles_(nest.terms.size()) {
    for (const NestBuffer& buffer : nest.buffers) {
        const auto stores_whole_vectors = [&](const Term& term) {
            return term.kind == Kind::store && term.buffer == std::ssize(buffers_) &&
                   is_run(term, tiling.lanes, tiling.group_size());
        };
        const bool streaming = is_past_caches(buffer.bytes(), target) &&
                               std::ranges::any_of(nest.terms, stores_whole_vectors);
        const bool holds_words =
            buffer.is_written && is_merged_by_exchange(nest, nest.terms.back());
        buffers_.emplace_back(
            ir::Array{.dtype = holds_words ? unsigned_like(buffer.dtype) : buffer.dtype,
                      .space = buffer.is_written ? ir::Space::output : ir::Space::input,
                      .streaming = streaming});
    }
    if (nest.checks_indices())
        buffers_.emplace_back(ir::Array{.dtype = int32, .space = ir::Space::output});
}

bool Tiles::is_run(const Term& term, Loop loop, std::int64_t alignment) const {
    return is_aligned_run(nest_, inner_loops_, term, loop, alignment,
                          tiling_.walks[loop].phase.value_or(graph::Index()));
}

void Tiles::within(Loop loop, const Step& step, const std::function<void()>& body) {
    std::vector<bool> was_known;
    for (const auto& tile : tiles_) was_known.push_back(!tile.empty());
    const PerLoop<std::optional<Step>> outside = steps_;
    enter(loop, step);
    body();
    steps_ = outside;
    for (std::size_t term = 0; term < tiles_.size(); ++term) {
        if (!was_known[term]) tiles_[term].clear();
    }
}

const Step& Tiles::step(Loop loop) const {
    const std::optional<Step>& current = steps_[loop];
    if (!current) internal_error("a term is used outside its loop");
    return *current;
}

bool Tiles::can_compute(int term) const {
    return std::ranges::all_of(
        all_loops, [&](Loop loop) { return !nest_.terms[term].is_in(loop) || is_entered(loop); });
}

std::vector<Point> Tiles::points(int term) const {
    const auto count = [&](Loop loop) {
        return nest_.terms[term].is_in(loop) ? std::ssize(step(loop).slots) : 1;
    };
    std::vector<Point> all;
    for (int p = 0; p < count(parallel); ++p) {
        for (int r = 0; r < count(reduced); ++r) {
            for (int n = 0; n < count(nested); ++n) all.push_back({p, r, n});
        }
    }
    return all;
}

std::size_t Tiles::place(int term, Point point) const {
    std::size_t place = 0;
    for (const Loop loop : all_loops) {
        if (nest_.terms[term].is_in(loop)) place = place * step(loop).slots.size() + point[loop];
    }
    return place;
}

Expr Tiles::is_valid(int term, Point point) const {
    Expr valid = true;
    for (const Loop loop : all_loops) {
        if (!nest_.terms[term].is_in(loop)) continue;
        const Slot& here = slot(loop, point);
        const bool is_exact = nest_.terms[term].writes() || (inner_loops_[term] & only(loop)) != 0;
        valid = valid && (is_exact ? here.valid : here.outer_valid);
        if (nest_.terms[term].writes()) valid = valid && here.is_own;
    }
    return valid;
}

// What a team computes together, its first member writes.
Expr Tiles::may_write(int term, Point point) const {
    const bool is_shared = tiling_.team() > 1 && !nest_.terms[term].is_in(tiling_.team_loop());
    return is_shared ? is_valid(term, point) && member_ == 0 : is_valid(term, point);
}

Expr Tiles::variable(int id, const Term& term, Point point) const {
    for (const Loop loop : all_loops) {
        if (id == loop) return slot(loop, point).outer;
        if (id == inner_variable(loop)) return slot(loop, point).inner;
    }
    if (id == split_variable) return split_;
    const auto position =
        std::ranges::find(term.inputs, id, [&](int input) { return nest_.terms[input].variable; });
    return at(*position, point).front();
}

Expr Tiles::evaluate(const graph::Digit& digit, const Term& term, Point point) {
    const auto divisor = [&](bool is_extent) {
        return remembered(divisors_, {digit, is_extent}, [&] {
            return arguments_.divisor(is_extent ? digit.extent : digit.divisor);
        });
    };
    Expr value =
        digit.nested ? evaluate(*digit.nested, term, point) : variable(digit.variable, term, point);
    if (digit.divisor > 1) value = divisor(false).quotient(value);
    return digit.wraps() ? divisor(true).remainder(value) : value;
}

Expr Tiles::evaluate(const graph::Index& index, const Term& term, Point point) {
    Expr sum = index.offset() == 0
                   ? arguments_.literal(0)
                   : remembered(offsets_, index, [&] { return arguments_.size(index.offset()); });
    for (const graph::Index::Term& part : index.terms()) {
        const Expr scale =
            std::abs(part.scale) == 1
                ? Expr(part.scale)
                : remembered(scales_, part, [&] { return arguments_.size(part.scale); });
        sum = sum + evaluate(part.digit, term, point) * scale;
    }
    return sum;
}

Expr Tiles::evaluate_at(const graph::Index& index, Loop loop, const Slot& slot, Point point) {
    std::optional<Step> current = std::exchange(steps_[loop], Step{{slot}});
    point[loop] = 0;
    const Expr value = evaluate(index, {.kind = Kind::iota}, point);
    steps_[loop] = std::move(current);
    return value;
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

// A bad index is replaced by 0, since any element will do for a gather.
Tuple Tiles::check_position(int id, Point point) {
    const Term& term = nest_.terms[id];
    const Expr given = at(term.inputs[0], point).front();
    const DType dtype = itemsize(given.dtype()) == 8 ? int64 : arguments_.index_dtype();
    const Expr extent =
        cast(remembered(extents_, id, [&] { return arguments_.size(term.extent); }), dtype);
    const Expr index = cast(given, dtype);
    const Expr wrapped =
        is_signed_integer(given.dtype()) ? select(index < 0, index + extent, index) : index;
    const Expr in_range =
        bitcast(wrapped, unsigned_like(dtype)) < bitcast(extent, unsigned_like(dtype));
    if (term.is_checked) {
        lang::when(!in_range && is_valid(id, point), [&] {
            const int check = numbering_.checks[term.operation];
            buffers_.back().atomic_exchange(
                remembered(check_numbers_, id, [&] { return arguments_.size(check); }),
                saturated_to_int32(given));
        });
    }
    return {cast(select(in_range, wrapped, 0), arguments_.index_dtype()), in_range};
}

void Tiles::merge(const Term& term, Expr index, Expr value, Expr enabled) const {
    const lang::Array& buffer = buffers_[term.buffer];
    if (is_merged_by_exchange(nest_, term))
        return merge_by_exchange(buffer, index, value, term.merge, enabled);
    if (term.merge == graph::Merge::replace) return buffer.store(index, value, enabled);
    if (!nest_.owns_its_writes) {
        buffer.atomic_add(index, value, enabled);
        return;
    }
    const ir::Op op = term.merge == graph::Merge::add       ? ir::Op::add
                      : term.merge == graph::Merge::minimum ? ir::Op::minimum
                                                            : ir::Op::maximum;
    buffer.store(index, lang::apply_op(op, {buffer.load(index, enabled), value}), enabled);
}

Tuple Tiles::inputs_at(int id, Point point) const {
    Tuple inputs;
    for (const int input : nest_.terms[id].inputs) inputs.push_back(at(input, point).front());
    return inputs;
}

Expr Tiles::compute_at(int id, Point point) {
    const Term& term = nest_.terms[id];
    const Tuple inputs = inputs_at(id, point);
    switch (term.kind) {
    case Kind::scalar: return arguments_.scalar(numbering_.scalars[term.operation], term.dtype);
    case Kind::iota: return cast(evaluate(term.index, term, point), term.dtype);
    case Kind::apply: return lang::apply_op(term.op, inputs, term.dtype);
    case Kind::pick: return at(term.inputs[0], point)[term.result];
    default: break;
    }
    const lang::Array& buffer = buffers_[term.buffer];
    const Expr index = evaluate(term.index, term, point);
    if (term.kind == Kind::load) return buffer.load(index, is_valid(id, point));
    const Expr enabled = may_write(id, point);
    if (term.kind == Kind::store) {
        buffer.store(index, inputs[0], enabled);
    } else {
        merge(term, index, inputs[0], enabled && at(term.inputs[1], point)[1]);
    }
    return inputs[0];
}

void Tiles::access_packs(int id) {
    const Term& term = nest_.terms[id];
    const lang::Array& buffer = buffers_[term.buffer];
    const Loop loop = tiling_.lanes;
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

// A row is taken in whole vectors, which are turned a square at a time. Masked stores are slow on
// some CPUs, so where the rows are neighbours each runs on into the next, which then overwrites
// that.
void Tiles::access_turned_rows(int id) {
    const Term& term = nest_.terms[id];
    const Step rows = step(parallel);
    const int lanes = tiling_.group_size();
    const int length = static_cast<int>(nest_.extents[reduced]);
    const Expr lane = lang::local_id(arguments_.index_dtype());
    const bool are_neighbours =
        !rows.end && std::ranges::any_of(term.index.terms(), [&](const graph::Index::Term& part) {
            return part.digit.is_of(inner_variable(parallel)) && part.digit.divisor == 1 &&
                   !part.digit.wraps() && part.scale == length;
        });

    std::vector<Tuple> squares(ceil_div(length, lanes));
    for (int position = 0; term.writes() && position < std::ssize(squares) * lanes; ++position)
        squares[position / lanes].push_back(
            at(term.inputs[0], {0, std::min(position, length - 1), 0}).front());
    const auto turn = [&] {
        for (Tuple& square : squares) square = turned(std::move(square), lane);
    };
    if (term.writes()) turn();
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
    if (!term.writes()) turn();
    std::vector<Tuple> tile;
    for (int position = 0; position < length; ++position)
        tile.push_back({squares[position / lanes][position % lanes]});
    define(id, std::move(tile));
}

void Tiles::compute(int id) {
    const Term& term = nest_.terms[id];
    if ((term.kind == Kind::load || term.kind == Kind::store) && term.is_in(tiling_.lanes)) {
        const int width = step(tiling_.lanes).vector;
        if (width > 1 && is_run(term, tiling_.lanes, width)) return access_packs(id);
        if (tiling_.turns_rows && start_of_run(nest_, term, reduced)) return access_turned_rows(id);
    }
    std::vector<Tuple> tile;
    for (const Point point : points(id))
        tile.push_back(term.kind == Kind::position ? check_position(id, point)
                       : term.kind == Kind::call
                           ? lang::call(*term.function, inputs_at(id, point), is_valid(id, point))
                           : Tuple{compute_at(id, point)});
    define(id, std::move(tile));
}

Tuple Tiles::reduce_step(int reduction, Point point) const {
    const Term& term = nest_.terms[reduction];
    const Tuple identity = identity_of(*term.combiner);
    const Step& positions = step(term.loop);
    // A pack needs just one mask, unless the combiner is a user's, which must see no stray value.
    const bool masks_packs = !positions.is_ragged && (term.combiner->op || term.combiner->rounds);
    std::vector<Tuple> tuples;
    for (point[term.loop] = 0; point[term.loop] < std::ssize(positions.slots);) {
        const Expr valid = slot(term.loop, point).valid;
        std::vector<Tuple> pack(masks_packs ? positions.pack_at(point[term.loop]) : 1);
        for (Tuple& tuple : pack) {
            tuple = inputs_at(reduction, point);
            ++point[term.loop];
        }
        Tuple& tuple = tuples.emplace_back(combine_all(*term.combiner, std::move(pack)));
        for (std::size_t i = 0; i < tuple.size(); ++i)
            tuple[i] = select(valid, tuple[i], identity[i]);
    }
    return combine_all(*term.combiner, std::move(tuples));
}

}  // namespace fusile::schedule
