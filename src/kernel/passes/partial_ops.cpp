// Guards the ops that hardware leaves undefined, or defines differently, for some operands.

#include "kernel/ir/families.hpp"
#include "kernel/passes/passes.hpp"
#include "kernel/passes/rewrite.hpp"

namespace fusile::lower {
namespace {

using ir::Op;
using lang::constant;
using lang::Expr;

Expr guarded_division(Op op, Expr a, Expr b) {
    // Dividing by -1 overflows for the least integer, where negating wraps.
    const Expr negates = is_signed_integer(a.dtype()) ? b == -1 : constant(false, bool_);
    const Expr by_zero = b == 0;
    const Expr divisor = select(by_zero || negates, 1, b);
    if (op == Op::fmod) return a % divisor;
    return select(by_zero, 0, select(negates, -a, a / divisor));
}

Expr guarded_shift(Op op, Expr a, Expr count) {
    const int width = bit_width(a.dtype());
    const Expr in_range = bitcast(count, unsigned_like(a.dtype())) < width;
    if (op == Op::shift_right && is_signed_integer(a.dtype())) {
        return a >> select(in_range, count, width - 1);
    }
    return select(in_range, lang::apply_op(op, {a, count & (width - 1)}), 0);
}

// A float holds a narrow integer's bounds exactly, so it is clamped first. Each select is one
// instruction, and the first turns NaN into the lower bound.
Expr clamping_cast(Expr x, DType to) {
    const Expr lowest = constant(Number::lowest(to).cast(x.dtype()));
    const Expr highest = constant(Number::highest(to).cast(x.dtype()));
    const Expr number = is_signed_integer(to) ? select(isnan(x), 0, x) : x;
    const Expr raised = select(lowest < number, number, lowest);
    return cast(truncate(select(raised < highest, raised, highest), int32), to);
}

// Converting `highest` may round it up, but only to a power of two, which is the first float that
// is too large.
Expr saturating_cast(Expr x, DType to) {
    const Number lowest = Number::lowest(to);
    const Number highest = Number::highest(to);
    const Expr too_low = x <= constant(lowest.cast(x.dtype()));
    const Expr too_high = x >= constant(highest.cast(x.dtype()));
    const Expr number = select(isnan(x), 0, truncate(x, to));
    return select(too_low, constant(lowest), select(too_high, constant(highest), number));
}

// The inner select is x86's minps or maxps, which already passes on a NaN in `b`.
Expr nan_propagating(Op op, Expr a, Expr b) {
    return select(isnan(a), a, select(op == Op::minimum ? a < b : b < a, a, b));
}

}  // namespace

ir::Kernel guard_partial_ops(const ir::Kernel& kernel, const Features& features) {
    return rewrite(kernel, [&](Op op, std::span<const Expr> x, DType result) -> Replacement {
        switch (op) {
        case Op::quotient:
        case Op::fmod:
            if (is_float(result)) return {};
            return guarded_division(op, x[0], x[1]);
        case Op::shift_left:
        case Op::shift_right: return guarded_shift(op, x[0], x[1]);
        case Op::cast:
            if (result == bool_) return x[0] != 0;
            if (is_float(result) || !is_float(x[0].dtype())) return {};
            return (itemsize(result) < 4 ? clamping_cast : saturating_cast)(x[0], result);
        case Op::minimum:
        case Op::maximum:
            if (result == bool_) return op == Op::minimum ? x[0] && x[1] : x[0] || x[1];
            if (is_integer(result) || (result == float32 && features.nan_min_max)) return {};
            if (!features.ieee_arithmetic) return {};  // a later pass does it on the bits
            return nan_propagating(op, x[0], x[1]);
        case FUSILE_LOWERED_OPS:
        case FUSILE_ARITHMETIC_OPS:
        case FUSILE_ROUNDING_OPS:
        case FUSILE_LOGIC_OPS:
        case FUSILE_BIT_COUNT_OPS:
        case FUSILE_COMPARISON_OPS:
        case FUSILE_MATH_OPS:
        case Op::bitcast:
        case Op::truncate:
        case Op::isnan:
        case Op::select: break;
        }
        return {};
    });
}

}  // namespace fusile::lower
