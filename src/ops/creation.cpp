#include <fusile/creation.hpp>

#include <algorithm>
#include <cmath>

#include <fusile/elementwise.hpp>

#include <fusile/transforms/flat.hpp>
#include "api/host_bytes.hpp"
#include "api/weak.hpp"
#include "base/types/error.hpp"
#include "compile/device_context.hpp"
#include "ops/progression.hpp"
#include "ops/table/op.hpp"

namespace fusile {
namespace {

__extension__ using Int128 = __int128;  // holds the difference of any two 64-bit integers

Int128 whole_value(Scalar number) {
    return number.dtype() == int64 ? Int128{static_cast<std::int64_t>(number.bits())}
                                   : Int128{number.bits()};
}

std::int64_t checked_count(double count) {
    if (!(count <= static_cast<double>(max_elements))) {
        fail<ValueError>("arange: the range has {} elements; the limit is 2^59", count);
    }
    return static_cast<std::int64_t>(std::max(count, 0.0));
}

std::int64_t count_whole_steps(Int128 start, Int128 stop, Int128 step) {
    const Int128 count = (stop - start + step + (step > 0 ? -1 : 1)) / step;
    return checked_count(static_cast<double>(count)) > 0 ? static_cast<std::int64_t>(count) : 0;
}

Tensor evenly_spaced(const Call& call, double start, double stop, std::int64_t count,
                     std::int64_t steps, DType dtype, Device device) {
    const long double divisor = std::max<std::int64_t>(steps, 1);
    // As a weighted mean of the ends, the middle of a symmetric range is exactly 0.
    const auto exact = [&](std::int64_t position) {
        return (start * (divisor - position) + stop * static_cast<long double>(position)) / divisor;
    };
    const long double step = (static_cast<long double>(stop) - start) / divisor;
    const Tensor values = progression(call, exact, step, count, dtype, device);
    const Tensor position = call.iota(position_dtype(count), {count}, device);
    return where(position == 0, start, where(position == steps, stop, values));
}

// Each value is a weighted mean of the ends, so it is exact at both ends and 0 in the middle of a
// symmetric range. The difference of the ends could overflow.
Tensor interpolated(const Call& call, const Tensor& start, const Tensor& stop, const Dim& count,
                    const Dim& steps) {
    Dims column(start.ndim() + 1, 1);
    column[0] = count;
    const Dim divisor = Dim::max(steps, 1);
    const auto share = [&](graph::Iota values) {
        const Tensor parts =
            call.iota(real_like(start.dtype()), column, start.device(), std::move(values));
        return parts / call.size_like(divisor, parts);
    };
    return start * share({divisor, -1}) + stop * share({0, 1});
}

// For each element of the last two axes, the number of its diagonal.
Tensor diagonal_numbers(const Call& call, const Tensor& x) {
    require_ndim(call, x, 2);
    return call.positions(x, x.ndim() - 1) - call.positions(x, x.ndim() - 2);
}

// Every diagonal beyond the corners is alike, and these fit the positions' dtype.
Dim within_corners(const Dim& k, const Tensor& x) {
    return clamped(clamped(k, -max_elements, max_elements), -x.dim(-2), x.dim(-1));
}

}  // namespace

Tensor from_bytes(std::span<const std::byte> bytes, DType dtype, const Shape& shape, Device device,
                  CallSite site) {
    const Call call("tensor", site);
    const std::int64_t size = checked_size(call.op(), shape);
    if (std::ssize(bytes) != size * bytes_of(dtype)) {
        fail<ShapeError>(
            "tensor: shape {} takes {} values of {} ({} bytes), but {} were given ({} bytes)",
            format_shape(shape), size, dtype, size * bytes_of(dtype),
            bytes.size() / itemsize(dtype), bytes.size());
    }
    if (size == 0) return call.stored(nullptr, {dtype, shape}, device);
    if (dtype == bool_)
        return fill_on_host(dtype, shape, device, [&](std::span<std::byte> room) {
            std::ranges::copy(bytes, room.begin());
        });

    auto buffer =
        std::make_shared<runtime::Buffer>(context_of(device).allocator(), std::ssize(bytes));
    buffer->driver().upload(buffer->memory(), bytes.data());
    return call.stored(std::move(buffer), {dtype, shape}, device);
}

Tensor full(const Dims& shape, Scalar value, std::optional<DType> dtype, Device device) {
    const Call call("full", CallSite());
    const DType result = dtype.value_or(default_dtype(value));
    if (is_complex(value.dtype())) return number_everywhere(call, value, result, {device, shape});
    return call.filled(number_as(call, value, result), shape, device);
}

Tensor zeros(const Dims& shape, DType dtype, Device device) {
    return Call("zeros", CallSite()).filled(Number::from(0, dtype), shape, device);
}

Tensor ones(const Dims& shape, DType dtype, Device device) {
    return Call("ones", CallSite()).filled(Number::from(1, dtype), shape, device);
}

Tensor full_like(const Operand& x, Scalar value, std::optional<DType> dtype) {
    const Call call("full_like", x);
    const Tensor& model = x.tensor(call.op());
    return full(model.dims(), value, dtype.value_or(model.dtype()), model.device());
}

Tensor zeros_like(const Operand& x, std::optional<DType> dtype) {
    const Call call("zeros_like", x);
    return full_like(x, 0, dtype);
}

Tensor ones_like(const Operand& x, std::optional<DType> dtype) {
    const Call call("ones_like", x);
    return full_like(x, 1, dtype);
}

Tensor arange(Scalar start, Scalar stop, Scalar step, std::optional<DType> dtype, Device device) {
    const Call call("arange", CallSite());
    const auto real = [](Scalar x) { return Number::from(x, float64).as_double(); };
    for (const Scalar number : {start, stop, step})
        require_kind(call, ir::Domain::ordered, number.dtype());
    const bool is_whole =
        !is_float(start.dtype()) && !is_float(stop.dtype()) && !is_float(step.dtype());
    const DType result = dtype.value_or(is_whole ? int64 : default_float());
    if (real(step) == 0) throw ValueError("arange: the step is 0");
    if (result == bool_ || (is_integer(result) && !is_whole)) {
        fail<TypeError>("arange: {} cannot hold the range from {} to {} in steps of {}", result,
                        real(start), real(stop), real(step));
    }
    const std::int64_t count =
        is_whole ? count_whole_steps(whole_value(start), whole_value(stop), whole_value(step))
                 : checked_count(std::ceil((real(stop) - real(start)) / real(step)));
    if (is_integer(result) && count > 0) {
        const Int128 last = whole_value(start) + (count - 1) * whole_value(step);
        number_as(call, start, result);
        number_as(call,
                  last < 0 ? Scalar(static_cast<std::int64_t>(last))
                           : Scalar(static_cast<std::uint64_t>(last)),
                  result);
    }

    // In float32 the step's rounding would grow with the position. These are NumPy's float64s.
    if (!is_whole && widened(real_like(result)) == float32) {
        const auto exact = [&](std::int64_t position) {
            return real(start) + static_cast<double>(position) * real(step);
        };
        return call.cast(progression(call, exact, real(step), count, float32, device), result);
    }
    // Integers wrap, so a negative step is right for an unsigned dtype too.
    const Tensor positions =
        is_integer(result) && itemsize(result) < 8
            ? call.cast(call.iota(position_dtype(count), {count}, device), result)
            : call.iota(widened(result), {count}, device);
    const Tensor offsets =
        call.apply(ir::Op::multiply, {positions, call.constant_like(step, positions)});
    return call.cast(call.apply(ir::Op::add, {offsets, call.constant_like(start, offsets)}),
                     result);
}

Tensor arange(Scalar stop, std::optional<DType> dtype, Device device) {
    return arange(0, stop, 1, dtype, device);
}

Tensor detail::arange(const Dim& start, const Dim& stop, std::int64_t step, DType dtype,
                      Device device) {
    if (!start.is_symbolic() && !stop.is_symbolic())
        return fusile::arange(start.value(), stop.value(), step, dtype, device);
    const Call call("arange", CallSite());
    if (step == 0) throw ValueError("arange: the step is 0");
    if (dtype == bool_) throw TypeError("arange: bool cannot hold a range");
    step = std::clamp(step, -max_elements, max_elements);
    const Dim count = ceil_div(Dim::max(step > 0 ? stop - start : start - stop, 0), std::abs(step));
    const DType counted = is_integer(dtype) ? dtype : widened(real_like(dtype));
    return call.cast(call.iota(counted, {count}, device, {start, step}), dtype);
}

Tensor linspace(const Operand& start, const Operand& stop, const Dim& count,
                LinspaceOptions options, Device device) {
    const Call call("linspace", start);
    const DType given = as_float(common_dtype(call, {&start, &stop}));
    const bool has_imaginary = is_complex(given);
    const DType dtype = options.dtype.value_or(given);
    if (exceeds(0, count)) fail<ValueError>("linspace: the count is {}; use 0 or more", count);
    if (!is_inexact(dtype) || (has_imaginary && !is_complex(dtype))) {
        fail<TypeError>("linspace: {} cannot hold the values; use a {} dtype", dtype,
                        has_imaginary ? "complex" : "float");
    }
    const Dim steps = count - (options.endpoint ? 1 : 0);
    const auto known = [&](const Operand& end) {
        return end.number() ? end.number() : detail::number_of(end.tensor(call.op()));
    };
    const std::optional<Scalar> first = known(start);
    const std::optional<Scalar> last = known(stop);
    if (!first || !last || count.is_symbolic()) {
        const Frame frame = are_numbers(call, {&start, &stop})
                                ? Frame{device, {}}
                                : common_frame(call, {&start, &stop});
        const auto end = [&](const Operand& x) { return conform(call, x, widened(dtype), frame); };
        return call.cast(interpolated(call, end(start), end(stop), count, steps), dtype);
    }

    const auto spaced = [&](double from, double to) {
        return evenly_spaced(call, from, to, count.value(), steps.value(),
                             widened(real_like(dtype)), device);
    };
    const Tensor reals =
        spaced(Number::from(*first, float64).as_double(), Number::from(*last, float64).as_double());
    return has_imaginary ? complex(reals, spaced(first->imaginary(), last->imaginary()))
                         : call.cast(reals, dtype);
}

Tensor eye(const Dim& rows, const EyeOptions& options, Device device) {
    const Call call("eye", CallSite());
    const Tensor one = ones({rows, options.columns.value_or(rows)}, options.dtype, device);
    return where(diagonal_numbers(call, one) == within_corners(options.k, one), one, false);
}

Tensor tril(const Operand& x, const Dim& k) {
    const Call call("tril", x);
    const Tensor numbers = diagonal_numbers(call, x.tensor(call.op()));
    return where(numbers <= within_corners(k, numbers), x, false);
}

Tensor triu(const Operand& x, const Dim& k) {
    const Call call("triu", x);
    const Tensor numbers = diagonal_numbers(call, x.tensor(call.op()));
    return where(numbers >= within_corners(k, numbers), x, false);
}

std::vector<Tensor> meshgrid(const std::vector<Tensor>& tensors, GridIndexing indexing,
                             CallSite site) {
    const Call call("meshgrid", site);
    const auto axis_of = [&](std::size_t i) {
        return indexing == GridIndexing::xy && tensors.size() > 1 && i < 2 ? 1 - i : i;
    };
    Dims shape(tensors.size());
    for (std::size_t i = 0; i < tensors.size(); ++i) shape[axis_of(i)] = tensors[i].count();
    std::vector<Tensor> grids;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
        Dims line(shape.size(), 1);
        line[axis_of(i)] = tensors[i].count();
        grids.push_back(call.expand(call.reshape(tensors[i], line), shape));
    }
    return grids;
}

