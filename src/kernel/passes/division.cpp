// Expands floored division and exact remainders into simpler ops.

#include <limits>

#include "kernel/dsl/control.hpp"
#include "kernel/passes/float_bits.hpp"
#include "kernel/passes/passes.hpp"
#include "kernel/passes/rewrite.hpp"

namespace fusile::lower {
namespace {

using ir::Op;
using lang::Expr;

// Whether truncation rounded the quotient up, so that the floored quotient is one lower.
Expr is_floored_lower(Expr rest, Expr divisor) { return rest != 0 && (rest < 0) != (divisor < 0); }

Expr floored_remainder(Expr a, Expr b) {
    const Expr rest = a % b;
    const Expr floored = select(is_floored_lower(rest, b), rest + b, rest);
    return is_float(a.dtype()) ? copysign(floored, b) : floored;
}

// Rounding `a / b` could cross a whole number, so this divides `a - rest`, a multiple of `b`.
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

// Long division of the significands, taking as many bits at a time as their word has room for.
Expr exact_fmod(Expr a, Expr b) {
    const FloatBits x(a);
    const FloatBits y(b);
    const int room = bit_width(a.dtype()) - x.fraction_bits() - 1;
    const Expr is_invalid = !x.is_finite() || y.is_nan() || y.magnitude() == 0;
    const Expr is_whole_rest = x.magnitude() < y.magnitude();
    const Expr divisor = maximum(y.significand(), 1);
    const Expr gap = select(is_invalid || is_whole_rest, 0, x.exponent() - y.exponent());

    const lang::Variable rest(x.significand() % divisor);
    lang::loop(0, gap, room,
               [&](Expr done) { rest.set((rest.get() << minimum(gap - done, room)) % divisor); });

    // The rest is in units of the divisor's last place. Converting it to a float normalises it.
    const FloatBits count(cast(rest.get(), a.dtype()));
    const Expr unit_exponent = y.exponent() << x.fraction_bits();
    const Expr lift = lang::constant(x.bias() + x.fraction_bits(), x.word()) << x.fraction_bits();
    const Expr is_normal =
        rest.get() != 0 && count.exponent() + y.exponent() > x.bias() + x.fraction_bits();
    const Expr size = select(is_normal, count.magnitude() + unit_exponent - lift,
                             rest.get() << (y.exponent() - 1));
    const Expr result = select(is_whole_rest, a, bitcast(size | x.sign(), a.dtype()));
    return select(is_invalid, std::numeric_limits<double>::quiet_NaN(), result);
}

}  // namespace

ir::Kernel expand_floored_division(const ir::Kernel& kernel) {
    return rewrite(kernel, [](Op op, std::span<const Expr> x, DType /*result*/) -> Replacement {
        if (op != Op::quotient && op != Op::floor_divide && op != Op::remainder) return {};
        return expand_division(op, x[0], x[1]);
    });
}

ir::Kernel expand_float_remainders(const ir::Kernel& kernel) {
    return rewrite(kernel, [](Op op, std::span<const Expr> x, DType result) -> Replacement {
        if (op != Op::fmod || !is_float(result)) return {};
        return exact_fmod(x[0], x[1]);
    });
}

ir::Kernel expand_signed_remainders(const ir::Kernel& kernel) {
    return rewrite(kernel, [](Op op, std::span<const Expr> x, DType result) -> Replacement {
        if (op != Op::fmod || !is_signed_integer(result)) return {};
        return x[0] - x[0] / x[1] * x[1];
    });
}

}  // namespace fusile::lower
