// The IR numbers groups, and a group's invocations, along one axis. This file derives the three
// axes of a user's kernel from that.

#include "kernel/frontend/invocation.hpp"

#include "base/types/error.hpp"
#include "kernel/dsl/control.hpp"
#include "kernel/frontend/kernel_tracer.hpp"

namespace fusile {
namespace {

using frontend::KernelTracer;

KernelTracer& kernel_with_axis(int axis) {
    if (axis < 0 || axis > 2)
        fail<ValueError>("a launch has the axes 0, 1 and 2, and not {}", axis);
    return KernelTracer::current("ids");
}

lang::Expr local_coordinate(const KernelTracer& kernel, int axis) {
    const std::array<int, 3>& group = kernel.variant().group;
    if (group[axis] == 1) return lang::constant(0, int32);
    const int stride = axis == 0 ? 1 : axis == 1 ? group[0] : group[0] * group[1];
    const lang::Expr line = stride == 1 ? lang::local_id(int32) : lang::local_id(int32) / stride;
    return stride * group[axis] == kernel.invocations() ? line : line % group[axis];
}

lang::Expr groups_along(KernelTracer& kernel, int axis) {
    if (axis >= kernel.variant().grid_axes) return lang::constant(1, int32);
    return kernel.argument(
        {.what = frontend::Quantity::Of::group_count, .dtype = int32, .axis = axis});
}

lang::Expr group_coordinate(KernelTracer& kernel, int axis) {
    if (axis >= kernel.variant().grid_axes) return lang::constant(0, int32);
    const auto count = [&](int along) { return bitcast(groups_along(kernel, along), uint32); };
    lang::Expr rest = bitcast(lang::group_id(int32), uint32);
    for (int inner = 0; inner < axis; ++inner) rest = rest / count(inner);
    return bitcast(axis + 1 < kernel.variant().grid_axes ? rest % count(axis) : rest, int32);
}

}  // namespace

detail::Id detail::coordinate(Coordinate which, int axis, DType dtype) {
    KernelTracer& kernel = kernel_with_axis(axis);
    if (which == Coordinate::group_id) return frontend::id_of(group_coordinate(kernel, axis));
    if (which == Coordinate::group_count) return frontend::id_of(groups_along(kernel, axis));
    // Even an id asks for the size, so that a launch whose ids would overflow is refused.
    const lang::Expr size = kernel.argument(
        {.what = frontend::Quantity::Of::global_size, .dtype = dtype, .axis = axis});
    if (which == Coordinate::global_size) return frontend::id_of(size);
    return frontend::id_of(cast(group_coordinate(kernel, axis), dtype) *
                               kernel.variant().group[axis] +
                           cast(local_coordinate(kernel, axis), dtype));
}

Index local_id(int axis) {
    return Index(frontend::id_of(local_coordinate(kernel_with_axis(axis), axis)));
}
int group_size(int axis) { return kernel_with_axis(axis).variant().group[axis]; }

Index local_index() {
    KernelTracer::current("ids");
    return Index(frontend::id_of(lang::local_id(int32)));
}

int subgroup_size() { return KernelTracer::current("subgroups").target().subgroup_size; }
Index subgroup_id() { return local_index() / subgroup_size(); }
Index lane_id() { return local_index() % subgroup_size(); }

Capabilities capabilities() {
    return frontend::capabilities_of(KernelTracer::current("capabilities").target());
}

Capabilities frontend::capabilities_of(const Target& target) {
    return {.is_cpu = target.processor == Processor::cpu,
            .compute_units = target.compute_units,
            .subgroup_size = target.subgroup_size,
            .max_group_size = target.max_user_group_size,
            .shared_bytes = target.max_user_shared_bytes,
            .vector_bytes = target.access_bytes,
            .has_float64 = target.features.float64,
            .has_64_bit_atomics = target.features.wide_atomics,
            .has_native_subgroups = target.features.subgroup_ops,
            .has_tensor_cores = target.features.tensor_cores,
            .has_warpgroups = target.features.warpgroup_products};
}

}  // namespace fusile
