// Quantiles, counts and interpolation, as in NumPy.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <fusile/reductions.hpp>
#include <fusile/tree.hpp>

namespace fusile {

/// What a quantile is that falls between two elements.
enum class QuantileMethod : std::uint8_t { linear, lower, higher, nearest, midpoint };

struct QuantileOptions {
    QuantileMethod method = QuantileMethod::linear;
    bool keepdims = false;
};

/// `q` goes from 0 to 1. If it is a tensor, its axes come first in the result, and a value out of
/// that range gives NaN. So does a NaN among the elements. Integers give the default float.
Tensor quantile(const Operand& x, const Operand& q, const Axes& axes = {},
                QuantileOptions options = {});
Tensor median(const Operand& x, const Axes& axes = {}, ReduceOptions options = {});

struct HistogramOptions {
    /// The outer edges of equal bins. By default, the least and the greatest finite element.
    std::optional<std::vector<double>> range = {};
    /// One for each element. Their sums take the place of the int64 counts.
    std::optional<Tensor> weights = {};
    /// Divide by the total and by each bin's width.
    bool density = false;
};

struct Histogram {
    Tensor counts;
    Tensor edges;
    FUSILE_TREE(counts, edges)
};

/// Of all the elements. `bins` is their number, or their ascending edges. A bin has its left edge,
/// and the last its right one too. NaN, and what lies outside the edges, is not counted.
Histogram histogram(const Operand& x, const Operand& bins = 10,
                    const HistogramOptions& options = {});

struct BincountOptions {
    std::optional<Tensor> weights = {};
    std::int64_t minlength = 0;
    /// Of the result. Without it, `x` is evaluated to find its greatest element.
    std::optional<Dim> length = {};
};

/// How often each whole number occurs. One that is negative, or past `length`, is an IndexError.
Tensor bincount(const Operand& x, const BincountOptions& options = {});

struct InterpOptions {
    /// The values before the first point and after the last. By default, theirs.
    std::optional<double> left = {};
    std::optional<double> right = {};
};

/// The polyline through the points `xp` and `fp`, at each element of `x`. `xp` ascends.
Tensor interp(const Operand& x, const Operand& xp, const Operand& fp, InterpOptions options = {});

}  // namespace fusile
