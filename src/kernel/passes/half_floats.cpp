// Lowers the floats of 8 and 16 bits, which are storage types that compute in float32.

#include <algorithm>
#include <cmath>

#include "kernel/passes/passes.hpp"
#include "kernel/passes/rewrite.hpp"

namespace fusile::lower {
namespace {

using ir::Op;
using lang::Expr;

// Rounds to odd, so that a second rounding to fewer bits gives the same result as a single one.
Expr to_float32_rounded_to_odd(Expr x) {
    const Expr nearest = cast(x, float32);
    if (can_cast(x.dtype(), float32)) return nearest;
    const Expr back = cast(nearest, x.dtype());
    const Expr bits = bitcast(nearest, uint32);
    const Expr overshot = select(x < 0, back<x, back> x);
    return bitcast(select(back < x || back > x, (bits - cast(overshot, uint32)) | 1, bits),
                   float32);
}

Replacement widen(Op op, std::span<const Expr> operands, DType result) {
    const DType operand = operands.back().dtype();
    if (op == Op::select || op == Op::bitcast ||
        (!is_narrow_float(operand) && !is_narrow_float(result)))
        return {};
    std::vector<Expr> wide;
    for (const Expr x : operands) wide.push_back(is_narrow_float(x.dtype()) ? cast(x, float32) : x);
    if (!is_narrow_float(result)) return lang::apply_op(op, wide, result);
    return cast(op == Op::cast ? to_float32_rounded_to_odd(wide[0]) : lang::apply_op(op, wide),
                result);
}

Expr decode_bfloat16(Expr bits) { return bitcast(bits << 16, float32); }

Expr encode_bfloat16(Expr x) {
    const Expr bits = bitcast(x, uint32);
    const Expr rounded = bits + 0x7fff + ((bits >> 16) & 1);  // rounds a tie to even
    return select(isnan(x), 0x7fc00000, rounded) >> 16;
}

constexpr std::uint32_t exponent_gap = (127 - 15) << 23;  // between the biases of the two formats
constexpr int fraction_gap = 23 - 10;

Expr decode_float16(Expr bits) {
    const Expr magnitude = bits & 0x7fff;
    const Expr normal = (magnitude << fraction_gap) + exponent_gap;
    const Expr subnormal = bitcast(cast(bitcast(magnitude, int32), float32) * 0x1p-24, uint32);
    const Expr finite = select(magnitude < 0x400, subnormal, normal);
    return bitcast(
        select(magnitude < 0x7c00, finite, normal + exponent_gap) | (bits & 0x8000) << 16, float32);
}

Expr encode_float16(Expr x) {
    const Expr size = abs(x);
    const Expr bits = bitcast(size, uint32);
    const Expr normal =
        (bits - exponent_gap + 0xfff + ((bits >> fraction_gap) & 1)) >> fraction_gap;
    const Expr subnormal = bitcast(truncate(rint(size * 0x1p24), int32), uint32);
    const Expr number = select(size < 0x1p-14, subnormal, minimum(normal, 0x7c00));
    return select(isnan(x), 0x7e00, number) | ((bitcast(x, uint32) >> 16) & 0x8000);
}

// Rounds to nearest, with ties to even. `overflow` is the code of what is too large.
Expr encode_float8(Expr x, int fraction_bits, int bias, int overflow) {
    const int dropped = 23 - fraction_bits;
    const Expr size = abs(x);
    const Expr bits = bitcast(size, uint32);
    const Expr normal =
        (bits - ((127 - bias) << 23) + ((1 << (dropped - 1)) - 1) + ((bits >> dropped) & 1)) >>
        dropped;
    const Expr steps = rint(size * std::ldexp(1, bias - 1 + fraction_bits));
    const Expr number = select(size < std::ldexp(1, 1 - bias),
                               bitcast(truncate(steps, int32), uint32), minimum(normal, overflow));
    return select(isnan(x), overflow | 2, number) | ((bitcast(x, uint32) >> 24) & 0x80);
}

// Both formats are a float16 with fewer bits, though e4m3fn has another bias and another NaN.
Expr decode_float8(Expr x) {
    const Expr bits = cast(bitcast(x, uint8), uint32);
    const auto as_float16 = [](Expr half) {
        return cast(bitcast(cast(half, uint16), float16), float32);
    };
    if (x.dtype() == float8_e5m2) return as_float16(bits << 8);
    const Expr magnitude = bits & 0x7f;
    return as_float16(select(magnitude == 0x7f, 0x7e00, magnitude << 7) | (bits & 0x80) << 8) * 256;
}

ir::Kernel expand_float8_casts(const ir::Kernel& kernel, const Features& features) {
    return rewrite(kernel, [&](Op op, std::span<const Expr> operands, DType to) -> Replacement {
        if (op != Op::cast) return {};
        const Expr x = operands[0];
        if (x.dtype() == float8_e4m3fn && features.float8_decoding) return {};
        if (is_float8(x.dtype())) return decode_float8(x);
        if (!is_float8(to)) return {};
        const Expr code =
            to == float8_e4m3fn ? encode_float8(x, 3, 7, 0x7f) : encode_float8(x, 2, 15, 0x7c);
        return bitcast(cast(code, uint8), to);
    });
}

}  // namespace

ir::Kernel widen_half_floats(const ir::Kernel& kernel) { return rewrite(kernel, widen); }

ir::Kernel expand_half_casts(const ir::Kernel& given, const Features& features) {
    const bool has_float8 =
        std::ranges::any_of(given.instructions, is_float8, &ir::Instruction::dtype);
    const ir::Kernel& kernel = has_float8 ? expand_float8_casts(given, features) : given;
    const auto lacks = [&](DType dtype) {
        return (dtype == float16 && !features.float16_casts) ||
               (dtype == bfloat16 && !features.bfloat16_casts);
    };
    return rewrite(kernel, [&](Op op, std::span<const Expr> operands, DType to) -> Replacement {
        if (op != Op::cast) return {};
        const Expr x = operands[0];
        if (lacks(x.dtype())) {
            const Expr bits = cast(bitcast(x, uint16), uint32);
            return x.dtype() == float16 ? decode_float16(bits) : decode_bfloat16(bits);
        }
        if (!lacks(to)) return {};
        return bitcast(cast(to == float16 ? encode_float16(x) : encode_bfloat16(x), uint16), to);
    });
}

}  // namespace fusile::lower
