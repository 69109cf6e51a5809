#include "lang/math.hpp"
#include "lower/passes.hpp"
#include "lower/rewrite.hpp"

namespace fusile::lower {

ir::Kernel expand_math_functions(const ir::Kernel& kernel, const Features& features) {
    return rewrite(kernel,
                   [&](ir::Op op, std::span<const lang::Expr> x, DType result) -> Replacement {
                       if (op == ir::Op::rsqrt && !features.rsqrt) return 1 / sqrt(x[0]);
                       if (result != float32 || features.float32_math) return {};
                       switch (op) {
                       case ir::Op::exp: return lang::math::exp(x[0], features);
                       case ir::Op::log: return lang::math::log(x[0], features);
                       case ir::Op::sin: return lang::math::sin(x[0], features);
                       case ir::Op::cos: return lang::math::cos(x[0], features);
                       case ir::Op::tanh: return lang::math::tanh(x[0], features);
                       case ir::Op::erf: return lang::math::erf(x[0], features);
                       default: return {};
                       }
                   });
}

}  // namespace fusile::lower
