#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include <fusile/device.hpp>

#include "graph/ir/primitive.hpp"

namespace fusile::graph {

class Node;

/// A node's results on its device. Evaluation defines it; the graph only keeps it.
struct Stored;
/// The plain number that a node stands for. The ops define it.
struct Weak;

/// Numbers the traces in the order in which they began. 0 means no trace.
using TraceId = std::uint64_t;

/// One result of a node.
struct Edge {
    std::shared_ptr<Node> node;
    int result = 0;
};

/// A pending or evaluated op of the lazy graph. Only `store` changes it, and the evaluator's lock
/// keeps that apart from reads of `operands`.
class Node {
public:
    Node(Primitive primitive, std::vector<Edge> operands, std::vector<TensorType> types,
         Device device, Origin origin, TraceId birth = 0);
    ~Node();
    Node(const Node&) = delete;
    Node& operator=(const Node&) = delete;

    const Primitive& primitive() const { return primitive_; }
    const std::vector<Edge>& operands() const { return operands_; }
    const std::vector<TensorType>& types() const { return types_; }
    /// The shape of a result that is not symbolic. The reference lasts as long as the node.
    const Shape& fixed_shape(int result, CallSite site) const;
    Device device() const { return device_; }
    const Origin& origin() const { return origin_; }

    /// The innermost trace when the node was made.
    TraceId birth() const { return birth_; }
    /// The innermost trace whose parameters it depends on. Such a node is never evaluated.
    TraceId level() const { return level_; }
    bool is_traced() const { return level_ != 0; }

    bool is_evaluated() const { return evaluated_; }
    const std::shared_ptr<const Stored>& stored() const { return stored_; }
    /// Keeps the results, and returns the operands, which it no longer needs.
    std::vector<Edge> store(std::shared_ptr<const Stored> results);

    /// Returns null unless the node stands for a number. It is set before the node is shared.
    const Weak* weak() const { return weak_.get(); }
    void set_weak(std::shared_ptr<const Weak> number) { weak_ = std::move(number); }

    /// The longest chain of pending ops that ended here when the node was made.
    int depth() const { return is_evaluated() ? 0 : depth_; }
    /// A sequence number, larger than its operands' and than that of any earlier node of its
    /// thread.
    std::uint64_t sequence() const { return sequence_; }
    /// The bytes of the first result. This and the next two use the example values of symbolic
    /// sizes.
    std::int64_t bytes() const { return size_ * bytes_of(types_[0].dtype); }
    /// An upper bound on the memory that the node keeps alive. A node on two paths counts twice.
    std::int64_t bytes_behind() const { return is_evaluated() ? bytes() : bytes_behind_; }
    /// The elements of the largest tensor behind this one, apart from what broadcasting added.
    std::int64_t footprint() const { return is_evaluated() ? size_ : footprint_; }
    /// Whether it is a broadcast, larger than any tensor behind it, which is wasteful to store.
    bool is_expansion() const { return size_ > footprint(); }

    /// Counts the references that are only arguments of an op. They last to the end of the caller's
    /// statement, but do not mean that the caller will want the result again.
    std::atomic<int>& passing_references() { return passing_references_; }

    /// Whether an evaluation has found it held by the program without being asked for, as a loop's
    /// state is. The evaluator's lock guards this.
    bool may_be_state() const { return may_be_state_; }
    void set_may_be_state(bool value) { may_be_state_ = value; }

    /// Set while a thread overwrites one of its buffers, which no other may then read.
    std::atomic<bool>& is_claimed() { return is_claimed_; }

private:
    Primitive primitive_;
    std::vector<Edge> operands_;
    std::vector<TensorType> types_;
    Device device_;
    Origin origin_;
    TraceId birth_;
    TraceId level_ = 0;
    int depth_ = 1;
    std::uint64_t sequence_ = 0;
    std::int64_t size_;
    std::int64_t footprint_ = 1;
    std::int64_t bytes_behind_ = 0;
    mutable std::atomic<const std::vector<Shape>*> fixed_shapes_ = nullptr;  // made on demand
    std::shared_ptr<const Weak> weak_;
    std::shared_ptr<const Stored> stored_;
    std::atomic<bool> evaluated_ = false;
    std::atomic<bool> is_claimed_ = false;
    bool may_be_state_ = false;
    std::atomic<int> passing_references_ = 0;
};

}  // namespace fusile::graph
