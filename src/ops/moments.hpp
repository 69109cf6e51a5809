// Sums of squares that neither cancel nor overflow, for variances and norms. They take float32,
// float64 or their complexes, and keep the reduced axes.
#pragma once

#include "api/call.hpp"
#include "base/types/target.hpp"

namespace fusile {

/// The sum of the squared sizes is `total * square(unit)`, even where that is beyond the dtype.
struct SumOfSquares {
    SumOfSquares(const Call& call, const Tensor& x, const Axes& axes);

    Tensor total;
    Tensor unit;  // a power of two, and 1 for ordinary numbers
};

/// How far each element is from its row's mean, by the corrected two-pass algorithm. The first pass
/// gives a rounded mean. The second finds how far off that is, beside the sum of squares, so that a
/// constant row has no deviation at all.
class Deviations {
public:
    /// `x` holds numbers of the dtype `given`. Without a target, it suits them all.
    Deviations(const Call& call, const Tensor& x, std::vector<int> axes, DType given,
               const Target* target);

    /// Of the elements of a row.
    const Dim& count() const { return count_; }

    /// The rounded mean, and the deviations from it.
    const Tensor& centre() const { return centre_; }
    const Tensor& rough() const { return rough_; }
    /// The mean of those. It would be 0 without rounding, so it has no derivative.
    const Tensor& error() const { return error_; }
    Tensor values() const;

    Tensor sum_of_squares() const;
    SumOfSquares scaled_sum_of_squares() const;

private:
    Tensor less_the_error(const Tensor& squares, const Tensor& error) const;

    const Call& call_;
    std::vector<int> axes_;
    Dim count_;
    bool has_error_;
    Tensor centre_;
    Tensor rough_;
    Tensor error_;
};

}  // namespace fusile
