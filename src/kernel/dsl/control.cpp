#include "kernel/dsl/control.hpp"

#include "kernel/dsl/trace.hpp"

namespace fusile::lang {

using ir::Kind;

void when(Expr condition, const std::function<void()>& body,
          const std::function<void()>& otherwise) {
    builder().add_region(
        {.kind = Kind::when, .operands = {condition.as(bool_).id()}}, [&](ir::Id) { body(); },
        otherwise);
}

void loop(Expr begin, Expr end, Expr step, const std::function<void(Expr)>& body) {
    const Expr bound = end.is_number() ? step : end;
    const DType dtype = (begin.is_number() ? bound : begin).dtype();
    builder().add_region(
        {.kind = Kind::loop,
         .dtype = dtype,
         .operands = {begin.as(dtype).id(), end.as(dtype).id(), step.as(dtype).id()}},
        [&](ir::Id counter) { body(Expr::of(counter)); });
}

Variable::Variable(Expr initial) : Variable(initial, builder().depth()) {}

Variable::Variable(Expr initial, int depth)
    : id_(builder().add_at(
          depth, {.kind = Kind::variable, .dtype = initial.dtype(), .operands = {initial.id()}})) {}

Expr Variable::get() const {
    return emit({.kind = Kind::read, .dtype = builder()[id_].dtype, .operands = {id_}});
}

void Variable::set(Expr value) const {
    const DType dtype = builder()[id_].dtype;
    emit({.kind = Kind::assign, .dtype = dtype, .operands = {id_, value.as(dtype).id()}});
}

std::vector<Expr> values_of(std::span<const Variable> variables) {
    std::vector<Expr> values;
    for (const Variable& variable : variables) values.push_back(variable.get());
    return values;
}

void assign(std::span<const Variable> variables, std::span<const Expr> values) {
    for (std::size_t i = 0; i < variables.size(); ++i) variables[i].set(values[i]);
}

void repeat(const Variable& running, const std::function<void()>& body) {
    builder().add_region({.kind = Kind::repeat, .operands = {running.id()}},
                         [&](ir::Id) { body(); });
}

Expr group_id(DType dtype) { return emit({.kind = Kind::group_id, .dtype = dtype}); }
Expr group_count(DType dtype) { return emit({.kind = Kind::group_count, .dtype = dtype}); }
Expr local_id(DType dtype) { return emit({.kind = Kind::local_id, .dtype = dtype}); }

void barrier() { emit({.kind = Kind::barrier}); }
void grid_barrier(std::uint64_t words) { emit({.kind = Kind::grid_barrier, .immediate = words}); }

Expr shuffle_xor(Expr value, int lane_bits) {
    return emit({.kind = Kind::shuffle_xor,
                 .dtype = value.dtype(),
                 .immediate = static_cast<std::uint64_t>(lane_bits),
                 .operands = {value.id()}});
}

Expr shuffle(Expr value, Expr lane) {
    return emit({.kind = Kind::shuffle,
                 .dtype = value.dtype(),
                 .operands = {value.id(), lane.as(int32).id()}});
}

Expr ballot(Expr condition) {
    return emit({.kind = Kind::ballot, .dtype = uint32, .operands = {condition.id()}});
}

Expr broadcast_first(Expr value) {
    return emit({.kind = Kind::broadcast, .dtype = value.dtype(), .operands = {value.id()}});
}

}  // namespace fusile::lang
