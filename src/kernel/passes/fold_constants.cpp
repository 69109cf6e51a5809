#include <cmath>
#include <limits>

#include "base/os/float_mode.hpp"
#include "kernel/ir/families.hpp"
#include "kernel/passes/passes.hpp"
#include "kernel/passes/rewrite.hpp"

namespace fusile::lower {
namespace {

using ir::Op;
using lang::Expr;

Replacement evaluated(Op op, std::span<const Expr> operands, DType result) {
    if (ir::info(op).accuracy != ir::Accuracy::exact) return {};
    std::vector<Number> values;
    for (const Expr operand : operands) {
        const auto value = as_constant(operand);
        if (!value) return {};
        values.push_back(*value);
    }
    return lang::constant(ir::evaluate(op, values, result));
}

bool is_constant(Expr x, std::int64_t value) {
    return as_constant(x) == Number::from(value, x.dtype());
}

// Floats have almost no identities: x + 0 loses a negative zero, and x * 0 a NaN.
Replacement integer_identity(Op op, Expr a, Expr b) {
    switch (op) {
    case Op::add:
    case Op::subtract:
    case Op::bit_xor:
    case Op::shift_left:
    case Op::shift_right: return is_constant(b, 0) ? Replacement(a) : std::nullopt;
    case Op::multiply:
        if (is_constant(b, 0)) return b;
        [[fallthrough]];
    case Op::quotient: return is_constant(b, 1) ? Replacement(a) : std::nullopt;
    case Op::fmod: return is_constant(b, 1) ? Replacement(0) : std::nullopt;
    case Op::bit_and:
    case Op::bit_or:
        if (a.id() == b.id() || is_constant(b, op == Op::bit_and ? -1 : 0)) return a;
        return is_constant(b, op == Op::bit_and ? 0 : -1) ? Replacement(b) : std::nullopt;
    case FUSILE_CONVERSION_OPS:
    case FUSILE_LOWERED_OPS:
    case FUSILE_MIN_MAX_OPS:
    case FUSILE_ROUNDING_OPS:
    case FUSILE_BIT_COUNT_OPS:
    case FUSILE_COMPARISON_OPS:
    case FUSILE_MATH_OPS:
    case Op::divide:
    case Op::mul_hi:
    case Op::dot_bytes:
    case Op::fma:
    case Op::negative:
    case Op::abs:
    case Op::copysign:
    case Op::sqrt:
    case Op::fence:
    case Op::bit_not:
    case Op::isnan:
    case Op::select: break;
    }
    return {};
}

// Shader compilers take a division by a constant zero as undefined. This product has its value.
Replacement quotient_by_zero(Expr a, Expr b) {
    const auto divisor = as_constant(b);
    if (!divisor || divisor->as_double() != 0) return {};
    constexpr double infinity = std::numeric_limits<double>::infinity();
    return a * lang::constant(std::copysign(infinity, divisor->as_double()), b.dtype());
}

bool commutes(Op op) {
    return op == Op::add || op == Op::multiply || op == Op::bit_and || op == Op::bit_or ||
           op == Op::bit_xor;
}

Replacement fold(Op op, std::span<const Expr> x, DType result) {
    if (const Replacement value = evaluated(op, x, result)) return value;
    if (op == Op::select) {
        if (const auto condition = as_constant(x[0])) return condition->bits != 0 ? x[1] : x[2];
        if (x[1].id() == x[2].id()) return x[1];
    } else if (op == Op::bitcast) {
        if (const auto inner = operands_of(x[0], op); !inner.empty())
            return bitcast(inner[0], result);
    } else if (op == Op::divide && is_float(result)) {
        return quotient_by_zero(x[0], x[1]);
    } else if (x.size() == 2 && !is_float(result)) {
        if (const Replacement value = integer_identity(op, x[0], x[1])) return value;
        if (commutes(op)) return integer_identity(op, x[1], x[0]);
    }
    return {};
}

}  // namespace

ir::Kernel fold_constants(const ir::Kernel& kernel) {
    const os::StandardFloatMode mode;
    return rewrite(kernel, fold);
}

}  // namespace fusile::lower
