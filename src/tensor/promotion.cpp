#include "tensor/promotion.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace fusile {
namespace {

int kind_of(DType dtype) { return is_float(dtype) ? 2 : is_integer(dtype) ? 1 : 0; }

}  // namespace

DType default_dtype(Scalar number) {
    return is_float(number.dtype()) ? float32 : is_integer(number.dtype()) ? int64 : bool_;
}

DType common_dtype(const Call& call, Operands operands) {
    DType of_tensors = bool_;
    DType of_numbers = bool_;
    for (const Operand* operand : operands) {
        if (const auto& number = operand->number()) {
            of_numbers = result_type(of_numbers, default_dtype(*number));
            continue;
        }
        const DType dtype = operand->tensor(call.op()).dtype();
        try {
            of_tensors = result_type(of_tensors, dtype);
        } catch (const TypeError& reason) {
            fail<TypeError>("{}: {}", call.op(), reason.what());
        }
    }
    return kind_of(of_numbers) > kind_of(of_tensors) ? of_numbers : of_tensors;
}

Number number_as(const Call& call, Scalar number, DType dtype) {
    if (is_integer(dtype) && is_integer(number.dtype()) && !fits(number, dtype)) {
        fail<ValueError>("{}: {} does not fit {}; use a wider dtype", call.op(),
                         to_string(Number::from(number, number.dtype())), dtype);
    }
    return Number::from(number, dtype);
}

Frame common_frame(const Call& call, Operands operands) {
    const auto is_tensor = [](const Operand* operand) { return !operand->number(); };
    const auto* found = std::ranges::find_if(operands, is_tensor);
    const Tensor& first =
        (*(found != operands.end() ? found : operands.begin()))->tensor(call.op());
    Frame frame{first.device(), first.shape()};
    for (const Operand* operand : operands) {
        if (!is_tensor(operand)) continue;
        const Shape& shape = operand->tensor(call.op()).shape();
        if (shape != frame.shape) frame.shape = broadcast_shapes(call.op(), frame.shape, shape);
    }
    return frame;
}

Tensor conform(const Call& call, const Operand& operand, DType dtype, const Frame& frame) {
    if (const auto& number = operand.number()) {
        return call.constant(number_as(call, *number, dtype), frame.shape, frame.device);
    }
    return call.expand(call.cast(operand.tensor(call.op()), dtype), frame.shape);
}

void require_broadcasts_to(const Call& call, const Shape& from, const Shape& to) {
    const auto reaches = [](std::int64_t given, std::int64_t wanted) {
        return given == 1 || given == wanted;
    };
    if (from.size() <= to.size() && std::equal(from.rbegin(), from.rend(), to.rbegin(), reaches))
        return;
    fail<ShapeError>(
        "{}: shape {} does not broadcast to {}: counted from the end, each of its extents must be "
        "equal or 1",
        call.op(), format_shape(from), format_shape(to));
}

}  // namespace fusile
