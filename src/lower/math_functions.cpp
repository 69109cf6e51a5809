#include "lang/math/derived.hpp"
#include "lang/math/math.hpp"
#include "lower/passes.hpp"
#include "lower/rewrite.hpp"

namespace fusile::lower {
namespace {

using ir::Op;
using lang::Expr;
namespace derived = lang::derived;
namespace math = lang::math;

Replacement in_other_functions(Op op, std::span<const Expr> x, const Features& features) {
    const bool is_double = x[0].dtype() == float64;
    switch (op) {
    case Op::sigmoid: return derived::sigmoid(x[0]);
    case Op::logaddexp: return derived::logaddexp(x[0], x[1]);
    case Op::hypot: return derived::hypot(x[0], x[1], features);
    case Op::rhypot: return derived::rhypot(x[0], x[1], features);
    case Op::erfinv: return is_double ? Replacement(derived::erfinv(x[0])) : std::nullopt;
    default: break;
    }
    if (is_double ? features.float64_math_at_extremes : features.float32_math) return {};
    switch (op) {
    case Op::sinh: return derived::sinh(x[0]);
    case Op::cosh: return derived::cosh(x[0]);
    case Op::asinh: return derived::asinh(x[0]);
    case Op::acosh: return derived::acosh(x[0], features);
    case Op::atanh: return derived::atanh(x[0]);
    default: break;
    }
    if (!is_double) return {};
    switch (op) {
    case Op::exp: return derived::exp_of_any_size(x[0]);
    case Op::log1p: return derived::log1p_of_any_size(x[0]);
    case Op::tan: return derived::tan_of_any_size(x[0]);
    default: return {};
    }
}

Replacement rarer_function(Op op, std::span<const Expr> x, const Features& features) {
    if (x[0].dtype() != float32) return {};
    // No device promises an exact power where there is one, few have erfinv, and CUDA's erfc
    // is 4.5 ULP off.
    if (op == Op::erfc) return math::erfc(x[0], features);
    if (op == Op::pow) return math::pow(x[0], x[1], features);
    if (op == Op::erfinv) return math::erfinv(x[0], features);
    if (features.float32_math) return {};
    switch (op) {
    case Op::cbrt: return math::cbrt(x[0], features);
    case Op::exp2: return math::exp2(x[0], features);
    case Op::expm1: return math::expm1(x[0], features);
    case Op::log2: return math::log2(x[0], features);
    case Op::log10: return math::log10(x[0], features);
    case Op::log1p: return math::log1p(x[0], features);
    case Op::tan: return math::tan(x[0], features);
    case Op::asin: return math::asin(x[0], features);
    case Op::acos: return math::acos(x[0], features);
    case Op::atan: return math::atan(x[0], features);
    case Op::atan2: return math::atan2(x[0], x[1], features);
    default: return {};
    }
}

Replacement common_function(Op op, std::span<const Expr> operands, const Features& features) {
    const Expr x = operands[0];
    if (op == Op::rsqrt && !features.rsqrt) return 1 / sqrt(x);
    // The libraries' own has half the error, and takes long enough to hold up a GELU.
    if (x.dtype() == float32 && op == Op::erf) return math::erf(x, features);
    if (x.dtype() != float32 || features.float32_math) return {};
    switch (op) {
    case Op::exp: return math::exp(x, features);
    case Op::log: return math::log(x, features);
    case Op::sin: return math::sin(x, features);
    case Op::cos: return math::cos(x, features);
    case Op::tanh: return math::tanh(x, features);
    default: return {};
    }
}

template <class Expand>
ir::Kernel expand_functions(const ir::Kernel& kernel, const Features& features, Expand expand) {
    const auto may_expand = [&](Op op) {
        return ir::info(op).accuracy == ir::Accuracy::approximate &&
               !features.own_functions[static_cast<int>(op)];
    };
    return rewrite(kernel, [&](Op op, std::span<const Expr> x, DType /*result*/) {
        return may_expand(op) ? expand(op, x, features) : std::nullopt;
    });
}

}  // namespace

ir::Kernel expand_derived_functions(const ir::Kernel& kernel, const Features& features) {
    return expand_functions(kernel, features, in_other_functions);
}

ir::Kernel expand_rarer_functions(const ir::Kernel& kernel, const Features& features) {
    return expand_functions(kernel, features, rarer_function);
}

ir::Kernel expand_common_functions(const ir::Kernel& kernel, const Features& features) {
    return expand_functions(kernel, features, common_function);
}

}  // namespace fusile::lower
