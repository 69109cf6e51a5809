#include <fusile/indexing.hpp>

#include <array>

#include "core/error.hpp"
#include "tensor/index_check.hpp"
#include "tensor/promotion.hpp"

namespace fusile {
namespace {

// Indices into one axis of a tensor, laid out as Gather and ScatterAdd take them.
struct Selection {
    Shape shape;     // as the caller sees it: the indices' axes in place of the indexed one
    Tensor indices;  // with the tensor's axes, and all the indices along the indexed one
};

Tensor index_tensor(const Call& call, const Operand& indices, const Tensor& x, int axis) {
    const auto& number = indices.number();
    const DType dtype = number ? number->dtype() : indices.tensor(call.op()).dtype();
    if (!is_integer(dtype))
        fail<TypeError>("{}: indices must be integers, not {}", call.op(), dtype);
    if (!number) return indices.tensor(call.op());

    const Number index = Number::from(*number, dtype);
    const std::int64_t extent = x.shape(axis);
    if (!fits(*number, int64) || index.as_int64() < -extent || index.as_int64() >= extent) {
        throw_bad_index(call.origin(), to_string(index), extent);
    }
    return call.constant(index.cast(int64), {}, x.device());
}

Selection select(const Call& call, const Tensor& x, const Operand& given, int axis) {
    const Tensor indices = index_tensor(call, given, x, axis);
    call.require_same_device(x, indices);
    if (x.shape(axis) == 0 && indices.size() > 0) {
        fail<IndexError>("{}: axis {} of shape {} is empty, so every index is out of range",
                         call.op(), axis, format_shape(x.shape()));
    }
    Shape shape = x.shape();
    shape.insert(shape.erase(shape.begin() + axis), indices.shape().begin(), indices.shape().end());
    checked_size(call.op(), shape);

    Shape column(x.ndim(), 1);
    Shape whole = x.shape();
    column[axis] = whole[axis] = indices.size();
    return {std::move(shape), call.expand(call.reshape(indices, column), whole)};
}

}  // namespace

Tensor take(const Operand& x, const Operand& indices, std::optional<int> axis) {
    const Call call("take", x);
    const Tensor& given = x.tensor(call.op());
    const Tensor source = axis ? given : call.reshape(given, {given.size()});
    const int along = resolve_axis(call.op(), axis.value_or(0), source.shape());
    const Selection selection = select(call, source, indices, along);
    const Tensor gathered = call.add(graph::Gather{along}, std::array{source, selection.indices},
                                     {{source.dtype(), selection.indices.shape()}});
    return call.reshape(gathered, selection.shape);
}

Tensor index_add(const Operand& x, const Operand& indices, const Operand& values, int axis) {
    const Call call("index_add", x);
    const Tensor& base = x.tensor(call.op());
    const DType dtype = base.dtype();
    const int along = resolve_axis(call.op(), axis, base.shape());
    const Selection selection = select(call, base, indices, along);
    if (const DType needed = common_dtype(call, {&x, &values}); needed != dtype) {
        fail<TypeError>(
            "index_add: the values need {}, and the tensor is {}; convert one with astype", needed,
            dtype);
    }
    if (!values.number())
        require_broadcasts_to(call, values.tensor(call.op()).shape(), selection.shape);
    const Tensor updates = call.reshape(
        conform(call, values, dtype, {base.device(), selection.shape}), selection.indices.shape());
    call.require_same_device(base, updates);
    if (updates.size() == 0) return base;

    // Devices have no atomic add of fewer than 32 bits, and 16-bit floats accumulate in float32.
    const DType wide = itemsize(dtype) >= 4 ? dtype : is_float(dtype) ? float32 : int32;
    const std::array operands = {call.cast(base, wide), selection.indices,
                                 call.cast(updates, wide)};
    return call.cast(call.add(graph::ScatterAdd{along}, operands, {{wide, base.shape()}}), dtype);
}

}  // namespace fusile
