// Reductions over any axes, scans, and what is built from them.
#pragma once

#include <optional>

#include <fusile/tensor.hpp>

namespace fusile {

struct ReduceOptions {
    /// Leave each reduced axis in place with extent 1, so that the result broadcasts to the input.
    bool keepdims = false;
};

struct VarianceOptions {
    /// What is taken off the number of elements in the divisor: 1 for a sample's variance.
    double correction = 0;
    bool keepdims = false;
};

struct VectorNormOptions {
    /// Any number, or an infinity for the largest or the least size. 0 counts what is not zero.
    double ord = 2;
    bool keepdims = false;
};

struct KeepDims {
    template <class Options>
        requires requires { Options::keepdims; }
    constexpr operator Options() const {
        return {.keepdims = true};
    }
};

/// Short for `{.keepdims = true}`: `fu::sum(x, -1, fu::keepdims)`.
inline constexpr KeepDims keepdims;

/// Bool and narrow integers widen to 64 bits; 16-bit floats accumulate in float32.
Tensor sum(const Operand& x, const Axes& axes = {}, ReduceOptions options = {});
Tensor prod(const Operand& x, const Axes& axes = {}, ReduceOptions options = {});

/// Integers give float32. The mean and the variance of nothing are NaN.
Tensor mean(const Operand& x, const Axes& axes = {}, ReduceOptions options = {});
Tensor var(const Operand& x, const Axes& axes = {}, VarianceOptions options = {});
Tensor std(const Operand& x, const Axes& axes = {}, VarianceOptions options = {});
Tensor vector_norm(const Operand& x, const Axes& axes = {}, VectorNormOptions options = {});

/// NaN propagates. Throws ShapeError for an empty axis.
Tensor min(const Operand& x, const Axes& axes = {}, ReduceOptions options = {});
Tensor max(const Operand& x, const Axes& axes = {}, ReduceOptions options = {});
/// `max - min`.
Tensor ptp(const Operand& x, const Axes& axes = {}, ReduceOptions options = {});

/// Any non-zero value is true.
Tensor all(const Operand& x, const Axes& axes = {}, ReduceOptions options = {});
Tensor any(const Operand& x, const Axes& axes = {}, ReduceOptions options = {});
Tensor count_nonzero(const Operand& x, const Axes& axes = {}, ReduceOptions options = {});

/// The int64 position of the first winner, counted in row-major order over the reduced axes.
/// NaN wins. Throws ShapeError for an empty axis.
Tensor argmin(const Operand& x, const Axes& axes = {}, ReduceOptions options = {});
Tensor argmax(const Operand& x, const Axes& axes = {}, ReduceOptions options = {});

/// `exp(x) / sum(exp(x))` without overflow. 16-bit floats are computed in float32 and rounded once.
Tensor softmax(const Operand& x, const Axes& axes = -1);
Tensor log_softmax(const Operand& x, const Axes& axes = -1);
Tensor logsumexp(const Operand& x, const Axes& axes = {}, ReduceOptions options = {});

struct CumulativeOptions {
    /// Start with the sum or the product of nothing, which makes the axis one longer.
    bool include_initial = false;
};

/// With the dtypes of `sum`. Without an axis, `x` is flattened first.
Tensor cumulative_sum(const Operand& x, std::optional<Axis> axis = {},
                      CumulativeOptions options = {});
Tensor cumulative_prod(const Operand& x, std::optional<Axis> axis = {},
                       CumulativeOptions options = {});
/// The least or the greatest element so far. NaN propagates.
Tensor cumulative_min(const Operand& x, std::optional<Axis> axis = {});
Tensor cumulative_max(const Operand& x, std::optional<Axis> axis = {});

}  // namespace fusile
