#include "kernel/math/pieces.hpp"

#include <bit>

namespace fusile::lang::math {

Expr polynomial(Expr x, std::span<const float> terms) {
    Expr sum = terms.back();
    for (std::size_t i = terms.size() - 1; i-- > 0;) sum = fma(sum, x, terms[i]);
    return sum;
}

Expr odd_polynomial(Expr x, std::span<const float> terms) {
    const Expr square = x * x;
    const Expr excess = fma(square, polynomial(square, terms), 0.0F);  // never -0, so -0 stays -0
    return fma(x, excess, x);
}

Expr subtract_multiple(Expr x, Expr n, std::span<const float> parts, const Features& features) {
    for (const float part : parts) x = fenced(fma(n, -part, x), features);
    return x;
}

Expr power_of_two(Expr n) {
    return bitcast(truncate(fma(n, exponent_unit, exponent_bias * exponent_unit), int32), float32);
}

Expr scale_on_bits(Expr x, Expr n) {
    const Expr bits = bitcast(x, int32);
    const Expr field = (bits >> fraction_bits) + n;
    const Expr normal = select(field > 2 * exponent_bias, std::bit_cast<std::int32_t>(infinity),
                               bits + n * exponent_unit);
    return bitcast(select(field > 0, normal, 0), float32);
}

// One power of two could not reach both the largest results and the subnormal ones.
Expr scale(Expr x, Expr n, const Features& features) {
    if (!features.ieee_arithmetic) return scale_on_bits(x, truncate(n, int32));
    const Expr half = rint(n * 0.5F);
    return x * power_of_two(half) * power_of_two(n - half);
}

Decomposed::Decomposed(Expr x) {
    // A subnormal's bits, as an integer, are x * 2^149. It gets an exponent field below zero.
    constexpr std::int32_t subnormal_offset = (exponent_bias - 1 + fraction_bits) * exponent_unit;
    const Expr stored = bitcast(x, int32);
    const Expr normalised = bitcast(cast(stored, float32), int32) - subnormal_offset;
    const Expr bits = select(stored < exponent_unit, normalised, stored);

    constexpr auto lowest = std::bit_cast<std::int32_t>(coefficients::sqrt_half);
    const Expr field = (bits - lowest) & -exponent_unit;
    fraction = bitcast(bits - field, float32) - 1.0F;
    exponent_in_place = cast(field, float32);
}

}  // namespace fusile::lang::math
