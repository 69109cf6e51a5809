#pragma once

#include <bit>

#include "base/sizes/dim.hpp"

namespace fusile {

/// A real number that follows from sizes, such as a cost. A comparison of estimates may choose only
/// between ways that are all right, since a general plan does not guard it.
class Estimate {
public:
    Estimate(double value = 0) : bits_(std::bit_cast<std::int64_t>(value)) {}
    Estimate(const Dim& size)
        : Estimate(size.is_symbolic() ? from_bits(sizes::apply(sizes::Op::to_real, size))
                                      : Estimate(static_cast<double>(example_of(size)))) {}

    /// Toward zero, within 0 and 2^62.
    Dim truncated() const { return sizes::apply(sizes::Op::to_integer, bits_); }

    friend Estimate operator+(const Estimate& a, const Estimate& b) {
        return are_numbers(a, b) ? a.example() + b.example() : of(sizes::Op::real_add, a, b);
    }
    friend Estimate operator*(const Estimate& a, const Estimate& b) {
        return are_numbers(a, b) ? a.example() * b.example() : of(sizes::Op::real_multiply, a, b);
    }
    friend Estimate operator/(const Estimate& a, const Estimate& b) {
        return are_numbers(a, b) ? a.example() / b.example() : of(sizes::Op::real_divide, a, b);
    }
    friend Estimate operator-(const Estimate& a, const Estimate& b) { return a + b * -1; }
    Estimate& operator+=(const Estimate& other) { return *this = *this + other; }
    Estimate& operator*=(const Estimate& other) { return *this = *this * other; }

    static Estimate min(const Estimate& a, const Estimate& b) {
        return are_numbers(a, b) ? std::min(a.example(), b.example())
                                 : of(sizes::Op::real_min, a, b);
    }
    static Estimate max(const Estimate& a, const Estimate& b) {
        return are_numbers(a, b) ? std::max(a.example(), b.example())
                                 : of(sizes::Op::real_max, a, b);
    }

    friend bool operator<(const Estimate& a, const Estimate& b) {
        if (are_numbers(a, b) || !sizes::Assumptions::are_exact()) return a.example() < b.example();
        return of(sizes::Op::real_less, a, b).bits_.value() == 1;
    }
    friend bool operator>(const Estimate& a, const Estimate& b) { return b < a; }
    friend bool operator<=(const Estimate& a, const Estimate& b) { return !(b < a); }
    friend bool operator>=(const Estimate& a, const Estimate& b) { return !(a < b); }

private:
    static bool are_numbers(const Estimate& a, const Estimate& b) {
        return !a.bits_.is_symbolic() && !b.bits_.is_symbolic();
    }
    static Estimate from_bits(Dim bits) {
        Estimate x;
        x.bits_ = std::move(bits);
        return x;
    }
    static Estimate of(sizes::Op op, const Estimate& a, const Estimate& b) {
        return from_bits(sizes::apply(op, a.bits_, b.bits_));
    }
    double example() const { return std::bit_cast<double>(example_of(bits_)); }

    // The ops on these bits are opaque atoms, so guards and substitution serve estimates too.
    Dim bits_;
};

}  // namespace fusile
