#include "transforms/rules/scalar_derivatives.hpp"

#include <map>
#include <numbers>
#include <vector>

#include "base/types/error.hpp"
#include "kernel/dsl/control.hpp"
#include "kernel/dsl/copier.hpp"
#include "kernel/ir/families.hpp"

namespace fusile::transforms {
namespace {

using ir::Op;
using lang::apply_op;
using lang::Expr;

Expr scale(Expr a, Expr b) { return apply_op(Op::scale, {a, b}); }
Expr inverse_root(Expr x) { return apply_op(Op::rsqrt, {x}); }

Expr slope_of_pow(Expr base, Expr exponent, Expr power, bool is_by_base) {
    if (is_by_base) return scale(exponent, apply_op(Op::pow, {base, exponent - 1}));
    const Expr is_flat = is_complex(base.dtype()) ? base == 0 : base == 0 && exponent >= 0;
    return power * log(select(is_flat, 1, base));
}

// The derivative of `y` by operand `place`, which is `x`. Nothing if it is 0 almost everywhere.
ScalarTangent slope(Op op, std::span<const Expr> operands, Expr y, std::size_t place) {
    using std::numbers::inv_sqrtpi, std::numbers::ln2, std::numbers::log10e, std::numbers::log2e;
    const bool is_first = place == 0;
    const Expr x = operands[place];
    const Expr other = operands[is_first && operands.size() > 1 ? 1 : 0];
    switch (op) {
    case Op::multiply:
    case Op::fma: return other;
    case Op::divide: return is_first ? 1 / other : -y / x;
    case Op::fmod: return -apply_op(Op::quotient, operands);
    case Op::remainder: return -apply_op(Op::floor_divide, operands);
    case Op::abs: return apply_op(Op::sign, {x});
    case Op::copysign:
        return is_first ? apply_op(Op::sign, {x}) * copysign(1, other) : ScalarTangent();
    case Op::minimum:
    case Op::maximum:
    case Op::fmin:
    case Op::fmax: return select(x == y, select(other == y, Expr(0.5).as(y.dtype()), 1), 0);
    case Op::sqrt: return 0.5 / y;
    case Op::rsqrt: return -0.5 * y * y * y;
    case Op::cbrt: return 1 / (3 * y * y);
    case Op::hypot: return select(y == 0, 0, x / y);
    case Op::rhypot: return -x * y * y * y;
    case Op::pow: return slope_of_pow(operands[0], operands[1], y, is_first);
    case Op::exp: return y;
    case Op::exp2: return y * ln2;
    case Op::exp10: return y * std::numbers::ln10;
    case Op::expm1: return exp(x);
    case Op::log: return 1 / x;
    case Op::log2: return log2e / x;
    case Op::log10: return log10e / x;
    case Op::log1p: return 1 / (1 + x);
    case Op::logaddexp:
        return apply_op(Op::sigmoid, {select(x == other && isinf(x), 0, x - other)});
    case Op::sigmoid: return y * (1 - y);
    case Op::sin: return cos(x);
    case Op::cos: return -sin(x);
    case Op::tan: return 1 + y * y;
    case Op::asin: return inverse_root((1 - x) * (1 + x));
    case Op::acos: return -inverse_root((1 - x) * (1 + x));
    case Op::atan: return 1 / (1 + x * x);
    case Op::atan2: {
        const Expr radius = hypot(operands[0], operands[1]);
        return (is_first ? other : -other) / radius / radius;
    }
    case Op::sinh: return cosh(x);
    case Op::cosh: return sinh(x);
    case Op::tanh: return (1 - y) * (1 + y);
    case Op::asinh:
        return is_complex(x.dtype()) ? inverse_root(1 + x * x) : apply_op(Op::rhypot, {x, 1});
    case Op::acosh: return inverse_root(x - 1) * inverse_root(x + 1);
    case Op::atanh: return 1 / ((1 - x) * (1 + x));
    case Op::erf: return 2 * inv_sqrtpi * exp(-x * x);
    case Op::erfc: return -2 * inv_sqrtpi * exp(-x * x);
    case Op::erfinv: return 0.5 / inv_sqrtpi * exp(y * y);
    case Op::quotient:
    case Op::floor_divide:
    case Op::sign:
    case Op::nextafter:
    case Op::floor:
    case Op::ceil:
    case Op::trunc:
    case Op::rint:
    case Op::round_away: return {};
    // These take no floats, give none, or pass a tangent on without a slope.
    case FUSILE_CONVERSION_OPS:
    case FUSILE_COMPLEX_PART_OPS:
    case FUSILE_LOGIC_OPS:
    case FUSILE_SHIFT_OPS:
    case FUSILE_BIT_COUNT_OPS:
    case FUSILE_COMPARISON_OPS:
    case Op::add:
    case Op::subtract:
    case Op::negative:
    case Op::mul_hi:
    case Op::dot_bytes:
    case Op::relu:
    case Op::integer_power:
    case Op::fence:
    case Op::scale:
    case Op::count_trailing_zeros:
    case Op::threefry:
    case Op::isnan:
    case Op::isinf:
    case Op::signbit:
    case Op::select: break;
    }
    internal_error(fmt::format("{} has no derivative rule", ir::info(op).name));
}

// Where the slope is 1, -1 or a choice, no product is needed.
ScalarTangent passed_on(Op op, std::span<const Expr> x, Expr y, std::size_t place, Expr tangent) {
    switch (op) {
    case Op::add:
    case Op::fence: return tangent;
    case Op::negative: return -tangent;
    case Op::subtract: return place == 0 ? tangent : -tangent;
    case Op::fma: return place == 2 ? tangent : ScalarTangent();
    case Op::fmod:
    case Op::remainder:
    case Op::nextafter: return place == 0 ? tangent : ScalarTangent();
    case Op::relu: return select(y > 0, tangent, 0);
    case Op::select: return place == 1 ? select(x[0], tangent, 0) : select(x[0], 0, tangent);
    case Op::scale: {
        if (place == 0) return scale(tangent, x[1]);
        // It is 0 where either factor is: forward mode needs the one guard, and reverse the other.
        const Expr is_lost = apply_op(Op::isnan, {tangent}) || apply_op(Op::isinf, {tangent});
        return scale(select(x[0] == 0 && is_lost, 0, tangent), x[0]);
    }
    case FUSILE_CONVERSION_OPS:
    case FUSILE_COMPLEX_PART_OPS:
    case FUSILE_MIN_MAX_OPS:
    case FUSILE_ROUNDING_OPS:
    case FUSILE_LOGIC_OPS:
    case FUSILE_SHIFT_OPS:
    case FUSILE_BIT_COUNT_OPS:
    case FUSILE_COMPARISON_OPS:
    case FUSILE_MATH_OPS:
    case Op::multiply:
    case Op::divide:
    case Op::quotient:
    case Op::floor_divide:
    case Op::mul_hi:
    case Op::dot_bytes:
    case Op::abs:
    case Op::copysign:
    case Op::sign:
    case Op::integer_power:
    case Op::sqrt:
    case Op::threefry:
    case Op::isnan:
    case Op::isinf: FUSILE_COMPOUND_OP_LIST(FUSILE_CASE) break;
    }
    return {};
}

/// Writes a function out, with a tangent beside each float that depends on one parameter.
class TangentWriter final : public lang::Copier {
public:
    TangentWriter(const ir::Function& function, std::span<const Expr> arguments, std::size_t place,
                  Expr tangent)
        : Copier(function.body),
          arguments_(arguments),
          place_(place),
          seed_(tangent),
          tangents_(function.body.instructions.size()) {}

