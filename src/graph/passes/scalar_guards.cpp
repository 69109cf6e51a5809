#include "graph/passes/scalar_guards.hpp"

#include <algorithm>
#include <map>

namespace fusile::graph {

bool ScalarGuards::ask(std::vector<Formula> conditions) {
    std::map<int, std::uint64_t> examples;
    Dims read_sizes;
    for (const Formula& condition : conditions) {
        condition.for_each_leaf([&](const Formula::Node& leaf) {
            if (leaf.scalar) examples.emplace(*leaf.scalar, leaf.example.bits);
            if (leaf.size.is_symbolic()) read_sizes.push_back(leaf.size);
        });
    }
    if (!read_sizes.empty() && !sizes::Assumptions::are_exact()) return false;
    read_sizes.values();
    const bool answer = std::ranges::all_of(
        conditions, [](const Formula& condition) { return condition.node_->example.bits != 0; });
    if (!examples.empty())
        guards_.push_back({std::move(conditions), answer, {examples.begin(), examples.end()}});
    return answer;
}

bool ScalarGuards::hold(std::span<const std::uint64_t> scalars) const {
    const auto is_unchanged = [&](const auto& x) { return scalars[x.first] == x.second; };
    const auto is_true = [&](const Formula& x) { return x.evaluate(scalars).bits != 0; };
    return std::ranges::all_of(guards_, [&](const Guard& guard) {
        return std::ranges::all_of(guard.examples, is_unchanged) ||
               std::ranges::all_of(guard.conditions, is_true) == guard.answer;
    });
}

}  // namespace fusile::graph
