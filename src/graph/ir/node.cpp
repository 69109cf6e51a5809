#include "graph/ir/node.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

namespace fusile::graph {

Node::Node(Primitive primitive, std::vector<Edge> operands, std::vector<TensorType> types,
           Device device, Origin origin, TraceId birth)
    : primitive_(std::move(primitive)),
      operands_(std::move(operands)),
      types_(std::move(types)),
      device_(device),
      origin_(origin),
      birth_(birth),
      size_(example_of(types_[0].size())) {
    thread_local std::uint64_t clock = 0;
    for (const Edge& operand : operands_) {
        depth_ = std::max(depth_, operand.node->depth() + 1);
        footprint_ = std::max(footprint_, operand.node->footprint());
        level_ = std::max(level_, operand.node->level());
        sequence_ = std::max(sequence_, operand.node->sequence());
        bytes_behind_ = std::min(
            bytes_behind_ + std::min(operand.node->bytes_behind(), max_elements), max_elements);
    }
    clock = sequence_ = std::max(clock, sequence_) + 1;
    const auto* constant = std::get_if<Constant>(&primitive_);
    if (is<Parameter>(primitive_) || (constant != nullptr && constant->argument)) level_ = birth;
    // Each run of a traced function must communicate again, so a collective belongs to its trace.
    if (birth != 0 && communicates(primitive_)) level_ = birth;
    // An exported graph keeps these even on its weights, and no plan can hold them.
    if (level_ == 0 && is<Detach, Custom, Cond, While, ScanLoop>(primitive_)) level_ = birth;
    const auto* iota = std::get_if<Iota>(&primitive_);
    const bool has_whole_piece =
        is_piecewise(primitive_) &&
        std::ranges::any_of(operands_, [](const Edge& x) { return !x.node->is_expansion(); });
    const bool is_whole = constant != nullptr ? !constant->is_broadcast
                          : iota != nullptr   ? example_of(iota->step) != 0
                                              : is_worth_storing(primitive_) || has_whole_piece;
    footprint_ = is_whole ? size_ : std::min(size_, footprint_);
    // Its own result counts too, since it may be stored while other nodes are still pending.
    bytes_behind_ = std::max(bytes_behind_, footprint_ * bytes_of(types_[0].dtype));
}

// Destroying a long chain recursively would overflow the stack, so the outermost destructor
// releases every operand.
Node::~Node() {
    delete fixed_shapes_.load(std::memory_order_relaxed);
    thread_local std::vector<Edge>* orphans = nullptr;
    if (orphans != nullptr) {
        std::ranges::move(operands_, std::back_inserter(*orphans));
        return;
    }
    orphans = &operands_;
    while (!operands_.empty()) {
        const Edge last = std::move(operands_.back());
        operands_.pop_back();
    }
    orphans = nullptr;
}

const Shape& Node::fixed_shape(int result, CallSite site) const {
    const std::vector<Shape>* shapes = fixed_shapes_;
    if (shapes == nullptr) {
        auto made = std::make_unique<std::vector<Shape>>(types_.size());
        for (std::size_t i = 0; i < types_.size(); ++i)
            std::ranges::transform(types_[i].shape, std::back_inserter((*made)[i]), example_of);
        if (fixed_shapes_.compare_exchange_strong(shapes, made.get())) shapes = made.release();
    }
    for (const Dim& extent : types_[result].shape) extent.value(site);
    return (*shapes)[result];
}

std::vector<Edge> Node::store(std::shared_ptr<const Stored> results) {
    stored_ = std::move(results);
    evaluated_ = true;
    may_be_state_ = false;
    return std::exchange(operands_, {});
}

}  // namespace fusile::graph
