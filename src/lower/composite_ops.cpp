// Ops that no device has, or that this one lacks, written in simpler ones.

#include <limits>

#include "lang/math.hpp"
#include "lower/passes.hpp"
#include "lower/rewrite.hpp"

namespace fusile::lower {
namespace {

using ir::Op;
using lang::Expr;

// Whether truncating went up, so that flooring is one lower.
Expr is_floored_lower(Expr rest, Expr divisor) { return rest != 0 && (rest < 0) != (divisor < 0); }

Expr floored_remainder(Expr a, Expr b) {
    const Expr rest = a % b;
    const Expr floored = select(is_floored_lower(rest, b), rest + b, rest);
    return is_float(a.dtype()) ? copysign(floored, b) : floored;
}

// Rounding `a / b` could cross a whole number. `a - rest` is a multiple of `b`, and cannot.
Expr whole_float_quotient(Expr a, Expr b, bool floored) {
    const Expr rest = a % b;
    const Expr plain = a / b;
    Expr whole = rint((a - rest) / b);
    if (floored) whole = whole - cast(is_floored_lower(rest, b), a.dtype());
    const Expr special = isnan(rest) || abs(b) == std::numeric_limits<double>::infinity();
    return select(special, plain, copysign(whole, plain));
}

Replacement expand_division(Op op, Expr a, Expr b) {
    if (op == Op::remainder) return floored_remainder(a, b);
    if (is_float(a.dtype())) return whole_float_quotient(a, b, op == Op::floor_divide);
    if (op == Op::quotient) return {};
    return a / b - cast(is_floored_lower(a % b, b), a.dtype());
}

Replacement expand_float32_math(Op op, Expr x, const Features& features) {
    using enum lang::math::LargeAngles;
    const auto large = features.float32_math_calls ? leave_to_device : reduce_here;
    switch (op) {
    case Op::exp: return lang::math::exp(x);
    case Op::log: return lang::math::log(x);
    case Op::sin: return lang::math::sin(x, large);
    case Op::cos: return lang::math::cos(x, large);
    case Op::tanh: return lang::math::tanh(x);
    case Op::erf: return lang::math::erf(x);
    default: return {};
    }
}

}  // namespace

ir::Kernel expand_composite_ops(const ir::Kernel& kernel, const Features& features) {
    return rewrite(kernel, [&](Op op, std::span<const Expr> x, DType result) -> Replacement {
        if (op == Op::quotient || op == Op::floor_divide || op == Op::remainder) {
            return expand_division(op, x[0], x[1]);
        }
        if (op == Op::rsqrt && !features.rsqrt) return 1 / sqrt(x[0]);
        if (result == float32 && !features.float32_math)
            return expand_float32_math(op, x[0], features);
        return {};
    });
}

}  // namespace fusile::lower
