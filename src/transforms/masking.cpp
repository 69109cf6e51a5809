#include "transforms/masking.hpp"

#include <algorithm>

#include <fusile/elementwise.hpp>
#include <fusile/reductions.hpp>

#include "api/tracing.hpp"
#include "ops/gathering.hpp"
#include "transforms/batching.hpp"
#include "transforms/control.hpp"

namespace fusile::transforms {
namespace {

bool has_loop(const ir::Function& function) {
    return std::ranges::any_of(function.body.instructions, [](const ir::Instruction& x) {
        return x.kind == ir::Kind::loop || x.kind == ir::Kind::repeat;
    });
}

bool op_may_fail(const graph::Operation& operation) {
    const graph::Primitive& primitive = operation.primitive;
    if (const auto* map = std::get_if<graph::Map>(&primitive)) return has_loop(*map->function);
    if (const auto* custom = std::get_if<graph::Custom>(&primitive)) return may_fail(*custom->body);
    if (const auto* fold = std::get_if<graph::ScanLoop>(&primitive)) return may_fail(*fold->body);
    if (const auto* cond = std::get_if<graph::Cond>(&primitive))
        return may_fail(*cond->branches[0]) || may_fail(*cond->branches[1]);
    return checks_indices(primitive) ||
           graph::is<graph::While, graph::Control, graph::Launch, graph::Factorise>(primitive);
}

}  // namespace

Tensors choose_each(const Call& call, const Tensor& conditions, Tensors if_true,
                    const Tensors& if_false) {
    for (std::size_t i = 0; i < if_true.size(); ++i) {
        const Shape column = joined(conditions.shape(), Shape(if_true[i].ndim() - 1, 1));
        if_true[i] = where(call.reshape(conditions, column), if_true[i], if_false[i]);
    }
    return if_true;
}

bool may_fail(const graph::Subgraph& graph) {
    return std::ranges::any_of(graph.program.operations, op_may_fail);
}

Tensors filled_from_active(const Call& call, Tensors inputs, const Flags& is_batched,
                           const Tensor& is_on) {
    const Tensor first = argmax(is_on, 0);
    for (std::size_t i = 0; i < is_batched.size(); ++i) {
        Tensor& x = inputs[i];
        if (is_batched[i] && x.size() > 0)
            x = choose_each(call, is_on, {x}, {take_unchecked(call, call.detach(x), first, 0)})[0];
    }
    return inputs;
}

Tensors run_masked(const Call& call, const graph::Subgraph& graph, Tensors inputs,
                   const Flags& is_batched, const Tensor& is_on) {
    const std::int64_t size = is_on.size();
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
