#include "graph/ir/combiners.hpp"

#include "kernel/dsl/function.hpp"

namespace fusile {
namespace {

Number identity_of(ir::Op op, DType dtype) {
    if (op == ir::Op::add || op == ir::Op::multiply)
        return Number::from(op == ir::Op::add ? 0 : 1, dtype);
    return op == ir::Op::minimum ? Number::highest(dtype) : Number::lowest(dtype);
}

}  // namespace

CombinerPtr make_combiner(std::shared_ptr<const ir::Function> function,
                          std::vector<Number> identity, bool rounds, bool commutes,
                          std::optional<ir::Op> op) {
    ByteWriter signature;
    signature.write(function->digest, rounds, commutes);
    for (const Number number : identity) signature.write(number.bits);
    return std::make_shared<graph::Combiner>(graph::Combiner{
        std::move(function), std::move(identity), rounds, commutes, signature.digest(), op});
}

CombinerPtr plain_combiner(ir::Op op, DType dtype) {
    const auto join = [&](std::span<const lang::Expr> x) {
        return std::vector{lang::apply_op(op, x)};
    };
    return make_combiner(lang::trace_function({dtype, dtype}, join), {identity_of(op, dtype)},
                         op == ir::Op::add && is_inexact(dtype), true, op);
}

CombinerPtr contraction_combiner(graph::Contraction contraction, DType dtype) {
    graph::Combiner sum = *plain_combiner(ir::Op::add, dtype);
    ByteWriter signature;
    signature.write(sum.digest, contraction);
    sum.digest = signature.digest();
    sum.contraction = contraction;
    return std::make_shared<graph::Combiner>(std::move(sum));
}

CombinerPtr exponentials_combiner(DType dtype) {
    using lang::Expr;
    const auto join = [&](std::span<const Expr> x) {
        enum : std::uint8_t { a, a_total, b, b_total };
        const Expr gap = x[a] - x[b];
        const Expr a_leads = gap > 0;
        // Equal infinities count as a gap of 0, although their difference is NaN.
        const Expr decay = exp(select(x[a] == x[b], 0, -abs(gap)));
        return std::vector{maximum(x[a], x[b]),
                           select(a_leads, x[a_total], x[b_total]) +
                               select(a_leads, x[b_total], x[a_total]) * decay};
    };
    return make_combiner(lang::trace_function({dtype, dtype, dtype, dtype}, join),
                         {Number::lowest(dtype), Number::from(0, dtype)}, true);
}

CombinerPtr winner_combiner(ir::Op op, DType value, DType position) {
    using lang::Expr;
    const auto beats = [&](Expr x, Expr y) {
        const Expr is_better = op == ir::Op::minimum ? x < y : y < x;
        return is_float(value) ? is_better || lang::isnan(x) : is_better;
    };
    const auto join = [&](std::span<const Expr> x) {
        enum : std::uint8_t { a, a_position, b, b_position };
        const Expr a_beats_b = beats(x[a], x[b]);
        const Expr takes_a =
            select(a_beats_b ^ beats(x[b], x[a]), a_beats_b, x[a_position] < x[b_position]);
        return std::vector{select(takes_a, x[a], x[b]),
                           select(takes_a, x[a_position], x[b_position])};
    };
    return make_combiner(lang::trace_function({value, position, value, position}, join),
                         {identity_of(op, value), Number::highest(position)}, false);
}

}  // namespace fusile
