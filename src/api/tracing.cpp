#include "api/tracing.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include <fusile/interrupts.hpp>

#include "api/resumable_trace.hpp"
#include "base/types/error.hpp"
#include "compile/device_context.hpp"
#include "graph/ir/program.hpp"

namespace fusile {
namespace {

constexpr int nodes_per_poll = 256;

std::atomic<graph::TraceId> traces_begun = 0;
thread_local TensorTrace* innermost_trace = nullptr;
thread_local const Target* foreign_target = nullptr;

}  // namespace

TensorTrace::TensorTrace(Purpose purpose, bool has_float64)
    : id_(++traces_begun),
      purpose_(purpose),
      has_float64_(has_float64),
      outer_(std::exchange(innermost_trace, this)) {}

TensorTrace::~TensorTrace() { innermost_trace = outer_; }

TensorTrace* TensorTrace::innermost() { return innermost_trace; }

void TensorTrace::count_node(const graph::Origin& origin) {
    if (++node_count_ % nodes_per_poll == 0) InterruptScope::poll();
    if (node_count_ <= graph::max_operations) return;
    fail<ValueError>(
        "{} at {}: a traced function has more than {} ops; write its loop with fu::scan or "
        "fu::while_loop, which trace one step",
        origin.op, to_string(origin.site), graph::max_operations);
}

OutsideTraces::OutsideTraces() : suspended_(std::exchange(innermost_trace, nullptr)) {}

OutsideTraces::~OutsideTraces() { innermost_trace = suspended_; }

// In each of these, `outside` gives the thread its own traces back.
ResumableTrace::ResumableTrace(TensorTrace::Purpose purpose, bool has_float64) {
    const OutsideTraces outside;
    trace_.emplace(purpose, has_float64);
}

ResumableTrace::~ResumableTrace() {
    const OutsideTraces outside;
    trace_.reset();
}

void ResumableTrace::resume(detail::Callback<void()> work) {
    const OutsideTraces outside;
    innermost_trace = &*trace_;
    work();
}

ForeignTarget::ForeignTarget(const Target& target)
    : outer_(std::exchange(foreign_target, &target)) {}

ForeignTarget::~ForeignTarget() { foreign_target = outer_; }

bool ForeignTarget::is_in_force() { return foreign_target != nullptr; }

const Target& target_for(Device device) {
    return foreign_target != nullptr ? *foreign_target : context_of(device).target();
}

const TensorTrace* export_trace() {
    const TensorTrace* trace = innermost_trace;
    while (trace != nullptr && trace->purpose() != TensorTrace::Purpose::exporting)
        trace = trace->outer();
    return trace;
}

bool awaits_transform(std::span<const Tensor> operands) {
    if (innermost_trace != nullptr && innermost_trace->purpose() == TensorTrace::Purpose::planning)
        return false;
    return is_exporting() ||
           std::ranges::any_of(operands, [](const Tensor& x) { return node_of(x)->is_traced(); });
}

void refuse_to_read(const graph::Origin& origin) {
    fail<ValueError>(
        "a value is read that {}{} is only tracing, or has finished tracing; return the tensor "
        "from "
        "the function (with has_aux under grad), and choose with fu::where, fu::cond or "
        "fu::while_loop",
        origin.op, origin.site.line != 0 ? " at " + to_string(origin.site) : "");
}

}  // namespace fusile
