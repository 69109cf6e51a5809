// The derivative of an op or a lambda by one operand is itself a lambda, of no more tensors than it
// needs.

#include <fusile/elementwise.hpp>

#include "base/types/lru_cache.hpp"
#include "kernel/dsl/function.hpp"
#include "kernel/passes/passes.hpp"
#include "transforms/rules/rules.hpp"
#include "transforms/rules/scalar_derivatives.hpp"

namespace fusile::transforms {
namespace {

using ir::Op;
using lang::Expr;

constexpr std::size_t partials_in_memory = 4096;

/// Of some of the operands, the result and the tangent, in that order.
struct Partial {
    std::shared_ptr<const ir::Function> function;  // null if it is 0
    Flags takes;
    bool is_the_tangent = false;
};

ir::Kernel without_dead_code(ir::Kernel kernel) {
    lower::forward_variables(kernel);
    return lower::remove_dead_code(kernel);
}

Partial derive(const Step& step, std::size_t place) {
    std::vector<DType> dtypes;
    for (const Tensor& x : step.operands) dtypes.push_back(x.dtype());
    const std::size_t count = dtypes.size();
    dtypes.insert(dtypes.end(), {step.types[0].dtype, step.operands[place].dtype()});

    Partial partial{nullptr, Flags(dtypes.size())};
    const auto body = [&](std::span<const Expr> x) {
        const auto* map = std::get_if<graph::Map>(&step.primitive);
        const ScalarTangent tangent =
            map != nullptr
                ? tangent_through(*map->function, x.first(count), map->result, place, x.back())
                : tangent_through(step.as<graph::Elementwise>().op, x.first(count), x[count], place,
                                  x.back());
        partial.is_the_tangent = tangent && tangent->id() == x.back().id();
        return tangent ? std::vector{*tangent} : std::vector<Expr>();
    };
    const auto whole = lang::trace_function(dtypes, body, without_dead_code);
    for (const ir::Instruction& instruction : whole->body.instructions) {
        if (instruction.kind == ir::Kind::parameter) partial.takes[instruction.immediate] = true;
    }
    if (!partial.takes.back()) return partial;

    std::vector<DType> taken;
    for (std::size_t i = 0; i < dtypes.size(); ++i) {
        if (partial.takes[i]) taken.push_back(dtypes[i]);
    }
    partial.function = lang::trace_function(taken, [&](std::span<const Expr> x) {
        std::vector<Expr> all;
        for (auto next = x.begin(); const bool is_taken : partial.takes)
            all.push_back(is_taken ? *next++ : 0);
        return lang::call(*whole, all);
    });
    return partial;
}

Tensor apply_partial(Step& step, std::size_t place, const Tensor& tangent) {
    static auto& cache = *new LruCache<Partial>(partials_in_memory);
    ByteWriter key;
    write_signature(key, step.primitive);
    key.write(place, step.types[0].dtype);
    auto partial = cache.find(key.digest());
    if (!partial) partial = cache.insert(key.digest(), derive(step, place));
    if (!partial->function) return {};
    if (partial->is_the_tangent) return tangent;
    return step.call.add(
        graph::Map{partial->function},
        chosen(joined(step.operands, Tensors{step.result(), tangent}), partial->takes), step.types);
}

// The ops that change the dtype, or that have no complex derivative, need a rule for each
// direction.
std::optional<Op> asymmetric_op(const Step& step) {
    const auto* elementwise = std::get_if<graph::Elementwise>(&step.primitive);
    if (elementwise == nullptr) return {};
    const Op op = elementwise->op;
    const bool changes_dtype = step.types[0].dtype != step.operands.back().dtype();
    return changes_dtype || (op == Op::sign && is_complex(step.types[0].dtype)) ? std::optional(op)
                                                                                : std::nullopt;
}

// `cotangent` meets a tangent without a conjugate, as in JAX.
Tensor turned_about(Step& step, const Tensor& direction, const Tensor& derivative) {
    const Tensor size = abs(step.operands[0]);
    return where(size == 0, 0,
                 (derivative - direction * real(conj(direction) * derivative)) / size);
}

Tensors elementwise_jvp(Step& step, const Tensors& tangents) {
    if (const std::optional<Op> op = asymmetric_op(step)) {
        if (op == Op::bitcast) return {Tensor()};
        if (op == Op::sign) return {turned_about(step, step.result(), tangents[0])};
        return step.on(or_zeros(step.call, tangents, step.operands));
    }
    Tensor sum;
    for (std::size_t place = 0; place < tangents.size(); ++place) {
        if (tangents[place].has_value())
            sum = plus(sum, apply_partial(step, place, tangents[place]));
    }
    return {sum};
}

Tensors asymmetric_vjp(Step& step, Op op, const Tensor& cotangent) {
    const DType dtype = step.operands[0].dtype();
    if (op == Op::cast) return {astype(is_complex(dtype) ? cotangent : real(cotangent), dtype)};
    if (op == Op::complex) return {real(cotangent), -imag(cotangent)};
    if (op == Op::real) return {complex(cotangent, 0)};
    if (op == Op::imag) return {complex(0, -cotangent)};
    if (op == Op::sign) return {turned_about(step, conj(step.result()), cotangent)};
    expect(op == Op::bitcast, "an op that changes the dtype has no derivative rule");
    return {Tensor()};
}

Tensors elementwise_vjp(Step& step, const Tensors& cotangents) {
    if (const std::optional<Op> op = asymmetric_op(step))
        return asymmetric_vjp(step, *op, cotangents[0]);
    Tensors of_operands(step.operands.size());
    for (std::size_t place = 0; place < of_operands.size(); ++place) {
        if (!step.is_marked[place]) continue;
        const DType dtype = step.operands[place].dtype();
        const Tensor scaled = apply_partial(step, place, step.call.cast(cotangents[0], dtype));
        if (scaled.has_value()) of_operands[place] = step.call.cast(scaled, dtype);
    }
    return of_operands;
}

Tensors no_derivative(Step& /*step*/, const Tensors& /*derivatives*/) { return {Tensor()}; }

}  // namespace

const Rules elementwise_rules{elementwise_jvp, elementwise_vjp, batch_alike};
const Rules detach_rules{no_derivative, no_derivative, batch_alike};

}  // namespace fusile::transforms
