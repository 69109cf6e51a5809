#include "api/promotion.hpp"

#include <algorithm>

#include "api/weak.hpp"
#include "base/types/error.hpp"

namespace fusile {
namespace {

int kind_of(DType dtype) {
    return is_complex(dtype) ? 3 : is_float(dtype) ? 2 : is_integer(dtype) ? 1 : 0;
}

}  // namespace

DType default_dtype(DType kind) {
    if (is_complex(kind)) return complex_like(default_float());
    return is_float(kind) ? default_float() : is_integer(kind) ? int64 : bool_;
}

DType promote(const Call& call, DType a, DType b) {
    try {
        return result_type(a, b);
    } catch (const TypeError& reason) {
        fail<TypeError>("{}: {}", call.op(), reason.what());
    }
}

DType common_dtype(const Call& call, Operands operands) {
    DType of_tensors = bool_;
    DType of_numbers = bool_;
    for (const Operand* operand : operands) {
        if (const auto& number = operand->number()) {
            of_numbers = result_type(of_numbers, default_dtype(*number));
            continue;
        }
        const Tensor& x = operand->tensor(call.op());
        DType& so_far = as_weak(x) != nullptr ? of_numbers : of_tensors;
        so_far = promote(call, so_far, x.dtype());
    }
    if (is_complex(of_numbers)) return complex_like(as_float(of_tensors));
    return kind_of(of_numbers) > kind_of(of_tensors) ? of_numbers : of_tensors;
}

bool always_fits(const Dim& size, DType dtype) {
    const auto [least, most] = sizes::range_of(size);
    return fits(least, dtype) && fits(most, dtype);
}

Number number_as(const Call& call, Scalar number, DType dtype) {
    if (is_integer(dtype) && is_integer(number.dtype()) && !fits(number, dtype)) {
        fail<ValueError>("{}: {} does not fit {}; use a wider dtype", call.op(),
                         to_string(Number::from(number, number.dtype())), dtype);
    }
    return Number::from(number, dtype);
}

Tensor number_everywhere(const Call& call, Scalar number, DType dtype, const Frame& frame) {
    const auto part = [&](Scalar value, DType as) {
        return call.constant(number_as(call, value, as), frame.shape, frame.device);
    };
    if (!is_complex(number.dtype())) return part(number, dtype);
    if (!is_complex(dtype) && dtype != bool_)
        fail<TypeError>("{}: a complex number does not fit {}", call.op(), dtype);
    const DType real = is_complex(dtype) ? real_like(dtype) : float32;
    return call.cast(
        call.apply(ir::Op::complex, {part(number, real), part(number.imaginary(), real)}), dtype);
}

Frame common_frame(const Call& call, Operands operands) {
    const auto is_tensor = [](const Operand* operand) { return !operand->number(); };
    const auto is_ordinary = [&](const Operand* operand) { return !are_numbers(call, {operand}); };
    auto found = std::ranges::find_if(operands, is_ordinary);
    if (found == operands.end()) found = std::ranges::find_if(operands, is_tensor);
    if (found == operands.end()) found = std::ranges::find_if(operands, &Operand::is_size);
    const Tensor& first =
        (*(found != operands.end() ? found : operands.begin()))->tensor(call.op());
    Frame frame{first.device(), first.dims()};
    for (const Operand* operand : operands) {
        if (!is_tensor(operand)) continue;
        const Dims& shape = operand->tensor(call.op()).dims();
        if (!known_equal(shape, frame.shape))
            frame.shape = broadcast_shapes(call.op(), frame.shape, shape);
    }
    return frame;
}

Tensor conform(const Call& call, const Operand& operand, DType dtype, const Frame& frame) {
    if (const auto& number = operand.number())
        return number_everywhere(call, *number, dtype, frame);
    const Tensor& x = operand.tensor(call.op());
    const graph::Weak* number = as_weak(x);
    return call.expand(
        number != nullptr ? in_dtype(call, *number, dtype, frame.device) : call.cast(x, dtype),
        frame.shape);
}

Tensor as_update_of(const Call& call, const Tensor& x, const Operand& values, const Dims& shape) {
    const Operand base(x);
    if (const DType needed = common_dtype(call, {&base, &values}); needed != x.dtype()) {
        fail<TypeError>("{}: the values need {}, and the tensor is {}; convert one with astype",
                        call.op(), needed, x.dtype());
    }
    if (!are_numbers(call, {&values})) {
        require_broadcasts_to(call, values.tensor(call.op()).dims(), shape);
        call.require_same_device(x, values.tensor(call.op()));
    }
    return conform(call, values, x.dtype(), {x.device(), shape});
}

void require_kind(const Call& call, ir::Domain domain, DType dtype) {
    if (accepts(domain, dtype)) return;
    fail<TypeError>("{}: {} operands are not supported; convert them with astype", call.op(),
                    dtype);
}

void require_ndim(const Call& call, const Tensor& x, int least, int most) {
    if (x.ndim() >= least && x.ndim() <= most) return;
    fail<ShapeError>("{}: it takes a tensor of {}{} {}, not one of shape {}", call.op(),
                     least == most ? "" : "at least ", least, least == 1 ? "axis" : "axes",
                     format_shape(x.dims()));
}

void require_broadcasts_to(const Call& call, const Dims& from, const Dims& to) {
    const auto reaches = [](const Dim& given, const Dim& wanted) {
        return known_equal(given, 1) || given == wanted;
    };
    if (from.size() <= to.size() && std::equal(from.rbegin(), from.rend(), to.rbegin(), reaches))
        return;
    fail<ShapeError>(
        "{}: shape {} does not broadcast to {}: counted from the end, each of its extents must be "
        "equal or 1",
        call.op(), format_shape(from), format_shape(to));
}

}  // namespace fusile
