// Reductions over any axes, and what is built from them.
#pragma once

#include <fusile/tensor.hpp>

namespace fusile {

struct ReduceOptions {
    /// Leave each reduced axis in place with extent 1, so that the result broadcasts to the input.
    bool keepdims = false;
};

/// Short for `{.keepdims = true}`: `fu::sum(x, -1, fu::keepdims)`.
inline constexpr ReduceOptions keepdims{.keepdims = true};

/// Bool and narrow integers widen to 64 bits; 16-bit floats accumulate in float32.
Tensor sum(const Operand& x, const Axes& axes = {}, ReduceOptions options = {});

/// Integers give float32. The mean of nothing is NaN.
Tensor mean(const Operand& x, const Axes& axes = {}, ReduceOptions options = {});

/// NaN propagates. Throws ShapeError for an empty axis.
Tensor min(const Operand& x, const Axes& axes = {}, ReduceOptions options = {});
Tensor max(const Operand& x, const Axes& axes = {}, ReduceOptions options = {});

/// The int64 position of the first winner, counted in row-major order over the reduced axes.
/// NaN wins. Throws ShapeError for an empty axis.
Tensor argmin(const Operand& x, const Axes& axes = {}, ReduceOptions options = {});
Tensor argmax(const Operand& x, const Axes& axes = {}, ReduceOptions options = {});

/// `exp(x) / sum(exp(x))` without overflow. 16-bit floats are computed in float32 and rounded once.
Tensor softmax(const Operand& x, const Axes& axes = -1);

}  // namespace fusile
