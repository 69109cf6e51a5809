#include "kernel/ir/families.hpp"
#include "kernel/math/derived.hpp"
#include "kernel/math/math.hpp"
#include "kernel/passes/passes.hpp"
#include "kernel/passes/rewrite.hpp"

namespace fusile::lower {
namespace {

using ir::Op;
using lang::Expr;
namespace derived = lang::derived;
namespace math = lang::math;

bool lacks_math(DType dtype, const Features& features) {
    return dtype == float64 ? features.inlines_float64_math : !features.float32_math;
}

Replacement derived_function(Op op, std::span<const Expr> x, const Features& features) {
    const bool is_lacking = lacks_math(x[0].dtype(), features);
    switch (op) {
    // This uses `pow`, so that a power of ten that the dtype can hold is exact.
    case Op::exp10: return lang::apply_op(Op::pow, {lang::constant(10, x[0].dtype()), x[0]});
    case Op::sigmoid: return derived::sigmoid(x[0]);
    case Op::logaddexp: return derived::logaddexp(x[0], x[1]);
    case Op::hypot: return derived::hypot(x[0], x[1], features);
    case Op::rhypot: return derived::rhypot(x[0], x[1], features);
    case Op::sinh: return is_lacking ? derived::sinh(x[0]) : Replacement();
    case Op::cosh: return is_lacking ? derived::cosh(x[0]) : Replacement();
    case Op::asinh: return is_lacking ? derived::asinh(x[0]) : Replacement();
    case Op::acosh: return is_lacking ? derived::acosh(x[0], features) : Replacement();
    case Op::atanh: return is_lacking ? derived::atanh(x[0]) : Replacement();
    case FUSILE_RARER_MATH_OPS:
    case FUSILE_COMMON_MATH_OPS:
    case FUSILE_EXACT_OPS: break;
    }
    return {};
}

Replacement rarer_function(Op op, std::span<const Expr> x, const Features& features) {
    // These are always inlined: few devices have erfinv, none promises that a float32 power is
    // exact where it can be, and CUDA's float32 erfc is 4.5 ULP off.
    const DType dtype = x[0].dtype();
    const bool is_always_inlined =
        op == Op::erfinv || (dtype == float32 && (op == Op::pow || op == Op::erfc));
    if (!is_always_inlined && !lacks_math(dtype, features)) return {};
    switch (op) {
    case Op::cbrt: return math::cbrt(x[0], features);
    case Op::pow: return math::pow(x[0], x[1], features);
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
    case Op::erfc: return math::erfc(x[0], features);
    case Op::erfinv: return math::erfinv(x[0], features);
    case FUSILE_DERIVED_MATH_OPS:
    case FUSILE_COMMON_MATH_OPS:
    case FUSILE_EXACT_OPS: break;
    }
    return {};
}

Replacement common_function(Op op, std::span<const Expr> operands, const Features& features) {
    const Expr x = operands[0];
    const bool is_lacking = lacks_math(x.dtype(), features);
    switch (op) {
    case Op::rsqrt: return features.rsqrt ? Replacement() : 1 / sqrt(x);
    // The libraries' erf has half the error, but is slow enough to limit a GELU.
    case Op::erf:
        return x.dtype() == float32 || is_lacking ? math::erf(x, features) : Replacement();
    case Op::exp: return is_lacking ? math::exp(x, features) : Replacement();
    case Op::log: return is_lacking ? math::log(x, features) : Replacement();
    case Op::sin: return is_lacking ? math::sin(x, features) : Replacement();
    case Op::cos: return is_lacking ? math::cos(x, features) : Replacement();
    case Op::tanh: return is_lacking ? math::tanh(x, features) : Replacement();
    case FUSILE_DERIVED_MATH_OPS:
    case FUSILE_RARER_MATH_OPS:
    case FUSILE_EXACT_OPS: break;
    }
    return {};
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

ir::Kernel expand_derived_functions_of_complexes(const ir::Kernel& kernel) {
    return rewrite(kernel, [](Op op, std::span<const Expr> x, DType result) {
        return is_complex(result) && ir::is_derived(op) ? derived_function(op, x, {})
                                                        : std::nullopt;
    });
}

ir::Kernel expand_derived_functions(const ir::Kernel& kernel, const Features& features) {
    return expand_functions(kernel, features, derived_function);
}

ir::Kernel expand_rarer_functions(const ir::Kernel& kernel, const Features& features) {
    return expand_functions(kernel, features, rarer_function);
}

ir::Kernel expand_common_functions(const ir::Kernel& kernel, const Features& features) {
    return expand_functions(kernel, features, common_function);
}

}  // namespace fusile::lower
