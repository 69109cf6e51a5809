// What the layers ask of their operands.
#pragma once

#include <fusile/elementwise.hpp>
#include <fusile/nn.hpp>

#include "api/promotion.hpp"
#include "base/types/error.hpp"

namespace fusile::nn {

/// Integers and bool in the default float. Throws TypeError for complex numbers.
inline Tensor as_real_floats(const Call& call, const Operand& x) {
    const Tensor& given = x.tensor(call.op());
    require_kind(call, ir::Domain::floats, as_float(given.dtype()));
    return call.cast(given, as_float(given.dtype()));
}

/// An operand in the float dtype that a layer computes in.
class WideFloats {
public:
    WideFloats(const Call& call, const Operand& x)
        : values(call.cast(x.tensor(call.op()), widened(as_float(x.tensor(call.op()).dtype())))),
          call_(call),
          dtype_(as_float(x.tensor(call.op()).dtype())) {
        require_kind(call, ir::Domain::floats, dtype_);
    }

    DType dtype() const { return dtype_; }
    Tensor finish(const Tensor& result) const { return call_.cast(result, dtype_); }

    const Tensor values;

private:
    const Call& call_;
    DType dtype_;
};

inline int channel_axis(Channels channels) { return channels == Channels::first ? 1 : -1; }

/// One value for each position of an axis of `x`, in a shape that broadcasts to it.
inline Tensor per_channel(const Call& call, const char* name, const Tensor& values, const Tensor& x,
                          int axis) {
    axis = resolve_axis(call.op(), axis, x.dims());
    if (values.dims() != Dims{x.dim(axis)}) {
        fail<ShapeError>("{}: the {} has shape {}, and needs one element for each of {} channels",
                         call.op(), name, format_shape(values.dims()), x.dim(axis));
    }
    Dims column(x.ndim() - axis, 1);
    column[0] = x.dim(axis);
    return call.reshape(values, column);
}

inline Tensor with_bias(const Call& call, const Tensor& x, const OptionalTensor& bias, int axis) {
    return bias ? x + per_channel(call, "bias", *bias, x, axis) : x;
}

inline void require_linear_shapes(const Call& call, const Tensor& x, const Dims& weight) {
    require_ndim(call, x, 1);
    if (weight.size() != 2 || weight[1] != x.dim(-1)) {
        fail<ShapeError>(
            "linear: an input of shape {} needs a weight of shape (outputs, {}), not {}",
            format_shape(x.dims()), x.dim(-1), format_shape(weight));
    }
}

inline void require_share(const Call& call, const char* name, double value) {
    if (!(value >= 0 && value <= 1))
        fail<ValueError>("{}: the {} is {}; use 0 to 1", call.op(), name, value);
}

}  // namespace fusile::nn
