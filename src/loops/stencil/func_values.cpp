#include "loops/stencil/func_values.hpp"

#include "kernel/dsl/function.hpp"

namespace fusile::stencil {

using lang::Expr;

const FuncValues::Values& FuncValues::tuple_at(const Read& read, const Offset& offset) {
    const Read key{read.func, context_.pipeline.funcs[read.func].projected(offset + read.shift)};
    if (const auto found = known_.find(key); found != known_.end()) return found->second;
    Values values = compute(key.func, key.shift);
    return known_[key] = std::move(values);
}

FuncValues::Values FuncValues::compute(int id, const Offset& offset) {
    if (context_.stages.is_buffered(id, sweep_)) return {load(id, offset)};
    if (const auto counter = context_.counters.find(id); counter != context_.counters.end())
        return {counter->second};
    const Func& func = context_.pipeline.funcs[id];
    const bool is_interior = region_ == Region::interior;
    switch (func.kind) {
    case Func::Kind::term: break;
    case Func::Kind::load: return {load(id, offset)};
    case Func::Kind::iota:
        return {cast(context_.memory.index_of(func, shifted(point_, offset), !is_interior),
                     func.term.dtype)};
    case Func::Kind::choose:
        return {is_interior ? at(func.reads[0], offset) : choose(func, offset)};
    case Func::Kind::fold: return {is_interior ? at(func.reads[0], offset) : fold(func, offset)};
    }
    return compute_term(func, offset);
}

FuncValues::Values FuncValues::compute_term(const Func& func, const Offset& offset) {
    const Term& term = func.term;
    if (term.kind == Term::Kind::scalar)
        return {context_.arguments.scalar(context_.numbering.scalars[term.operation], term.dtype)};
    if (term.kind == Term::Kind::pick) return {tuple_at(func.reads[0], offset)[term.result]};
    Values inputs;
    for (const Read& read : func.reads) inputs.push_back(at(read, offset));
    if (term.kind == Term::Kind::call) return lang::call(*term.function, inputs);
    return {lang::apply_op(term.op, inputs, term.dtype)};
}

// Reads the whole pack that the point is in, where that is one access.
Expr FuncValues::load(int id, const Offset& offset) {
    const Pipeline& pipeline = context_.pipeline;
    const Func& func = pipeline.funcs[id];
    const bool is_stage = context_.stages.is_buffered(id, sweep_);
    int width = region_ == Region::folded ? 1 : context_.schedule.axes.back().vector;
    if (width > 1 && !is_stage && !pipeline.is_aligned(func.place, width)) width = 1;

    Read pack{id, offset};
    pack.shift[pipeline.last_axis()] &= -width;
    const Coordinates point = shifted(point_, pack.shift);
    const Values values =
        is_stage ? context_.memory.load_stage(context_.stages.buffer_of[id], point, width,
                                              region_ == Region::folded)
                 : context_.memory.load(func, point, width, region_ != Region::interior);
    for (const Expr value : values) {
        known_[pack] = {value};
        ++pack.shift[pipeline.last_axis()];
    }
    return values[offset[pipeline.last_axis()] & (width - 1)];
}

Expr FuncValues::choose(const Func& func, const Offset& offset) {
    const Coordinates point = shifted(point_, offset);
    Expr is_inside = true;
    for (const Range& range : func.box)
        is_inside = is_inside && context_.memory.is_inside(range, point);
    const Expr inside = at(func.reads[0], offset);
    return select(is_inside, inside, at(func.reads[1], offset));
}

Expr FuncValues::fold(const Func& func, const Offset& offset) const {
    TileMemory& memory = context_.memory;
    Coordinates point = shifted(point_, offset);
    for (const auto& [axis, begin, end] : func.box) {
        const int channels = axis == context_.pipeline.last_axis() ? context_.pipeline.channels : 1;
        // A point that is n pixels outside moves n pixels to the edge, or 2 n to its reflection.
        const auto move = [&](Expr outside) {
            return (maximum(outside + channels, 0) / channels) *
                   (func.border == graph::Border::reflect ? 2 * channels : channels);
        };
        const Expr at = memory.origin(axis) + point[axis];
        point[axis] = point[axis] + move(memory.size(axis, begin) - 1 - at) -
                      move(at - memory.size(axis, end));
    }
    return FuncValues(context_, sweep_, std::move(point), Region::folded).at(func.reads[0], {});
}

}  // namespace fusile::stencil
