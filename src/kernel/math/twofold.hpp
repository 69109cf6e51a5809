#pragma once

#include "kernel/math/pieces.hpp"

namespace fusile::lang::math {

/// A number as the sum of two floats, of which the tail is within a rounding of the head.
struct Twofold {
    Expr head;
    Expr tail;
};

/// Arithmetic to about twice the precision of float32, for finite numbers.
class TwofoldArithmetic {
public:
    explicit TwofoldArithmetic(const Features& features) : features_(features) {}

    /// Exact if `large` is 0, or has no smaller an exponent than `small`.
    Twofold sum(Expr large, Expr small) const {
        const Expr head = settled(large.as(float32) + small.as(float32), features_);
        return {head, small - settled(head - large, features_)};
    }

    Twofold sum(const Twofold& large, const Twofold& small) const {
        const Twofold heads = sum(large.head, settled(small.head, features_));
        return sum(heads.head,
                   settled(settled(heads.tail, features_) + (large.tail + small.tail), features_));
    }

    /// Exact.
    Twofold product(Expr a, Expr b) const {
        const Expr head = settled(a * b, features_);
        if (features_.ieee_arithmetic) return {head, fma(a, b, -head)};
        // Its `fma` may round twice. Products of halves have nothing to round.
        const Twofold x = halves(a);
        const Twofold y = halves(b.as(float32));
        Expr tail = settled(x.head * y.head - head, features_);
        tail = settled(x.head * y.tail + tail, features_);
        tail = settled(x.tail * y.head + tail, features_);
        return {head, settled(x.tail * y.tail + tail, features_)};
    }

    Twofold product(const Twofold& a, const Twofold& b) const {
        const Twofold heads = product(a.head, b.head);
        return {heads.head, fma(a.head, b.tail, fma(a.tail, b.head, heads.tail))};
    }

    Twofold quotient(Expr a, const Twofold& b) const {
        const Expr reciprocal = 1.0F / b.head;
        const Expr head = settled(a * reciprocal, features_);
        const Twofold back = product(head, b.head);
        const Expr rest = settled(a - back.head, features_) - fma(head, b.tail, back.tail);
        return {head, rest * reciprocal};
    }

private:
    Twofold halves(Expr x) const {
        const Expr head = bitcast(bitcast(x, uint32) & 0xfffff000, float32);
        return {head, settled(x - head, features_)};
    }

    const Features& features_;
};

}  // namespace fusile::lang::math
