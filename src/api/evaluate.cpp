#include "api/evaluate.hpp"

#include <algorithm>

#include <fusile/eval.hpp>

#include "api/destinations.hpp"
#include "api/pending.hpp"
#include "api/tracing.hpp"
#include "base/os/interrupts.hpp"
#include "base/types/error.hpp"
#include "compile/device_context.hpp"
#include "schedule/plan_cache.hpp"

namespace fusile {
namespace {

// While it lives, this thread may overwrite the donated inputs, and other threads that need them
// wait. The claim fails if another thread has captured one of them in the meantime.
class Claim {
public:
    explicit Claim(const Capture& captured) : donors_(captured.donors) {
        const std::lock_guard lock(graph_mutex());
        has_succeeded_ = std::ranges::all_of(donors_, [&](const Capture::Donor& donor) {
            return is_unshared(captured.inputs[donor.input]);
        });
        if (has_succeeded_) set_claimed(true);
    }
    ~Claim() {
        if (has_succeeded_) set_claimed(false);
    }
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;

    bool has_succeeded() const { return has_succeeded_; }

private:
    void set_claimed(bool value) const {
        for (const Capture::Donor& donor : donors_) {
            donor.node->is_claimed() = value;
            donor.node->is_claimed().notify_all();
        }
    }

    // A half-done update cannot be started again, in this process or in a child.
    os::ForkGuard unforked_;
    InterruptScope uninterrupted_{nullptr};
    std::span<const Capture::Donor> donors_;
    bool has_succeeded_ = false;
};

Capture capture_now(std::span<const NodePtr> roots, Keep keep) {
    const std::lock_guard lock(graph_mutex());
    return capture(roots, keep);
}

Capture capture_when_unclaimed(std::span<const NodePtr> roots, Keep keep) {
    while (true) {
        Capture captured = capture_now(roots, keep);
        if (!captured.claimed) return captured;
        const NodePtr claimed = std::exchange(captured, {}).claimed;
        claimed->is_claimed().wait(true);
    }
}

// Other threads continue while this one compiles and runs. If two compute the same node, the first
// result is kept.
IndexChecks run_captured(Capture& captured, Destinations* destinations) {
    if (captured.results.empty()) return {};
    if (ForeignTarget::is_in_force() &&
        std::ranges::any_of(captured.program.operations, graph::is<graph::Launch>,
                            &graph::Operation::primitive))
        throw ValueError("a graph's kernel is written for its target, and cannot run in the build");
    const auto executable =
        schedule::executable_for(captured.program, captured.scalars,
                                 {captured.results[0].node->device(), options(),
                                  destinations != nullptr ? destinations->alignment()
                                                          : schedule::Alignment::of_allocations});
    std::erase_if(captured.donors,
                  [&](const Capture::Donor& x) { return !executable->overwrites(x.input); });

    std::vector<std::vector<graph::Edge>> released;  // destroyed after the locks are released
    std::optional<Claim> claim;
    if (!captured.donors.empty() && !executable->copy_for_interrupts(captured.inputs) &&
        !claim.emplace(captured).has_succeeded()) {
        claim.reset();
        executable->copy_overwritten(captured.inputs);
    }
    runtime::RunResult run = executable->run(
        captured.inputs, captured.scalars,
        destinations != nullptr ? destinations->claim_buffers(captured, executable->plan())
                                : std::map<int, runtime::BufferPtr>());
    if (captured.status) captured.status->watch(std::move(run.status));
    for (Capture::Result& result : captured.results) drop_passed(result.checks);

    const std::lock_guard lock(graph_mutex());
    IndexChecks of_written;
    auto output = run.outputs.begin();
    for (auto& [node, checks] : captured.results) {
        const auto first = std::exchange(output, output + std::ssize(node->types()));
        if (destinations != nullptr && destinations->has_written(*node)) {
            append_checks(of_written, checks);
            if (!destinations->has_replaced_input(*node)) continue;
        }
        if (node->is_evaluated()) continue;
        released.push_back(node->store(
            std::make_shared<graph::Stored>(graph::Stored{{first, output}, std::move(checks)})));
    }
    for (const NodePtr& node : captured.states) node->set_may_be_state(true);
    return of_written;
}

// Pending work that reads the base of an update would force the update to copy it. So that work is
// evaluated together with the update instead.
bool try_with_readers(std::span<const NodePtr> roots, Keep keep,
                      std::span<const graph::Node* const> bases) {
    std::vector<NodePtr> all = pending_readers(roots, bases);
    if (all.empty()) return false;
    all.insert(all.end(), roots.begin(), roots.end());
    return succeeds([&] {
        Capture captured = capture_when_unclaimed(all, keep);
        run_captured(captured, nullptr);
    });
}

void require_unpoisoned(std::span<const NodePtr> nodes) {
    for (const NodePtr& node : nodes) {
        for (const runtime::BufferPtr& buffer : node->stored()->buffers) {
            if (buffer) buffer->require_unpoisoned();
        }
    }
}

}  // namespace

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

IndexChecks start_evaluating(std::span<const NodePtr> roots, Keep keep,
                             Destinations* destinations) {
    if (std::ranges::all_of(roots, &graph::Node::is_evaluated)) {
        require_unpoisoned(roots);
        return {};
    }
    Capture captured = capture_when_unclaimed(roots, keep);
    if (!captured.shared_bases.empty() && !captured.program.communicates &&
        destinations == nullptr) {
        const auto bases = std::exchange(captured, {}).shared_bases;
        if (try_with_readers(roots, keep, bases)) return {};
        captured = capture_when_unclaimed(roots, keep);
    }
    try {
        return run_captured(captured, destinations);
    } catch (const MemoryError&) {
        if (!captured.keeps_any || destinations != nullptr) throw;
    }
    captured = {};
    return start_evaluating(roots, Keep::nothing);
}

bool try_evaluating(std::span<const NodePtr> roots) {
    bool is_claimed = false;
    return succeeds([&] {
               Capture captured = capture_now(roots, Keep::reductions);
               is_claimed = captured.claimed != nullptr;
               if (!is_claimed) run_captured(captured, nullptr);
           }) &&
           !is_claimed;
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

void empty_cache(Device device) { context_of(device).allocator().empty_cache(); }

Event::Event(Device device) : marker_(context_of(device).driver().mark()) {}

bool Event::is_done() const { return !marker_ || marker_->is_reached(); }

void Event::wait() const {
    if (marker_) marker_->wait();
}

void* Event::native_handle() const { return marker_ ? marker_->native_handle() : nullptr; }

}  // namespace fusile
