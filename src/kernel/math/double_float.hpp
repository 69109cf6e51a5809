#pragma once

#include "kernel/math/pieces.hpp"

namespace fusile::lang::math {

/// A number held as the unevaluated sum of two floats. The tail is no larger than a rounding error
/// of the head.
struct DoubleFloat {
    Expr head;
    Expr tail;
};

/// Arithmetic to about twice the precision of a dtype, for finite numbers.
class DoubleFloatArithmetic {
public:
    DoubleFloatArithmetic(DType dtype, const Features& features)
        : dtype_(dtype), features_(features) {}

    /// The sum is exact if `large` is 0, or if its exponent is at least that of `small`.
    DoubleFloat sum(Expr large, Expr small) const {
        const Expr head = fenced(large.as(dtype_) + small.as(dtype_), features_);
        return {head, small - fenced(head - large, features_)};
    }

    DoubleFloat sum(const DoubleFloat& large, const DoubleFloat& small) const {
        const DoubleFloat heads = sum(large.head, fenced(small.head, features_));
        return sum(heads.head,
                   fenced(fenced(heads.tail, features_) + (large.tail + small.tail), features_));
    }

    /// The product is exact.
    DoubleFloat product(Expr a, Expr b) const {
        const Expr head = fenced(a * b, features_);
        if (features_.ieee_arithmetic) return {head, fma(a, b, -head)};
        // This device's `fma` may round twice, so use Dekker's method, whose partial products are
        // exact.
        const DoubleFloat x = halves(a);
        const DoubleFloat y = halves(b.as(dtype_));
        Expr tail = fenced(x.head * y.head - head, features_);
        tail = fenced(x.head * y.tail + tail, features_);
        tail = fenced(x.tail * y.head + tail, features_);
        return {head, fenced(x.tail * y.tail + tail, features_)};
    }

    DoubleFloat product(const DoubleFloat& a, const DoubleFloat& b) const {
        const DoubleFloat heads = product(a.head, b.head);
        return {heads.head, fma(a.head, b.tail, fma(a.tail, b.head, heads.tail))};
    }

    DoubleFloat quotient(Expr a, const DoubleFloat& b) const {
        const Expr reciprocal = 1.0F / b.head;
        const Expr head = fenced(a * reciprocal, features_);
        const DoubleFloat back = product(head, b.head);
        const Expr rest = fenced(a - back.head, features_) - fma(head, b.tail, back.tail);
        return {head, rest * reciprocal};
    }

private:
    DoubleFloat halves(Expr x) const {
        const Expr head = bitcast(bitcast(x, uint32) & 0xfffff000, float32);
        return {head, fenced(x - head, features_)};
    }

    DType dtype_;
    const Features& features_;
};

}  // namespace fusile::lang::math
