#include "api/call.hpp"

#include <algorithm>
#include <utility>

#include "api/evaluate.hpp"
#include "api/pending.hpp"
#include "api/tracing.hpp"
#include "api/weak.hpp"
#include "base/types/error.hpp"

namespace fusile {
namespace {

// A chain of pending ops that grows this long is evaluated, so that a loop which never reads a
// result uses bounded memory.
constexpr int max_pending_depth = 512;
// Roughly the host memory that one node of the graph takes.
constexpr std::int64_t bytes_per_node = 512;

// A view may wait longer, for the op that reads it. A broadcast waits until the chain's nodes take
// more memory than storing it would.
bool is_overdue(const graph::Node& node) {
    if (node.depth() < max_pending_depth * (graph::is_view(node.primitive()) ? 2 : 1)) return false;
    return !node.is_expansion() || node.bytes() <= node.depth() * bytes_per_node;
}

// While an update is being called, the caller still holds its base, so evaluating the update then
// would copy the base. Its operands are evaluated instead.
void run_overdue_operands(std::span<const Tensor> operands) {
    const auto is_deep = [](const Tensor& x) {
        return node_of(x)->depth() + 1 >= max_pending_depth;
    };
    if (TensorTrace::innermost() != nullptr || std::ranges::none_of(operands, is_deep)) return;
    std::vector<NodePtr> roots;
    for (const Tensor& x : operands) {
        const NodePtr& node = node_of(x);
        if (node->depth() > 1 && !node->is_traced() && !node->is_expansion()) roots.push_back(node);
    }
    start_evaluating(roots, Keep::everything);
}

// A braced list would copy the shape, and nearly every op comes through here.
std::vector<graph::TensorType> one_result(graph::TensorType type) {
    std::vector<graph::TensorType> types(1);
    types[0] = std::move(type);
    return types;
}

graph::TraceId enter_trace(const graph::Origin& origin) {
    TensorTrace* trace = TensorTrace::innermost();
    if (trace == nullptr) return 0;
    trace->count_node(origin);
    return trace->id();
}

}  // namespace

Call::Call(const char* op, CallSite site)
    : origin_(current_origin != nullptr ? *current_origin : graph::Origin{op, site, numerics()}),
      outer_(current_origin) {
    if (current_origin == nullptr) current_origin = &origin_;
    fusile::latest_site = origin_.site;
}

Call::Call(const graph::Origin& origin)
    : origin_(origin), outer_(std::exchange(current_origin, &origin_)) {
    // A VJP may be called long after its function, and be the first op to add in an unspecified
    // order.
    origin_.numerics.deterministic |= numerics().deterministic;
    fusile::latest_site = origin_.site;
}

CallSite Call::latest_site() { return fusile::latest_site; }

Call::~Call() { current_origin = outer_; }

CallersCode::CallersCode() : outer_(std::exchange(current_origin, nullptr)) {}

CallersCode::~CallersCode() { current_origin = outer_; }

Tensor Call::stored(runtime::BufferPtr buffer, graph::TensorType type, Device device,
                    IndexChecks checks) const {
    // A stored tensor would become one of the graph's weights, whose sizes are fixed.
    if (!buffer && type.shape.is_symbolic() && is_exporting()) {
        const graph::Constant zero{{type.dtype}};
        return tensor_of(std::make_shared<graph::Node>(zero, std::vector<graph::Edge>(),
                                                       one_result(std::move(type)), device, origin_,
                                                       enter_trace(origin_)));
    }
    auto node = std::make_shared<graph::Node>(graph::Input{}, std::vector<graph::Edge>(),
                                              one_result(std::move(type)), device, origin_);
    auto results = std::make_shared<graph::Stored>();
    results->buffers.push_back(std::move(buffer));
    results->checks = std::move(checks);
    node->store(std::move(results));
    return tensor_of(std::move(node));
}

Tensor Call::leaf(graph::Primitive primitive, graph::TensorType type, Device device) const {
    if (is_zero(checked_size(op(), type.shape))) return stored(nullptr, std::move(type), device);
    return tensor_of(std::make_shared<graph::Node>(std::move(primitive), std::vector<graph::Edge>(),
                                                   one_result(std::move(type)), device, origin_,
                                                   enter_trace(origin_)));
}

Tensor Call::filled(Number value, const Dims& shape, Device device) const {
    return leaf(graph::Constant{value, false}, {value.dtype, shape}, device);
}

Tensor Call::constant(Number value, const Dims& shape, Device device) const {
    return leaf(graph::Constant{value}, {value.dtype, shape}, device);
}

Tensor Call::constant_like(Scalar value, const Tensor& model) const {
    return constant(Number::from(value, model.dtype()), model.dims(), model.device());
}

Tensor Call::size(const Dim& value, DType dtype, const Dims& shape, Device device) const {
    const DType counted = dtype == bool_ ? int64 : widened(real_like(dtype));
    return cast(iota(counted, shape, device, {value, 0}), dtype);
}

Tensor Call::iota(DType dtype, const Dims& shape, Device device, graph::Iota values) const {
    return leaf(std::move(values), {dtype, shape}, device);
}

Tensor Call::positions(const Tensor& x, int axis) const {
    Dims shape(x.ndim(), 1);
    shape[axis] = x.dim(axis);
    return iota(position_dtype(shape[axis]), shape, x.device());
}

Tensor Call::empty(graph::TensorType type, Device device) const {
    return leaf(graph::Empty{}, std::move(type), device);
}

Tensor Call::as_strided(const Tensor& x, const graph::Layout& layout) const {
    return add(graph::AsStrided{layout.strides, layout.offset}, {&x, 1},
               {{x.dtype(), layout.shape}});
}

Tensor Call::cast(const Tensor& x, DType dtype) const {
    if (const graph::Weak* number = as_weak(x)) return in_dtype(*this, *number, dtype, x.device());
    if (x.dtype() == dtype) return x;
    return add(graph::Elementwise{ir::Op::cast}, {&x, 1}, {{dtype, x.dims()}});
}

Tensor Call::reshape(const Tensor& x, const Dims& shape) const {
    return known_equal(x.dims(), shape) ? x : add(graph::Reshape{}, {&x, 1}, {{x.dtype(), shape}});
}

Tensor Call::expand(const Tensor& x, const Dims& shape) const {
    if (!shape.is_symbolic() && !x.dims().is_symbolic() && x.dims() == shape) return x;
    if (known_equal(checked_size(op(), shape), x.count())) return reshape(x, shape);
    return add(graph::Expand{}, {&x, 1}, {{x.dtype(), shape}});
}

Tensor Call::detach(const Tensor& x) const {
    return awaits_transform({&x, 1}) ? add(graph::Detach{}, {&x, 1}, {{x.dtype(), x.dims()}}) : x;
}

Tensor Call::apply(ir::Op op, std::span<const Tensor> operands) const {
    const DType dtype = operands.back().dtype();
    return add(graph::Elementwise{op}, operands,
               one_result({ir::result_dtype(op, {&dtype, 1}), operands[0].dims()}));
}

std::shared_ptr<graph::Node> Call::add_node(graph::Primitive primitive,
                                            std::span<const Tensor> operands,
                                            std::vector<graph::TensorType> results,
                                            Device device) const {
    if (owns_its_buffers(primitive)) run_overdue_operands(operands);
    std::vector<graph::Edge> edges;
    edges.reserve(operands.size());
    for (const Tensor& operand : operands) edges.push_back({node_of(operand), result_of(operand)});
    auto node =
        std::make_shared<graph::Node>(std::move(primitive), std::move(edges), std::move(results),
                                      device, origin_, enter_trace(origin_));
    if (!communicates(node->primitive())) {
        if (node->birth() != 0 || node->is_traced()) return node;
        if (is_overdue(*node)) {
            start_evaluating({&node, 1}, Keep::everything);
        } else {
            watch_pending(node);
        }
    } else if (TensorTrace* trace = TensorTrace::innermost()) {
        trace->add_effect(node);
    } else {
        // If it were left pending, each rank would run it in the order of its own reads.
        start_evaluating({&node, 1}, Keep::reductions);
    }
    return node;
}

Tensor Call::add(graph::Primitive primitive, std::span<const Tensor> operands,
                 std::vector<graph::TensorType> results) const {
    const Device device = operands[0].device();
    for (const Tensor& operand : operands) require_same_device(operands[0], operand);
    if (is_zero(checked_size(op(), results[0].shape)))
        return stored(nullptr, std::move(results[0]), device);
    return tensor_of(add_node(std::move(primitive), operands, std::move(results), device));
}

std::vector<Tensor> Call::add_all(graph::Primitive primitive, std::span<const Tensor> operands,
                                  std::vector<graph::TensorType> results, Device device) const {
    const auto node = add_node(std::move(primitive), operands, std::move(results), device);
    std::vector<Tensor> tensors;
    for (int result = 0; result < std::ssize(node->types()); ++result)
        tensors.push_back(tensor_of(node, result));
    return tensors;
}

void Call::require_same_device(const Tensor& a, const Tensor& b) const {
    if (a.device() == b.device() || is_exporting()) return;
    throw DeviceError(with_callers_line(
        fmt::format("{}: one tensor is on {} and another on {}; move one with .to(device)", op(),
                    a.device().name(), b.device().name())));
}

}  // namespace fusile
