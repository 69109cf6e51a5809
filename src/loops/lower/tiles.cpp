#include "loops/lower/tiles.hpp"

#include <algorithm>

#include "base/types/error.hpp"
#include "kernel/dsl/control.hpp"
#include "kernel/dsl/function.hpp"
#include "loops/lower/scatter_writer.hpp"

namespace fusile::loops {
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

template <class Map, class Make>
auto remembered(Map& memory, const typename Map::key_type& key, Make make) {
    const auto found = memory.find(key);
    return found != memory.end() ? found->second : memory.emplace(key, make()).first->second;
}

}  // namespace

bool Tiles::is_run(const Term& term, Loop loop, std::int64_t alignment) const {
    return is_aligned_run(nest_, inner_loops_, term, loop, alignment,
                          schedule_[loop].alignment_offset.value_or(graph::Index()));
}

void Tiles::within(Loop loop, const Step& step, const std::function<void()>& body) {
    scoped([&] {
        enter(loop, step);
        body();
    });
}

void Tiles::scoped(const std::function<void()>& body) {
    std::vector<bool> was_known;
    for (const auto& tile : tiles_) was_known.push_back(!tile.empty());
    const PerLoop<std::optional<Step>> outside = steps_;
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
    return std::ranges::all_of(nest_.loops(), [&](Loop loop) {
        return !nest_.terms[term].is_in(loop) || is_entered(loop);
    });
}

std::vector<Point> Tiles::points(int term) const {
    std::vector<Point> all = {{}};
    for (const Loop loop : nest_.loops()) {
        if (!nest_.terms[term].is_in(loop) || step(loop).slots.size() == 1) continue;
        for (Point point : std::exchange(all, {})) {
            for (; point[loop] < std::ssize(step(loop).slots); ++point[loop]) all.push_back(point);
        }
    }
    return all;
}

std::size_t Tiles::place(int term, Point point) const {
    std::size_t place = 0;
    for (const Loop loop : nest_.loops()) {
        if (nest_.terms[term].is_in(loop)) place = place * step(loop).slots.size() + point[loop];
    }
    return place;
}

Expr Tiles::is_valid(int term, Point point) const {
    Expr valid = true;
    for (const Loop loop : nest_.loops()) {
        if (!nest_.terms[term].is_in(loop)) continue;
        const Slot& here = slot(loop, point);
        const bool is_exact = nest_.terms[term].writes() || (inner_loops_[term] & only(loop)) != 0;
        valid = valid && (is_exact ? here.valid : here.outer_valid);
        if (nest_.terms[term].writes()) valid = valid && here.is_own;
    }
    for (const int input : nest_.terms[term].inputs) {
        if (nest_.terms[input].kind == Kind::inside) valid = valid && at(input, point).front();
    }
    return valid;
}

// When the threads of a reduction all hold the same value, only the first writes it.
Expr Tiles::may_write(int term, Point point) const {
    const bool is_shared = schedule_.threads_per_reduction() > 1 &&
                           !nest_.terms[term].is_in(schedule_.cross_thread_loop());
    return is_shared ? is_valid(term, point) && thread_ == 0 : is_valid(term, point);
}

Expr Tiles::variable(int id, const Term& term, Point point) const {
    if (id < max_loops) return slot(Loop{id}, point).outer;
    if (id < chunk_variable) return slot(Loop{id - max_loops}, point).inner;
    if (id == chunk_variable) return chunk_;
    const auto position =
        std::ranges::find(term.inputs, id, [&](int input) { return nest_.terms[input].variable; });
    // In the interior, an index has the variables of the coordinates that were unfolded into it.
    if (position == term.inputs.end()) {
        const auto setter = std::ranges::find(nest_.terms, id, &Term::variable);
        return at(static_cast<int>(setter - nest_.terms.begin()), point).front();
    }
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
    if (!digit.is_lowest()) value = divisor(false).quotient(value);
    return digit.wraps() ? divisor(true).remainder(value) : value;
}

