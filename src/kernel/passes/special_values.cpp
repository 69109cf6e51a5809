// For a device that may assume that there is no NaN, infinity or signed zero. Every op that has to
// tell those apart does so with integers, which the driver cannot optimise away.

#include <limits>

#include "kernel/ir/families.hpp"
#include "kernel/passes/float_bits.hpp"
#include "kernel/passes/passes.hpp"
#include "kernel/passes/rewrite.hpp"

namespace fusile::lower {
namespace {

using ir::Op;
using lang::Expr;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

// Maps floats to signed integers that have the same order, with both zeros at 0.
Expr ordinal(Expr x) {
    const Expr bits = bitcast(x, signed_like(x.dtype()));
    return select(bits < 0, lang::constant(Number::lowest(bits.dtype())) - bits, bits);
}

Expr compare_on_bits(Op op, Expr a, Expr b) {
    const Expr are_ordered = !FloatBits(a).is_nan() && !FloatBits(b).is_nan();
    if (op == Op::not_equal) return !are_ordered || ordinal(a) != ordinal(b);
    return are_ordered && lang::apply_op(op, {ordinal(a), ordinal(b)});
}

// Read as integers, floats of one sign are in order, or in reverse order if they are negative. A
// NaN with the favoured sign is chosen anyway, so only a NaN with the other sign needs a test.
Expr extreme_on_bits(Op op, Expr a, Expr b) {
    const DType dtype = a.dtype();
    const FloatBits x(a);
    const FloatBits y(b);
    const Expr signed_a = bitcast(a, signed_like(dtype));
    const Expr signed_b = bitcast(b, signed_like(dtype));
    const Expr most_positive = bitcast(maximum(signed_a, signed_b), x.word());
    const Expr most_negative = maximum(x.bits(), y.bits());
    const Expr nearest_zero = minimum(x.bits(), y.bits());
    if (op == Op::maximum) {
        const Expr number = select((signed_a & signed_b) < 0, nearest_zero, most_positive);
        return bitcast(select(most_negative > x.bits_of(-infinity), most_negative, number), dtype);
    }
    const Expr number = select((signed_a | signed_b) < 0, most_negative, nearest_zero);
    return bitcast(select(maximum(signed_a, signed_b) > x.bits_of(infinity), most_positive, number),
                   dtype);
}

// Gives `usual` for a positive finite x, `at_zero` for a zero, `at_infinity` for +inf, and else
// NaN.
Expr on_positives(Expr x, Expr usual, Expr at_zero, Expr at_infinity) {
    const FloatBits given(x);
    const Expr special = select(
        given.magnitude() == 0, at_zero.as(x.dtype()),
        select(given.bits() == given.bits_of(infinity), at_infinity.as(x.dtype()), not_a_number));
    return select(given.bits() - 1 < given.bits_of(infinity) - 1, usual, special);
}

Expr with_sign(Expr size, const FloatBits& of) {
    return bitcast(FloatBits(size).magnitude() | of.sign(), size.dtype());
}

// Rounds to a whole number. Few devices have an instruction for this in float64, and lavapipe's
// emulation rounds halves wrongly. A carry out of the fraction correctly raises the exponent.
Expr rounded_on_bits(Op op, Expr x) {
    const FloatBits given(x);
    const Expr size = given.magnitude();
    const int whole_exponent = given.bias() + given.fraction_bits();
    const Expr dropped =
        whole_exponent - minimum(maximum(given.exponent(), given.bias()), whole_exponent);
    const Expr fraction = (lang::constant(1, given.word()) << dropped) - 1;
    const Expr goes_out = op == Op::floor  ? given.sign() != 0
                          : op == Op::ceil ? given.sign() == 0
                                           : lang::constant(false, bool_);
    const Expr nudge = op == Op::rint ? (fraction >> 1) + (size >> dropped & fraction & 1)
                                      : select(goes_out, fraction, 0);
    const Expr becomes_one = op == Op::rint ? size > given.bits_of(0.5) : goes_out && size != 0;
    const Expr one = lang::constant(given.bits_of(1), given.word());
    const Expr whole = select(size < one, select(becomes_one, one, 0), (size + nudge) & ~fraction);
    return bitcast(whole | given.sign(), x.dtype());
}

Replacement on_bits(Op op, std::span<const Expr> operands, DType /*result*/) {
    const Expr x = operands[0];
    const DType dtype = x.dtype();
    if (!is_float(dtype) || is_narrow_float(dtype)) return {};
    const FloatBits given(x);
    const auto usual = [&] { return lang::apply_op(op, {x}); };
    const auto signed_value = [&](double size) {
        return with_sign(lang::constant(size, dtype), given);
    };
    const auto saturating = [&](Expr finite) {
        return select(given.is_finite(), finite, select(given.is_nan(), x, signed_value(1)));
    };
    // Below this, sin(x) and tanh(x) round to x.
    const auto odd = [&] { return select(given.magnitude() < given.bits_of(0x1p-13), x, usual()); };
    switch (op) {
    case Op::isnan: return given.is_nan();
    case Op::abs: return bitcast(given.magnitude(), dtype);
    case Op::negative: return bitcast(given.bits() ^ given.sign_bit(), dtype);
    case Op::copysign: return with_sign(x, FloatBits(operands[1]));
    case FUSILE_MIN_MAX_OPS: return extreme_on_bits(op, x, operands[1]);
    case FUSILE_COMPARISON_OPS: return compare_on_bits(op, x, operands[1]);
    case FUSILE_ROUNDING_OPS:
        if (dtype == float64) return rounded_on_bits(op, x);
        return select(given.is_finite(), with_sign(usual(), given), x);
    case Op::sqrt: return on_positives(x, usual(), x, x);
    case Op::rsqrt: {
        // Flipping the exponent exchanges a zero with an infinity.
        const Expr flipped = bitcast(given.bits() ^ given.bits_of(infinity), dtype);
        return on_positives(x, usual(), flipped, flipped);
    }
    case Op::log: return on_positives(x, usual(), -infinity, x);
    case Op::exp:
        return select(given.is_finite(), usual(),
                      select(given.bits() == given.bits_of(-infinity), 0, x));
    case Op::sin: return select(given.is_finite(), odd(), not_a_number);
    case Op::cos: return select(given.is_finite(), usual(), not_a_number);
    case Op::tanh: return saturating(odd());
    case Op::erf: return saturating(usual());
    case FUSILE_CONVERSION_OPS:
    case FUSILE_LOWERED_OPS:
    case FUSILE_TRUNCATED_DIVISION_OPS:
    case FUSILE_LOGIC_OPS:
    case FUSILE_SHIFT_OPS:
    case FUSILE_BIT_COUNT_OPS:
    case FUSILE_DERIVED_MATH_OPS:
    case FUSILE_RARER_MATH_OPS:
    case Op::add:
    case Op::subtract:
    case Op::multiply:
    case Op::divide:
    case Op::mul_hi:
    case Op::dot_bytes:
    case Op::fma:
    case Op::fence:
    case Op::select: break;
    }
    return {};
}

}  // namespace

ir::Kernel handle_special_values_on_bits(const ir::Kernel& kernel) {
    return rewrite(kernel, on_bits);
}

}  // namespace fusile::lower
