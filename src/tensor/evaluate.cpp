#include "tensor/evaluate.hpp"

#include <algorithm>

#include <fusile/eval.hpp>
#include <fusile/interrupts.hpp>

#include "compile/device_context.hpp"
#include "schedule/plan_cache.hpp"
#include "tensor/destinations.hpp"
#include "tensor/tracing.hpp"

namespace fusile {

std::vector<std::vector<NodePtr>> nodes_by_device(const std::vector<Tensor>& tensors) {
    std::vector<std::vector<NodePtr>> lists;
    for (const Tensor& tensor : tensors) {
        if (node_of(tensor)->is_traced()) continue;
        const auto list = std::ranges::find(lists, tensor.device(),
                                            [](const auto& nodes) { return nodes[0]->device(); });
        (list != lists.end() ? *list : lists.emplace_back()).push_back(node_of(tensor));
    }
    return lists;
}

// Other threads go on while this one compiles and runs. If two compute the same node, the first
// result stands.
IndexChecks start_evaluating(std::span<const NodePtr> roots, Keep keep,
                             Destinations* destinations) {
    std::vector<std::vector<graph::Edge>> released;  // destroyed after the lock is
    std::unique_lock lock(graph_mutex());
    Capture captured = capture(roots, keep);
    if (captured.results.empty()) return {};
    if (ForeignTarget::is_in_force() &&
        std::ranges::any_of(captured.program.operations, graph::is<graph::Launch>,
                            &graph::Operation::primitive))
        throw ValueError("a graph's kernel is written for its target, and cannot run in the build");
    if (!captured.consumes_input) lock.unlock();
    std::optional<InterruptScope> uninterrupted;  // a half-done update cannot be started again
    if (captured.consumes_input) uninterrupted.emplace(nullptr);

    const auto executable = schedule::executable_for(
        captured.program, roots[0]->device(), options(),
        destinations != nullptr ? destinations->alignment() : schedule::Alignment::of_allocations);
    runtime::RunResult run = executable->run(
        captured.inputs, captured.scalars,
        destinations != nullptr ? destinations->claim_slots(captured, executable->plan())
                                : std::map<int, runtime::BufferPtr>());
    if (captured.status) captured.status->watch(std::move(run.status));
    for (Capture::Result& result : captured.results) drop_passed(result.checks);

    if (!lock.owns_lock()) lock.lock();
    IndexChecks unclaimed;
    auto output = run.outputs.begin();
    for (auto& [node, checks] : captured.results) {
        const auto first = std::exchange(output, output + std::ssize(node->types()));
        if (destinations != nullptr && destinations->has_written(*node)) {
            append_checks(unclaimed, checks);
        } else if (!node->is_evaluated()) {
            released.push_back(node->store(std::make_shared<graph::Stored>(
                graph::Stored{{first, output}, std::move(checks)})));
        }
    }
    return unclaimed;
}

void async_eval(const std::vector<Tensor>& tensors) {
    for (const auto& nodes : nodes_by_device(tensors)) start_evaluating(nodes, Keep::reductions);
}

void eval(const std::vector<Tensor>& tensors) {
    const auto lists = nodes_by_device(tensors);
    for (const auto& nodes : lists) start_evaluating(nodes, Keep::reductions);
    for (const auto& nodes : lists) synchronize(nodes[0]->device());
    for (const auto& nodes : lists) {
        for (const NodePtr& node : nodes) require_passed(node->stored()->checks);
    }
}

void synchronize(Device device) { context_of(device).driver().synchronize(); }

Event::Event(Device device) : marker_(context_of(device).driver().mark()) {}

bool Event::is_done() const { return !marker_ || marker_->is_reached(); }

void Event::wait() const {
    if (marker_) marker_->wait();
}

void* Event::native_handle() const { return marker_ ? marker_->native_handle() : nullptr; }

}  // namespace fusile
