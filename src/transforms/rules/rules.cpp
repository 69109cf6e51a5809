#include "transforms/rules/rules.hpp"

#include "transforms/batching.hpp"
#include "transforms/derivatives.hpp"

namespace fusile::transforms {
namespace {

struct RuleTable {
    const Rules* operator()(const graph::Elementwise&) const { return &elementwise_rules; }
    const Rules* operator()(const graph::Map&) const { return &elementwise_rules; }
    const Rules* operator()(const graph::Detach&) const { return &detach_rules; }
    const Rules* operator()(const graph::Reshape&) const { return &reshape_rules; }
    const Rules* operator()(const graph::Permute&) const { return &permute_rules; }
    const Rules* operator()(const graph::Expand&) const { return &expand_rules; }
    const Rules* operator()(const graph::Slice&) const { return &stride_rules; }
    const Rules* operator()(const graph::AsStrided&) const { return &restride_rules; }
    const Rules* operator()(const graph::Gather&) const { return &gather_rules; }
    const Rules* operator()(const graph::Scatter&) const { return &scatter_rules; }
    const Rules* operator()(const graph::UpdateSlice&) const { return &overwrite_rules; }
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
    const Rules* operator()(const graph::ScanLoop&) const { return &fold_rules; }
    const Rules* operator()(const graph::Custom&) const { return &custom_rules; }
    const Rules* operator()(const graph::Launch&) const { return &launch_rules; }

    const Rules* operator()(const graph::Input&) const { return nullptr; }
    const Rules* operator()(const graph::Parameter&) const { return nullptr; }
    const Rules* operator()(const graph::Constant&) const { return nullptr; }
    const Rules* operator()(const graph::Iota&) const { return nullptr; }
    const Rules* operator()(const graph::Empty&) const { return nullptr; }
    const Rules* operator()(const graph::Copy&) const { return nullptr; }
    const Rules* operator()(const graph::Control&) const { return nullptr; }
};

}  // namespace

const Rules* rules_of(const graph::Primitive& primitive) {
    return std::visit(RuleTable(), primitive);
}

Tensors push_through(const Step& step, const FlatFunction& composite, const Tensors& tangents) {
    const Closure closure = trace_functions(step.call, step.operands, {composite});
    return push_forward(closure.body(), joined(step.operands, closure.captured), tangents).tangents;
}

Tensors pull_through(const Step& step, const FlatFunction& composite, const Tensors& cotangents) {
    const Closure closure = trace_functions(step.call, step.operands, {composite});
    const Tape tape(closure.graphs[0], joined(step.operands, closure.captured), step.is_marked);
    return head(tape.pull_back(cotangents), step.operands.size());
}

Tensors push_first(Step& step, const Tensors& tangents) {
    return step.on(joined(head(tangents, 1), tail(step.operands, 1)));
}

Tensors batches_of(const Step& step) {
    return as_batches(step.call, step.operands, step.is_marked, step.batch_size());
}

Tensors batch_alike(Step& step) { return step.batched(step.primitive, batches_of(step)); }

}  // namespace fusile::transforms
