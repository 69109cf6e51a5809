#include <algorithm>
#include <bit>

#include "kernel/passes/passes.hpp"
#include "kernel/passes/rewrite.hpp"

namespace fusile::lower {
namespace {

using ir::Op;
using lang::Expr;

constexpr int max_search_depth = 6;  // indices are shallow, and this keeps the pass linear

// An upper bound of a value that is known not to be negative.
std::optional<std::int64_t> upper_bound(Expr x, int depth = 0) {
    const ir::Instruction& instruction = definition(x);
    const std::int64_t limit = std::min(Number::highest(signed_like(x.dtype())).as_int64(),
                                        Number::highest(int32).as_int64());
    const auto if_small = [&](std::int64_t bound) {
        return bound >= 0 && bound <= limit ? std::optional(bound) : std::nullopt;
    };
    if (instruction.kind == ir::Kind::constant) return if_small(instruction.constant().as_int64());
    if (instruction.kind == ir::Kind::local_id) {
        return if_small(lang::builder().kernel().group_size - 1);
    }
    if (depth == max_search_depth) return {};
    const auto bound_of = [&](std::size_t operand) {
        return upper_bound(Expr::of(instruction.operands[operand]), depth + 1);
    };
    if (instruction.kind == ir::Kind::loop) {
        const auto end = bound_of(0) && bound_of(2) ? bound_of(1) : std::nullopt;
        return end ? if_small(*end - 1) : std::nullopt;
    }
    if (instruction.kind != ir::Kind::apply) return {};
    if (instruction.op == Op::bitcast && is_integer(Expr::of(instruction.operands[0]).dtype()))
        return bound_of(0);
    if (instruction.operands.size() != 2) return {};
    const Expr right = Expr::of(instruction.operands[1]);
    const auto a = bound_of(0);
    const auto b = bound_of(1);
    if (instruction.op == Op::bit_and && b) return std::min(a.value_or(*b), *b);
    if (!a || !b) return {};
    if (instruction.op == Op::add) return if_small(*a + *b);
    if (instruction.op == Op::multiply) return if_small(*a * *b);
    if (instruction.op == Op::shift_right) return as_constant(right) && *b < 32 ? *a >> *b : *a;
    return {};
}

// A value as `rest + offset`.
struct Sum {
    Expr rest;
    std::optional<Expr> offset = {};
};

Sum split_offset(Expr x) {
    const auto terms = operands_of(x, Op::add);
    if (terms.empty() || !as_constant(terms[1])) return {x};
    return {terms[0], terms[1]};
}

Expr folded(Op op, Expr a, Expr b) {
    const std::array operands = {definition(a).constant(), definition(b).constant()};
    return lang::constant(ir::evaluate(op, operands, a.dtype()));
}

// Integers wrap, so these hold even where a sum overflows.
Replacement move_offsets_out(Op op, Expr a, Expr b) {
    const bool swapped = as_constant(a).has_value();
    if (swapped) std::swap(a, b);
    const Sum left = split_offset(a);
    const Sum right = split_offset(b);
    if (as_constant(b)) {
        if (!left.offset) return swapped ? Replacement(lang::apply_op(op, {a, b})) : std::nullopt;
        return (op == Op::add ? left.rest : left.rest * b) + folded(op, *left.offset, b);
    }
    if (op != Op::add) return {};
    if (!left.offset)
        return right.offset ? Replacement(a + right.rest + *right.offset) : std::nullopt;
    return left.rest + right.rest +
           (right.offset ? folded(op, *left.offset, *right.offset) : *left.offset);
}

Replacement use_range(Op op, Expr a, Expr b) {
    const auto bound = upper_bound(a);
    const auto number = as_constant(b) ? upper_bound(b) : std::nullopt;
    if (!number || *number == 0) return {};
    if (bound && *bound < *number) return op == Op::fmod ? a : Expr(op == Op::less);
    const auto divisor = static_cast<std::uint64_t>(*number);
    if (op == Op::less || !std::has_single_bit(divisor)) return {};
    if (!bound && is_signed_integer(a.dtype())) return {};
    return op == Op::fmod ? a & (divisor - 1) : a >> std::countr_zero(divisor);
}

Replacement simplify(Op op, std::span<const Expr> x, DType /*result*/) {
    if (!is_integer(x.back().dtype())) return {};
    if (op == Op::add || op == Op::multiply) return move_offsets_out(op, x[0], x[1]);
    if (op == Op::quotient || op == Op::fmod || op == Op::less) return use_range(op, x[0], x[1]);
    return {};
}

}  // namespace

ir::Kernel simplify_indices(const ir::Kernel& kernel) { return rewrite(kernel, simplify); }

}  // namespace fusile::lower
