// The first VJP has a template kernel, which stores no scores either. Every other derivative goes
// through the plain ops. The softmax's statistics are only ever that kernel's operands, and have no
// derivative.

#include <fusile/elementwise.hpp>
#include <fusile/joining.hpp>
#include <fusile/reductions.hpp>
#include <fusile/views.hpp>

#include "ops/attending.hpp"
#include "transforms/derivatives.hpp"
#include "transforms/rules/rules.hpp"

namespace fusile::transforms {
namespace {

FlatFunction plain_attention(const Call& call, const graph::Attention& attention) {
    return [&call, attention](const Tensors& x) {
        return Tensors{attend_in_steps(call, attention, x)};
    };
}

Tensors attention_jvp(Step& step, const Tensors& tangents) {
    return jvp_through(step, plain_attention(step.call, step.as<graph::Attention>()), tangents);
}

Tensors attention_vjp(Step& step, const Tensors& cotangents) {
    const auto& attention = step.as<graph::Attention>();
    if (!cotangents[0].has_value()) return {};
    if (attention.has_mask && step.is_marked[3])
        return vjp_through(step, plain_attention(step.call, attention), head(cotangents, 1));
    const Tensor& pairs = step.results()[1];
    const auto wide = [&](const Tensor& x) { return step.call.cast(x, pairs.dtype()); };
    const Tensor triples =
        concat({pairs, sum(wide(step.result()) * wide(cotangents[0]), -1, keepdims)}, -1);
    return step.call.add_all(
        graph::AttentionVjp{attention},
        joined(step.operands, Tensors{cotangents[0], step.call.detach(triples)}),
        types_of(head(step.operands, 3)), step.device);
}

FlatFunction plain_attention_vjp(const Step& step) {
    return [&step](const Tensors& x) {
        const Tensors operands = head(x, x.size() - 2);
        const Closure closure =
            trace_functions(step.call, operands,
                            {plain_attention(step.call, step.as<graph::AttentionVjp>().attention)});
        const Tape tape(closure.graphs[0], joined(operands, closure.captured), Flags(3, true));
        return head(tape.vjp({x[operands.size()]}), 3);
    };
}

Tensors attention_vjp_jvp(Step& step, const Tensors& tangents) {
    return jvp_through(step, plain_attention_vjp(step), tangents);
}

Tensors attention_vjp_vjp(Step& step, const Tensors& cotangents) {
    return vjp_through(step, plain_attention_vjp(step), cotangents);
}

Tensors batch_as_more_batches(Step& step) {
    Tensors operands = batches_of(step);
    for (Tensor& x : operands)
        x = step.call.reshape(x, joined(Dims{x.dim(0) * x.dim(1)}, tail(x.dims(), 2)));
    Types types = step.types;
    for (graph::TensorType& type : types) type.shape[0] *= step.batch_size();
    Tensors results = add_primitive(step.call, step.primitive, operands, types, step.device);
    for (std::size_t i = 0; i < results.size(); ++i)
        results[i] =
            step.call.reshape(results[i], joined(Dims{step.batch_size()}, step.types[i].shape));
    return results;
}

}  // namespace

const Rules attention_rules{attention_jvp, attention_vjp, batch_as_more_batches};
const Rules attention_vjp_rules{attention_vjp_jvp, attention_vjp_vjp, batch_as_more_batches};

}  // namespace fusile::transforms
