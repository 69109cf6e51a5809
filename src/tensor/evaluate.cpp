#include "tensor/evaluate.hpp"

#include <algorithm>

#include <fusile/eval.hpp>

#include "compile/device_context.hpp"
#include "schedule/plan_cache.hpp"

namespace fusile {

std::vector<std::vector<NodePtr>> nodes_by_device(const std::vector<Tensor>& tensors) {
    std::vector<std::vector<NodePtr>> lists;
    for (const Tensor& tensor : tensors) {
        const auto list = std::ranges::find(lists, tensor.device(),
                                            [](const auto& nodes) { return nodes[0]->device(); });
        (list != lists.end() ? *list : lists.emplace_back()).push_back(tensor.node());
    }
    return lists;
}

// Other threads go on while this one compiles and runs. If two compute the same node, the first
// result stands.
void start_evaluating(std::span<const NodePtr> roots, Keep keep) {
    std::vector<std::vector<graph::Edge>> released;  // destroyed after the lock is
    std::unique_lock lock(graph_mutex());
    Capture captured = capture(roots, keep);
    if (captured.results.empty()) return;
    if (!captured.consumes_input) lock.unlock();

    runtime::RunResult run =
        schedule::executable_for(captured.program, roots[0]->device(), options())
            ->run(captured.inputs, captured.scalars);
    if (captured.status) captured.status->watch(std::move(run.status));
    for (Capture::Result& result : captured.results) drop_passed(result.checks);

    if (!lock.owns_lock()) lock.lock();
    auto output = run.outputs.begin();
    for (auto& [node, checks] : captured.results) {
        const auto first = std::exchange(output, output + std::ssize(node->types()));
        if (node->is_evaluated()) continue;
        released.push_back(node->store(
            std::make_shared<graph::Stored>(graph::Stored{{first, output}, std::move(checks)})));
    }
}

void async_eval(const std::vector<Tensor>& tensors) {
    for (const auto& nodes : nodes_by_device(tensors)) start_evaluating(nodes, Keep::reductions);
}

void eval(const std::vector<Tensor>& tensors) {
    const auto lists = nodes_by_device(tensors);
    for (const auto& nodes : lists) start_evaluating(nodes, Keep::reductions);
    for (const auto& nodes : lists) synchronize(nodes[0]->device());
    for (const Tensor& tensor : tensors) require_passed(tensor.node()->stored()->checks);
}

void synchronize(Device device) { device.context().driver().synchronize(); }

}  // namespace fusile
