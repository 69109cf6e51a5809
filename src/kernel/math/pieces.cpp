#include "kernel/math/pieces.hpp"

#include <bit>

namespace fusile::lang::math {

Expr highest_bits(Expr x) {
    return is_double(x) ? cast(bitcast(x, uint64) >> 32, int32) : bitcast(x, int32);
}

Expr with_highest_bits(Expr bits, DType dtype) {
    return bitcast(dtype == float64 ? cast(bits, uint64) << 32 : bits, dtype);
}

Expr polynomial(Expr x, const Table& terms) {
    const std::span<const double> all = terms.like(x);
    Expr sum = all.back();
    for (std::size_t i = all.size() - 1; i-- > 0;) sum = fma(sum, x, all[i]);
    return sum;
}

Expr odd_polynomial(Expr x, const Table& terms) {
    const Expr square = x * x;
    const Expr excess = fma(square, polynomial(square, terms), 0.0F);  // never -0, so -0 stays -0
    return fma(x, excess, x);
}

Expr subtract_multiple(Expr x, Expr n, double power, const Table& parts, const Features& features) {
    for (const double part : parts.like(x)) x = fenced(fma(n, -power * part, x), features);
    return x;
}

Expr power_of_two(Expr n) {
    // A whole number that is added to 2^52 ends up in the lowest bits.
    if (is_double(n))
        return bitcast(bitcast(n + (0x1p52 + double_format.exponent_bias), uint64) << 52, float64);
    constexpr std::int32_t unit = single_format.exponent_unit();
    return bitcast(truncate(fma(n, unit, single_format.exponent_bias * unit), int32), float32);
}

Expr scale_on_bits(Expr x, Expr n) {
    const Expr bits = bitcast(x, int32);
    const Expr field = (bits >> single_format.fraction_bits) + n;
    const Expr normal =
        select(field > 2 * single_format.exponent_bias, std::bit_cast<std::int32_t>(infinity),
               bits + n * single_format.exponent_unit());
    return bitcast(select(field > 0, normal, 0), float32);
}

// One power of two could not reach both the largest results and the subnormal ones.
Expr scale(Expr x, Expr n, const Features& features) {
    if (!features.ieee_arithmetic) return scale_on_bits(x, truncate(n, int32));
    const Expr half = rint(n * 0.5F);
    return x * power_of_two(half) * power_of_two(n - half);
}

Decomposed::Decomposed(Expr x) {
    const auto lowest = Number::from(coefficients::sqrt_half, x.dtype()).bits;
    // A subnormal gets an exponent field below zero.
    if (is_double(x)) {
        constexpr std::int64_t unit = std::int64_t{1} << 52;
        const Expr is_tiny = x < std::numeric_limits<double>::min();
        const Expr bits = bitcast(select(is_tiny, x * 0x1p64, x), int64);
        const Expr field = (bits - lowest) & -unit;
        fraction = bitcast(bits - field, float64) - 1;
        exponent_in_place = cast(
            highest_bits(bitcast(select(is_tiny, field - 64 * unit, field), float64)), float64);
        return;
    }
    // A subnormal's bits, as an integer, are x * 2^149.
    constexpr std::int32_t unit = single_format.exponent_unit();
    const Expr stored = bitcast(x, int32);
    const Expr normalised = bitcast(cast(stored, float32), int32) - 149 * unit;
    const Expr bits = select(stored < unit, normalised, stored);
    const Expr field = (bits - lowest) & -unit;
    fraction = bitcast(bits - field, float32) - 1.0F;
    exponent_in_place = cast(field, float32);
}

}  // namespace fusile::lang::math