namespace {

Tensor any_arange(dynamic::Given start, dynamic::Given stop, dynamic::Given step,
                  std::optional<DType> dtype, Device device) {
    const dynamic::Any zero = Scalar(0);
    const dynamic::Given from = stop.is_none() ? start.part(zero) : start;
    const dynamic::Given to = stop.is_none() ? start : stop;
    if (from.as<Dim>() != nullptr || to.as<Dim>() != nullptr)
        return arange(from.to<Dim>(), to.to<Dim>(), step.to<std::int64_t>(), dtype, device);
    return arange(from.to<Scalar>(), to.to<Scalar>(), step.to<Scalar>(), dtype, device);
}

}  // namespace

FUSILE_ENUMERATORS(GridIndexing, xy, ij)
FUSILE_FIELDS(LinspaceOptions, dtype, endpoint)
FUSILE_FIELDS(EyeOptions, columns, k, dtype)

FUSILE_OP(full, "shape, fill_value, *, dtype=None", "One value everywhere.");
FUSILE_OP(zeros, "shape, *, dtype=None", "Zeros, which take no memory until they are evaluated.");
FUSILE_OP(ones, "shape, *, dtype=None", "Ones, which take no memory until they are evaluated.");
FUSILE_OP(full_like, "x, /, fill_value, *, dtype=None", "One value, in the shape of `x`.");
FUSILE_OP(zeros_like, "x, /, *, dtype=None", "Zeros in the shape of `x`.");
FUSILE_OP(ones_like, "x, /, *, dtype=None", "Ones in the shape of `x`.");
FUSILE_OP_AS(arange, any_arange,
             "start: Size | float, /, stop: Size | float | None=None, step: float=1, *, dtype=None",
             "Steps from `start` up to but without `stop`. One number alone is `stop`.");
FUSILE_OP(linspace, "start, stop, /, num", "`num` evenly spaced values, with exact ends.");
FUSILE_OP(eye, "n_rows, /", "A matrix with ones on its diagonal number `k`.");
FUSILE_OP(tril, "x, /, *, k=0", "Matrices with zeros above their diagonal number `k`.");
FUSILE_OP(triu, "x, /, *, k=0", "Matrices with zeros below their diagonal number `k`.");
FUSILE_OP(meshgrid, "*arrays, indexing='xy'", "Each array, broadcast over the others.");

}  // namespace fusile
