#include "tensor/tracing.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "core/error.hpp"

namespace fusile {
namespace {

std::atomic<graph::TraceId> traces_begun = 0;
thread_local const TensorTrace* innermost_trace = nullptr;

}  // namespace

TensorTrace::TensorTrace(Purpose purpose)
    : id_(++traces_begun), purpose_(purpose), outer_(std::exchange(innermost_trace, this)) {}

TensorTrace::~TensorTrace() { innermost_trace = outer_; }

const TensorTrace* TensorTrace::innermost() { return innermost_trace; }

OutsideTraces::OutsideTraces() : suspended_(std::exchange(innermost_trace, nullptr)) {}

OutsideTraces::~OutsideTraces() { innermost_trace = suspended_; }

bool awaits_transform(std::span<const Tensor> operands) {
    if (innermost_trace != nullptr && innermost_trace->purpose() == TensorTrace::Purpose::planning)
        return false;
    return std::ranges::any_of(operands, [](const Tensor& x) { return x.node()->is_traced(); });
}

Tensor readable(const Tensor& x) {
    const graph::Node& node = *x.node();
    if (!node.is_traced()) return x;
    auto reading = std::make_shared<graph::Node>(
        graph::Reshape{}, std::vector<graph::Edge>{{x.node(), x.result()}},
        std::vector{node.types()[x.result()]}, node.device(), node.origin());
    reading->leave_traces();
    return {std::move(reading), 0};
}

void refuse_to_read(const graph::Node& node) {
    const graph::Origin& origin = node.origin();
    fail<ValueError>(
        "a value is read that {}{} is only tracing, or has finished tracing; return the tensor "
        "from "
        "the function (with has_aux under grad), and choose with fu::where, fu::cond or "
        "fu::while_loop",
        origin.op, origin.site.line != 0 ? " at " + to_string(origin.site) : "");
}

}  // namespace fusile
