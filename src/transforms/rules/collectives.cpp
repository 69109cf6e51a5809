// Collectives are linear. Reverse mode takes the adjoint over all the ranks together, so each gets
// the derivative of the sum of every rank's result.

#include <fusile/elementwise.hpp>
#include <fusile/views.hpp>

#include "ops/exchanging.hpp"
#include "runtime/world.hpp"
#include "transforms/rules/rules.hpp"

namespace fusile::transforms {
namespace {

Exchange adjoint_of(Exchange kind) {
    if (kind == Exchange::gather) return Exchange::scatter_sum;
    return kind == Exchange::scatter_sum ? Exchange::gather : Exchange::sum;
}

Tensors collective_vjp(Step& step, const Tensors& cotangents) {
    const auto& [kind, label, root, ranks] = step.as<graph::Collective>();
    const Tensor of_operand =
        exchange(step.call, {adjoint_of(kind), "the derivative of " + label}, cotangents[0]);
    const bool is_ignored = kind == Exchange::broadcast && root != runtime::own_place().rank;
    // Not a constant, so that this rank's earlier collectives are differentiated as the root's are.
    return {is_ignored ? where(step.call.constant({bool_, 0}, {}, step.device), of_operand, 0)
                       : of_operand};
}

// The ranks' axis stays the first.
Tensors batch_collective(Step& step) {
    const graph::Collective& collective = step.as<graph::Collective>();
    const Tensor& x = step.operands[0];
    const Tensor result = exchange(
        step.call, collective, collective.kind == Exchange::scatter_sum ? swapaxes(x, 0, 1) : x);
    return {collective.kind == Exchange::gather ? swapaxes(result, 0, 1) : result};
}

}  // namespace

const Rules collective_rules{jvp_of_linear, collective_vjp, batch_collective};

}  // namespace fusile::transforms
