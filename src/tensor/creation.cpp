#include <fusile/creation.hpp>

#include <algorithm>
#include <cmath>

#include "compile/device_context.hpp"
#include "core/error.hpp"
#include "tensor/promotion.hpp"

namespace fusile {
namespace {

__extension__ using Wide = __int128;  // holds the difference of any two 64-bit integers

Wide whole_value(Scalar number) {
    return number.dtype() == int64 ? Wide{static_cast<std::int64_t>(number.bits())}
                                   : Wide{number.bits()};
}

std::int64_t checked_count(double count) {
    if (!(count <= static_cast<double>(max_elements))) {
        fail<ValueError>("arange: the range has {} elements; the limit is 2^59", count);
    }
    return static_cast<std::int64_t>(std::max(count, 0.0));
}

std::int64_t count_whole_steps(Wide start, Wide stop, Wide step) {
    const Wide count = (stop - start + step + (step > 0 ? -1 : 1)) / step;
    return checked_count(static_cast<double>(count)) > 0 ? static_cast<std::int64_t>(count) : 0;
}

}  // namespace

Tensor from_bytes(std::span<const std::byte> bytes, DType dtype, const Shape& shape,
                  Device device) {
    const Call call("tensor", CallSite());
    const std::int64_t size = checked_size(call.op(), shape);
    if (std::ssize(bytes) != size * bytes_of(dtype)) {
        fail<ShapeError>(
            "tensor: shape {} takes {} values of {} ({} bytes), but {} were given ({} bytes)",
            format_shape(shape), size, dtype, size * bytes_of(dtype),
            bytes.size() / itemsize(dtype), bytes.size());
    }
    if (size == 0) return call.stored(nullptr, {dtype, shape}, device);

    std::vector<std::byte> zeros_and_ones;  // the only bytes that kernels expect of a bool
    if (dtype == bool_) {
        zeros_and_ones.resize(bytes.size());
        std::ranges::transform(bytes, zeros_and_ones.begin(),
                               [](std::byte x) { return std::min(x, std::byte{1}); });
        bytes = zeros_and_ones;
    }
    auto buffer =
        std::make_shared<runtime::Buffer>(device.context().allocator(), std::ssize(bytes));
    buffer->driver().upload(buffer->memory(), bytes.data());
    return call.stored(std::move(buffer), {dtype, shape}, device);
}

Tensor full(const Shape& shape, Scalar value, std::optional<DType> dtype, Device device) {
    const Call call("full", CallSite());
    return call.filled(number_as(call, value, dtype.value_or(default_dtype(value))), shape, device);
}

Tensor zeros(const Shape& shape, DType dtype, Device device) {
    return Call("zeros", CallSite()).filled(Number::from(0, dtype), shape, device);
}

Tensor ones(const Shape& shape, DType dtype, Device device) {
    return Call("ones", CallSite()).filled(Number::from(1, dtype), shape, device);
}

Tensor arange(Scalar start, Scalar stop, Scalar step, std::optional<DType> dtype, Device device) {
    const Call call("arange", CallSite());
    const auto real = [](Scalar x) { return Number::from(x, float64).as_double(); };
    const bool is_whole =
        !is_float(start.dtype()) && !is_float(stop.dtype()) && !is_float(step.dtype());
    const DType result = dtype.value_or(is_whole ? int64 : float32);
    if (real(step) == 0) throw ValueError("arange: the step is 0");
    if (result == bool_ || (is_integer(result) && !is_whole)) {
        fail<TypeError>("arange: {} cannot hold the range from {} to {} in steps of {}", result,
                        real(start), real(stop), real(step));
    }
    const std::int64_t count =
        is_whole ? count_whole_steps(whole_value(start), whole_value(stop), whole_value(step))
                 : checked_count(std::ceil((real(stop) - real(start)) / real(step)));
    if (is_integer(result) && count > 0) {
        const Wide last = whole_value(start) + (count - 1) * whole_value(step);
        number_as(call, start, result);
        number_as(call,
                  last < 0 ? Scalar(static_cast<std::int64_t>(last))
                           : Scalar(static_cast<std::uint64_t>(last)),
                  result);
    }

    // Integers wrap, so a negative step is right for an unsigned dtype too.
    const Tensor positions = call.iota(widened(result), {count}, device);
    const Tensor offsets =
        call.apply(ir::Op::multiply, {positions, call.constant_like(step, positions)});
    return call.cast(call.apply(ir::Op::add, {offsets, call.constant_like(start, offsets)}),
                     result);
}

Tensor arange(Scalar stop, std::optional<DType> dtype, Device device) {
    return arange(0, stop, 1, dtype, device);
}

}  // namespace fusile
