// Where an invocation is, what its device can do, and printing from it. Axis 0 is x, along which
// neighbouring invocations lie.
#pragma once

#include <string_view>

#include <fusile/device.hpp>
#include <fusile/lang/value.hpp>

namespace fusile {
namespace detail {

enum class Coordinate : std::uint8_t { global_id, global_size, group_id, group_count };

Id coordinate(Coordinate which, int axis, DType dtype);
void debug_print(std::string_view format, const std::vector<Id>& values);

}  // namespace detail

/// Among all the invocations of the launch. A launch throws if `I` is too narrow.
template <Int I = std::int32_t>
Value<I> global_id(int axis = 0) {
    return Value<I>(detail::coordinate(detail::Coordinate::global_id, axis, dtype_of<I>));
}
template <Int I = std::int32_t>
Value<I> global_size(int axis = 0) {
    return Value<I>(detail::coordinate(detail::Coordinate::global_size, axis, dtype_of<I>));
}

inline Index group_id(int axis = 0) {
    return Index(detail::coordinate(detail::Coordinate::group_id, axis, int32));
}
inline Index group_count(int axis = 0) {
    return Index(detail::coordinate(detail::Coordinate::group_count, axis, int32));
}

/// Within the group, whose size is known while tracing.
Index local_id(int axis = 0);
int group_size(int axis = 0);
/// The invocation's place in its group over all three axes.
Index local_index();

/// A subgroup is a run of neighbouring values of `local_index`.
Index subgroup_id();
Index lane_id();
int subgroup_size();

/// What a kernel may count on.
struct Capabilities {
    /// Whether a subgroup is the lanes of a CPU's vector, and one core runs a whole group.
    bool is_cpu = false;
    /// Cores or multiprocessors, as far as the device says.
    int compute_units = 1;
    int subgroup_size = 1;
    int max_group_size = 1;
    std::int64_t shared_bytes = 0;
    /// The widest `Vec` that is accessed at once, or 0 if scalars are as fast.
    int vector_bytes = 0;
    bool has_float64 = false;
    bool has_64_bit_atomics = false;
    /// Without them, subgroup ops go through shared memory.
    bool has_native_subgroups = false;
    bool has_tensor_cores = false;
    /// Hopper's instructions, which <fusile/lang/warpgroups.hpp> has.
    bool has_warpgroups = false;
};

Capabilities capabilities(Device device);
/// Of the device that the kernel is being traced for.
Capabilities capabilities();

/// Prints a line to the standard output, with `{}` for each value as in `std::format`. A kernel
/// that prints runs at once, and its lines come in the order of the invocations.
template <detail::ScalarOperand... A>
void debug_print(std::string_view format, const A&... values) {
    detail::debug_print(format, {Value<detail::ElementOf<A>>(values).id()...});
}

}  // namespace fusile