    ScalarTangent of_result(int result) && {
        copy_block(old().body);
        return results_[result];
    }

private:
    void copy(ir::Id id) override {
        const ir::Instruction& instruction = old()[id];
        if (instruction.kind == ir::Kind::parameter) {
            if (instruction.immediate == place_) tangents_[id] = seed_;
            return define(id, arguments_[instruction.immediate]);
        }
        if (instruction.kind == ir::Kind::result)
            return results_.push_back(tangents_[instruction.operands[0]]);
        Copier::copy(id);
        if (!is_inexact(instruction.dtype)) return;
        const auto tangent_of = [&](std::size_t operand) {
            return tangents_[instruction.operands[operand]].value_or(0).as(instruction.dtype);
        };
        switch (instruction.kind) {
        case ir::Kind::variable:
            variables_.insert_or_assign(id, lang::Variable(tangent_of(0)));
            break;
        case ir::Kind::assign: variables_.at(instruction.operands[0]).set(tangent_of(1)); break;
        case ir::Kind::read: tangents_[id] = variables_.at(instruction.operands[0]).get(); break;
        case ir::Kind::apply: tangents_[id] = tangent_of_op(id); break;
        case ir::Kind::constant:
        case ir::Kind::parameter:
        case ir::Kind::result:
        case ir::Kind::when:
        case ir::Kind::loop:
        case ir::Kind::repeat:
        case ir::Kind::jump:
        case FUSILE_KERNEL_KINDS: break;
        }
    }

    ScalarTangent tangent_of_op(ir::Id id) const {
        const ir::Instruction& instruction = old()[id];
        if (ir::info(instruction.op).signature == ir::Signature::conversion) {
            const ScalarTangent& given = tangents_[instruction.operands[0]];
            return given && instruction.op == Op::cast ? cast(*given, instruction.dtype)
                                                       : ScalarTangent();
        }
        std::vector<Expr> operands;
        for (const ir::Id operand : instruction.operands) operands.push_back(value_of(operand));
        ScalarTangent sum;
        for (std::size_t place = 0; place < operands.size(); ++place) {
            const ScalarTangent& given = tangents_[instruction.operands[place]];
            if (!given) continue;
            if (const ScalarTangent term =
                    tangent_through(instruction.op, operands, value_of(id), place, *given))
                sum = sum ? *sum + *term : *term;
        }
        return sum;
    }

    std::span<const Expr> arguments_;
    std::size_t place_;
    Expr seed_;
    std::vector<ScalarTangent> tangents_;  // by instruction
    std::map<ir::Id, lang::Variable> variables_;
    std::vector<ScalarTangent> results_;
};

}  // namespace

ScalarTangent tangent_through(Op op, std::span<const Expr> operands, Expr result, std::size_t place,
                              Expr tangent) {
    if (const ScalarTangent passed = passed_on(op, operands, result, place, tangent)) return passed;
    const DType wide = widened(result.dtype());
    std::vector<Expr> widened_operands;
    for (const Expr operand : operands) widened_operands.push_back(cast(operand, wide));
    const ScalarTangent factor = slope(op, widened_operands, cast(result, wide), place);
    return factor ? cast(scale(cast(tangent, wide), *factor), result.dtype()) : factor;
}

ScalarTangent tangent_through(const ir::Function& function, std::span<const Expr> operands,
                              int result, std::size_t place, Expr tangent) {
    return TangentWriter(function, operands, place, tangent).of_result(result);
}

}  // namespace fusile::transforms