Expr Tiles::evaluate(const graph::Index& index, const Term& term, Point point,
                     std::optional<DType> narrower) {
    const Loop lanes = schedule_.lanes();
    const auto channel = schedule_.has<Deinterleave>() ? as_channel(index, lanes) : std::nullopt;
    if (channel && channel->number > 0)
        return evaluate(channel->first, term, point, narrower) + channel->number;

    const DType dtype = narrower.value_or(arguments_.index_dtype());
    Expr sum = known_equal(index.offset(), 0)
                   ? arguments_.literal(0)
                   : remembered(offsets_, index, [&] { return arguments_.size(index.offset()); });
    sum = cast(sum, dtype);
    for (const graph::Index::Term& part : index.terms()) {
        const Expr scale =
            part.is_contiguous() ? Expr(part.scale.value())
            : channel && part.digit.is_of(inner_variable(lanes))
                ? Expr(channel->stride)
                : remembered(scales_, part, [&] { return arguments_.size(part.scale); });
        sum = sum + cast(evaluate(part.digit, term, point), dtype) * cast(scale, dtype);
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

const InteriorTerm* Tiles::in_interior(int id) const {
    const std::optional<Step>& lanes = steps_[schedule_.lanes()];
    return lanes && lanes->is_interior && !interior_.empty() ? &interior_[id] : nullptr;
}

Expr Tiles::has_interior(Expr outer) {
    const Loop lanes = schedule_.lanes();
    std::optional<Step> current = std::exchange(steps_[lanes], Step{{{outer, outer, true, true}}});
    Expr as_presumed = true;
    for (int id = 0; id < std::ssize(interior_); ++id) {
        if (!interior_[id].is_presumed) continue;
        const Expr is_inside = test_range(id, {});
        as_presumed = as_presumed && (interior_[id].outcome.value() ? is_inside : !is_inside);
    }
    steps_[lanes] = std::move(current);
    return as_presumed;
}

Expr Tiles::index_at(int id, Point point) {
    const InteriorTerm* interior = in_interior(id);
    const Term& term = nest_.terms[id];
    return evaluate(interior != nullptr ? interior->index : term.index, term, point);
}

Expr Tiles::extent_of(int id) {
    return remembered(extents_, id, [&] { return arguments_.size(nest_.terms[id].extent); });
}

Expr Tiles::test_range(int id, Point point) {
    const InteriorTerm* interior = in_interior(id);
    if (interior != nullptr && interior->outcome) return *interior->outcome;
    const Term& term = nest_.terms[id];
    // A vector holds twice as many 32-bit coordinates, so they stay narrow beside wide addresses.
    const bool is_narrow =
        arguments_.index_dtype() == int32 || (term.index.stays_within(max_narrow_index) &&
                                              assume_at_most(term.extent, max_narrow_index));
    const DType dtype = is_narrow ? int32 : int64;
    const DType word = unsigned_like(dtype);
    const Expr index =
        evaluate(interior != nullptr ? interior->index : term.index, term, point, dtype);
    return bitcast(index, word) < bitcast(cast(extent_of(id), dtype), word);
}

Expr Tiles::fold_coordinate(int id, Point point) {
    const Expr index = index_at(id, point);
    const Expr extent = extent_of(id);
    switch (nest_.terms[id].border) {
    case graph::Border::edge: return minimum(maximum(index, 0), extent - 1);
    case graph::Border::reflect: return extent - 1 - abs(extent - 1 - abs(index));
    case graph::Border::wrap:
        return select(index < 0, index + extent, select(index < extent, index, index - extent));
    case graph::Border::constant: break;
    }
    internal_error("a constant border is tested, not folded");
}

// A bad index is replaced by 0, since any element will do for a gather.
Tuple Tiles::check_position(int id, Point point) {
    const Term& term = nest_.terms[id];
    const Expr given = at(term.inputs[0], point).front();
    const DType dtype = itemsize(given.dtype()) == 8 ? int64 : arguments_.index_dtype();
    const Expr extent = cast(extent_of(id), dtype);
    const Expr index = cast(given, dtype);
    const Expr wrapped = term.counts_from_end && is_signed_integer(given.dtype())
                             ? select(index < 0, index + extent, index)
                             : index;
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

Tuple Tiles::inputs_at(int id, Point point) const {
    Tuple inputs;
    for (const int input : nest_.terms[id].inputs) inputs.push_back(at(input, point).front());
    if (const auto& function = nest_.terms[id].function)  // which takes none of the masks
        inputs.erase(inputs.begin() + std::ssize(function->parameters), inputs.end());
    return inputs;
}

Expr Tiles::compute_at(int id, Point point) {
    const Term& term = nest_.terms[id];
    const Tuple inputs = inputs_at(id, point);
    switch (term.kind) {
    case Kind::scalar: return arguments_.scalar(numbering_.scalars[term.operation], term.dtype);
    case Kind::iota: return cast(index_at(id, point), term.dtype);
    case Kind::coordinate: return fold_coordinate(id, point);
    case Kind::inside: return test_range(id, point);
    case Kind::apply: return lang::apply_op(term.op, inputs, term.dtype);
    case Kind::pick: return at(term.inputs[0], point)[term.result];
    case Kind::load: {
        const Expr index = index_at(id, point);
        return buffers_[term.buffer].load(index, is_valid(id, point));
    }
    case Kind::store: {
        const Expr index = index_at(id, point);
        buffers_[term.buffer].store(index, inputs[0], may_write(id, point));
        return inputs[0];
    }
    case Kind::accumulate: {
        expect(nest_.owns_its_writes, "updates that may collide are merged as if they could not");
        merge_alone(buffers_[term.buffer], term.merge, index_at(id, point), inputs[0],
                    may_write(id, point) && at(term.inputs[1], point)[1]);
        return inputs[0];
    }
    case Kind::stage:
    case Kind::element:
    case Kind::call:
    case Kind::position:
    case Kind::reduce: break;
    }
    internal_error("a term gives a tuple where one value is wanted");
}

void Tiles::compute(int id) {
    const Term& term = nest_.terms[id];
    if ((term.kind == Kind::load || term.kind == Kind::store) && term.is_in(schedule_.lanes())) {
        const int width = step(schedule_.lanes()).vector;
        if (width > 1 && is_run(term, schedule_.lanes(), width)) return access_packs(id);
        if (width > 1 && try_to_shift_packs(id)) return;
        if (const auto channels = width > 1 ? channels_in_packs(nest_, schedule_, term, width)
                                            : std::vector<Channel>();
            !channels.empty())
            return term.writes() ? store_channels(id, channels) : load_channels(id, channels);
        if (schedule_.has<TransposeRows>() && start_of_run(nest_, term, reduced))
            return access_transposed_rows(id);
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
    // One mask serves a whole pack, unless the combiner is a user's, which must see no invalid
    // value.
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

}  // namespace fusile::loops
