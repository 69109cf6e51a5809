#include "transforms/rules/rules.hpp"

#include <algorithm>

#include "ops/composite.hpp"
#include "transforms/batching.hpp"
#include "transforms/derivatives.hpp"

namespace fusile::transforms {
namespace {

FlatFunction in_parts(const Step& step) {
    return [&step](const Tensors& operands) -> Tensors {
        const auto* composite = std::get_if<graph::Composite>(&step.primitive);
        if (composite == nullptr) return step.on(operands);
        return {composite->op->decompose({step.call, *composite, operands})};
    };
}

Tensors jvp_of_parts(Step& step, const Tensors& tangents) {
    return jvp_through(step, in_parts(step), tangents);
}

Tensors vjp_of_parts(Step& step, const Tensors& cotangents) {
    return vjp_through(step, in_parts(step), cotangents);
}

Tensors batch_parts(Step& step) {
    return map_batch(step.call, of_each_position(step, in_parts(step)),
                     chosen(step.operands, step.is_marked), step.batch_size());
}

// For a composite, and for an op that becomes others when it is added again.
const Rules rules_of_parts{jvp_of_parts, vjp_of_parts, batch_parts};

Application application_of(const Step& step) {
    return {step.call, step.as<graph::Composite>(), step.operands};
}

Tensors jvp_of_whole(Step& step, const Tensors& tangents) {
    return {step.as<graph::Composite>().op->jvp(application_of(step), step.result(), tangents)};
}

Tensors vjp_of_whole(Step& step, const Tensors& cotangents) {
    const auto rule = step.as<graph::Composite>().op->vjp;
    if (rule == nullptr) {
        step.results();  // before the trace, which must not come to own them
        return vjp_through(step, std::bind_front(jvp_of_whole, std::ref(step)), cotangents);
    }
    Tensors of_operands = rule(application_of(step), step.result(), cotangents[0]);
    for (std::size_t i = 0; i < of_operands.size(); ++i) {
        if (!step.is_marked[i]) of_operands[i] = Tensor();
    }
    return of_operands;
}

const Rules rules_of_whole{jvp_of_whole, vjp_of_whole, batch_alike};

// In the body of an exported loop or branch, an op may have come to work on nothing.
bool has_vanished(const Step& step) {
    const auto* loop = std::get_if<graph::ScanLoop>(&step.primitive);
    if (loop != nullptr && is_zero(loop->length)) return true;
    if (graph::is<graph::Launch, graph::Collective>(step.primitive)) return false;
    return std::ranges::all_of(step.types, &graph::TensorType::is_empty) ||
           (!graph::is<graph::Custom, graph::Cond, graph::While, graph::ScanLoop>(step.primitive) &&
            std::ranges::any_of(step.operands, is_empty));
}

struct RuleTable {
    const Rules* operator()(const graph::Composite& x) const {
        return x.op->jvp != nullptr ? &rules_of_whole : &rules_of_parts;
    }
    const Rules* operator()(const graph::Elementwise&) const { return &elementwise_rules; }
    const Rules* operator()(const graph::Map&) const { return &elementwise_rules; }
    const Rules* operator()(const graph::Detach&) const { return &detach_rules; }
    const Rules* operator()(const graph::Reshape&) const { return &reshape_rules; }
    const Rules* operator()(const graph::Permute&) const { return &permute_rules; }
    const Rules* operator()(const graph::Expand&) const { return &expand_rules; }
    const Rules* operator()(const graph::Slice&) const { return &slice_rules; }
    const Rules* operator()(const graph::AsStrided&) const { return &as_strided_rules; }
    const Rules* operator()(const graph::Pad&) const { return &pad_rules; }
    const Rules* operator()(const graph::Concat&) const { return &concat_rules; }
    const Rules* operator()(const graph::Gather&) const { return &gather_rules; }
    const Rules* operator()(const graph::Scatter&) const { return &scatter_rules; }
    const Rules* operator()(const graph::UpdateSlice&) const { return &update_slice_rules; }
    const Rules* operator()(const graph::Reduce&) const { return &reduce_rules; }
    const Rules* operator()(const graph::Scan&) const { return &scan_rules; }
    const Rules* operator()(const graph::Sort&) const { return &sort_rules; }
    const Rules* operator()(const graph::Matmul&) const { return &matmul_rules; }
    const Rules* operator()(const graph::Conv&) const { return &conv_rules; }
    const Rules* operator()(const graph::Attention&) const { return &attention_rules; }
    const Rules* operator()(const graph::AttentionVjp&) const { return &attention_vjp_rules; }
    const Rules* operator()(const graph::Factorise&) const { return &factorise_rules; }
    const Rules* operator()(const graph::Collective&) const { return &collective_rules; }
    const Rules* operator()(const graph::Cond&) const { return &cond_rules; }
    const Rules* operator()(const graph::While&) const { return &while_rules; }
    const Rules* operator()(const graph::ScanLoop&) const { return &scan_loop_rules; }
    const Rules* operator()(const graph::Custom&) const { return &custom_rules; }
    const Rules* operator()(const graph::Launch&) const { return &launch_rules; }

    const Rules* operator()(const graph::Input&) const { return nullptr; }
    const Rules* operator()(const graph::Parameter&) const { return nullptr; }
    const Rules* operator()(const graph::Constant&) const { return nullptr; }
    const Rules* operator()(const graph::Iota&) const { return nullptr; }
    const Rules* operator()(const graph::Empty&) const { return nullptr; }
    const Rules* operator()(const graph::Copy&) const { return nullptr; }
    const Rules* operator()(const graph::Control&) const { return nullptr; }
    const Rules* operator()(const graph::Fft&) const { return nullptr; }
    const Rules* operator()(const graph::Elimination&) const { return nullptr; }
    const Rules* operator()(const graph::RowMap&) const { return nullptr; }
};

}  // namespace

const Rules* rules_of(const graph::Primitive& primitive) {
    return std::visit(RuleTable(), primitive);
}

const Rules* rules_of(const Step& step) {
    return has_vanished(step) ? &rules_of_parts : rules_of(step.primitive);
}

Tensors jvp_through(const Step& step, const FlatFunction& composite, const Tensors& tangents) {
    const Closure closure = trace_functions(step.call, step.operands, {composite});
    return run_jvp(closure.body(), joined(step.operands, closure.captured), tangents).tangents;
}

Tensors vjp_through(const Step& step, const FlatFunction& composite, const Tensors& cotangents) {
    const Closure closure = trace_functions(step.call, step.operands, {composite});
    const Tape tape(closure.graphs[0], joined(step.operands, closure.captured), step.is_marked);
    return head(tape.vjp(cotangents), step.operands.size());
}

Tensors jvp_of_linear(Step& step, const Tensors& tangents) {
    return step.on(joined(head(tangents, 1), tail(step.operands, 1)));
}

FlatFunction of_each_position(const Step& step, FlatFunction f) {
    return [&step, f = std::move(f)](const Tensors& positions) {
        Tensors operands = Pieces(positions).next(step.is_marked);
        for (std::size_t i = 0; i < operands.size(); ++i) {
            if (!step.is_marked[i]) operands[i] = step.operands[i];
        }
        return f(operands);
    };
}

Tensors batches_of(const Step& step) {
    return as_batches(step.call, step.operands, step.is_marked, step.batch_size());
}

Tensors batch_alike(Step& step) { return step.batched(step.primitive, batches_of(step)); }

}  // namespace fusile::transforms
