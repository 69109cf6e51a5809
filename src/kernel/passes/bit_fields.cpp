// A CPU has no shifts of bytes. Where fields of bytes are taken out only to be widened, as those of
// quantised weights are, the bytes are widened first.

#include "kernel/passes/passes.hpp"
#include "kernel/passes/rewrite.hpp"

namespace fusile::lower {
namespace {

using ir::Op;
using lang::Expr;

constexpr int max_ops_of_a_field = 4;

// The byte as an int32, if a shift to the right has a part in it.
Replacement widened_field(Expr byte, int depth = max_ops_of_a_field) {
    if (const auto x = operands_of(byte, Op::shift_right); !x.empty())
        return cast(x[0], int32) >> cast(x[1], int32);
    for (const Op op : {Op::bit_and, Op::bit_or, Op::select}) {
        std::vector<Expr> x = operands_of(byte, op);
        if (x.empty() || depth == 0) continue;
        bool has_shift = false;
        for (Expr& operand : std::span(x).last(2)) {
            const Replacement field = widened_field(operand, depth - 1);
            has_shift |= field.has_value();
            operand = field ? *field : cast(operand, int32);
        }
        if (has_shift) return lang::apply_op(op, x);
    }
    return {};
}

}  // namespace

ir::Kernel widen_bit_fields(const ir::Kernel& kernel) {
    return rewrite(kernel, [](Op op, std::span<const Expr> x, DType result) -> Replacement {
        if (op != Op::cast || x[0].dtype() != uint8 || itemsize(result) < 4) return {};
        const Replacement field = widened_field(x[0]);
        return field ? Replacement(cast(*field, result)) : std::nullopt;
    });
}

}  // namespace fusile::lower
