#include "kernel/passes/passes.hpp"
#include "kernel/passes/rewrite.hpp"

namespace fusile::lower {
namespace {

using lang::Expr;

// Long multiplication in half words. No sum can overflow.
Expr unsigned_mul_hi(Expr a, Expr b) {
    const int half = bit_width(a.dtype()) / 2;
    const std::uint64_t mask = (std::uint64_t{1} << half) - 1;
    const Expr lower = (a >> half) * (b & mask) + (((a & mask) * (b & mask)) >> half);
    const Expr middle = (a & mask) * (b >> half) + (lower & mask);
    return (a >> half) * (b >> half) + (lower >> half) + (middle >> half);
}

}  // namespace

ir::Kernel expand_mul_hi(const ir::Kernel& kernel, const Features& features) {
    return rewrite(kernel, [&](ir::Op op, std::span<const Expr> x, DType result) -> Replacement {
        if (op != ir::Op::mul_hi) return {};
        if (features.int64 && itemsize(result) == 4) {
            const DType wide = result == int32 ? int64 : uint64;
            return cast(cast(x[0], wide) * cast(x[1], wide) >> 32, result);
        }
        const DType word = unsigned_like(result);
        const Expr high =
            bitcast(unsigned_mul_hi(bitcast(x[0], word), bitcast(x[1], word)), result);
        if (result == word) return high;
        // Read as unsigned, a negative operand is 2^width too large, which adds the other to the
        // high word.
        return high - select(x[0] < 0, x[1], 0) - select(x[1] < 0, x[0], 0);
    });
}

}  // namespace fusile::lower
