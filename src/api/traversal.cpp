#include "api/traversal.hpp"

#include <algorithm>

#include "api/tracing.hpp"
#include "base/types/error.hpp"

namespace fusile {

Traversal::Traversal(std::span<const NodePtr> roots) {
    constexpr std::size_t usual_nodes = 16;
    order_.reserve(usual_nodes);
    operands_.reserve(2 * usual_nodes);
    path_.reserve(usual_nodes);
    for (const NodePtr& root : roots) {
        if (root->is_traced()) refuse_to_read(*root);
        if (!root->is_evaluated()) walk_from(root);
    }
}

// A depth-first search with an explicit stack, so that a deep graph cannot overflow the call stack.
void Traversal::walk_from(const NodePtr& root) {
    const auto reach = [&](const NodePtr& node) -> Visit& {
        const auto [entry, is_new] =
            visits_.try_emplace(node.get(), Visit{&node, operands_.size()});
        if (!is_new) return entry->second;
        if (std::ssize(visits_) > graph::max_operations)
            fail<ValueError>("more than {} ops are pending; evaluate some of the tensors first",
                             graph::max_operations);
        operands_.resize(operands_.size() + node->operands().size());
        path_.emplace_back(&entry->second, 0);
        return entry->second;
    };
    reach(root).is_root = true;
    while (!path_.empty()) {
        Visit* visit = path_.back().first;
        const std::vector<graph::Edge>& operands = visit->node().operands();
        if (const std::size_t next = path_.back().second++; next < operands.size()) {
            Visit& operand = reach(operands[next].node);
            ++operand.uses;
            operands_[visit->first_operand + next] = &operand;
        } else {
            order_.push_back(visit);
            path_.pop_back();
        }
    }
}

void Traversal::sort_by_age() {
    std::ranges::stable_sort(order_, {},
                             [](const Visit* visit) { return visit->node().sequence(); });
}

}  // namespace fusile
