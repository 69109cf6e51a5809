#include "transforms/masking.hpp"

#include <algorithm>

#include <fusile/elementwise.hpp>
#include <fusile/reductions.hpp>

#include "api/tracing.hpp"
#include "ops/gathering.hpp"
#include "ops/reduction.hpp"
#include "transforms/batching.hpp"
#include "transforms/control.hpp"

namespace fusile::transforms {
namespace {

bool op_may_fail(const graph::Operation& operation) {
    const graph::Primitive& primitive = operation.primitive;
    if (const auto* map = std::get_if<graph::Map>(&primitive)) return map->function->has_loops;
    if (const auto* custom = std::get_if<graph::Custom>(&primitive)) return may_fail(*custom->body);
    if (const auto* loop = std::get_if<graph::ScanLoop>(&primitive)) return may_fail(*loop->body);
    if (const auto* cond = std::get_if<graph::Cond>(&primitive))
        return may_fail(*cond->branches[0]) || may_fail(*cond->branches[1]);
    // Those that are worth storing may hide a factorisation.
    if (const auto* composite = std::get_if<graph::Composite>(&primitive))
        return composite->is_stored;
    return checks_indices(primitive) ||
           graph::is<graph::While, graph::Control, graph::Launch, graph::Factorise>(primitive);
}

}  // namespace

Tensors choose_each(const Call& call, const Tensor& conditions, Tensors if_true,
                    const Tensors& if_false) {
    for (std::size_t i = 0; i < if_true.size(); ++i) {
        const Dims column = joined(conditions.dims(), Dims(if_true[i].ndim() - 1, 1));
        if_true[i] = where(call.reshape(conditions, column), if_true[i], if_false[i]);
    }
    return if_true;
}

bool may_fail(const graph::Subgraph& graph) {
    return std::ranges::any_of(graph.program.operations, op_may_fail);
}

Tensors filled_from_active(const Call& call, Tensors inputs, const Flags& is_batched,
                           const Tensor& is_on) {
    // Not `argmax`, which refuses a batch that turns out to be empty.
    const Reduction batch(call, is_on, 0, {});
    const Tensor positions = batch.positions();
    const Tensor first = batch.reduce(winner_combiner(ir::Op::maximum, bool_, positions.dtype()),
                                      {is_on, positions})[1];
    for (std::size_t i = 0; i < is_batched.size(); ++i) {
        Tensor& x = inputs[i];
        if (is_batched[i] && !is_empty(x))
            x = choose_each(call, is_on, {x}, {take_unchecked(call, call.detach(x), first, 0)})[0];
    }
    return inputs;
}

Tensors run_masked(const Call& call, const graph::Subgraph& graph, Tensors inputs,
                   const Flags& is_batched, const Tensor& is_on) {
    const Dim size = is_on.count();
    const bool is_risky = may_fail(graph);
    // Otherwise whatever the other positions compute does no harm.
    if (is_risky || awaits_transform(inputs))
        inputs = filled_from_active(call, std::move(inputs), is_batched, is_on);
    const auto run = [&](const Tensors&) {
        return run_batched(call, graph, inputs, is_batched, size);
    };

    // If no position is on, there is none to repeat. Every rank must join a collective, though.
    if (is_risky && !graph.program.communicates) {
        return add_cond(call, any(is_on), run, [&](const Tensors&) {
            Tensors zeros;
            for (const auto& [dtype, shape] : output_types(graph))
                zeros.push_back(call.constant({dtype}, joined(Dims{size}, shape), is_on.device()));
            return zeros;
        });
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        Tensor& x = inputs[i];
        if (!is_batched[i] && is_inexact(x.dtype()) && awaits_transform({&x, 1}))
            x = where(any(is_on), x, call.detach(x));
    }
    return run({});
}

}  // namespace fusile::transforms
