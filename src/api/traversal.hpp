// The pending graph behind some nodes, as one evaluation sees it.
#pragma once

#include <array>
#include <memory_resource>
#include <span>
#include <unordered_map>
#include <vector>

#include "api/handle.hpp"
#include "api/index_check.hpp"
#include "graph/ir/program.hpp"

namespace fusile {

/// What an evaluation knows of a node.
struct Visit {
    const NodePtr* pointer = nullptr;  // not a copy, which would count as a holder
    std::size_t first_operand = 0;
    int uses = 0;  // by other nodes of the traversal
    bool is_root = false;

    // Set by `choose_results`.
    bool is_result = false;
    bool is_state = false;
    bool is_base = false;  // whether it is the base of an update that could be in place
    bool follows_base = false;
    bool is_needed_later = false;
    bool ends_reduction = false;
    // These describe the work that would be repeated if the node were left pending.
    int history = 0;  // how much of it is earlier states of a loop
    bool computes = false;

    // Set by `capture`.
    graph::ValueId first_result = 0;
    IndexChecks checks = {};

    graph::Node& node() const { return **pointer; }
    /// Whether anything outside the traversal refers to the node.
    bool is_shared() const { return pointer->use_count() > uses; }
    /// The same, but not counting the arguments of an op that is being called.
    bool is_held() const { return pointer->use_count() > uses + node().passing_references(); }
};

/// The caller must hold `graph_mutex` while this lives.
class Traversal {
public:
    explicit Traversal(std::span<const NodePtr> roots);

    /// The nodes in topological order. Evaluated nodes are the leaves.
    std::span<Visit* const> order() const { return order_; }
    std::span<Visit* const> operands_of(const Visit& visit) const {
        return std::span(operands_).subspan(visit.first_operand, visit.node().operands().size());
    }

    /// Puts the nodes in the order in which they were made.
    void sort_by_age();

private:
    void walk_from(const NodePtr& root);

    // A small graph is traversed with no allocation.
    std::array<std::byte, 4096> first_block_;
    std::pmr::monotonic_buffer_resource memory_{first_block_.data(), first_block_.size()};
    std::pmr::unordered_map<const graph::Node*, Visit> visits_{&memory_};
    std::pmr::vector<Visit*> order_{&memory_};
    std::pmr::vector<Visit*> operands_{&memory_};  // of all the visits, end to end
    std::pmr::vector<std::pair<Visit*, std::size_t>> path_{
        &memory_};  // with each one's next operand
};

}  // namespace fusile
