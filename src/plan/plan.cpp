#include "plan/plan.hpp"

#include <type_traits>

namespace fusile::runtime {
namespace {

// These serve both constant and mutable steps.

template <class Steps, class Visit>
void visit_steps(Steps& region, const Visit& visit) {
    for (auto& step : region) {
        visit(step);
        if (auto* loop = std::get_if<LoopStep>(&step)) visit_steps(loop->body, visit);
        if (auto* branch = std::get_if<BranchStep>(&step)) {
            visit_steps(branch->if_true, visit);
            visit_steps(branch->if_false, visit);
        }
    }
}

// Calls `visit(slot, writes)`.
template <class Any, class Visit>
void visit_slots(Any& step, const Visit& visit) {
    using Kind = std::remove_const_t<Any>;
    if constexpr (std::is_same_v<Kind, LaunchStep>) {
        for (std::size_t i = 0; i < step.slots.size(); ++i) visit(step.slots[i], step.writes[i]);
    } else if constexpr (std::is_same_v<Kind, ClearStep>) {
        visit(step.slot, true);
    } else if constexpr (std::is_same_v<Kind, LibraryStep>) {
        for (auto& slot : step.inputs) visit(slot, false);
        for (auto& slot : step.outputs) visit(slot, true);
    } else if constexpr (std::is_same_v<Kind, FactorStep>) {
        visit(step.input, false);
        for (auto& slot : step.outputs) visit(slot, true);
    } else if constexpr (std::is_same_v<Kind, CollectiveStep>) {
        visit(step.sent, false);
        visit(step.received, true);
    } else if constexpr (std::is_same_v<Kind, LoopStep>) {
        if (step.condition) visit(*step.condition, false);
        for (auto& [current, next] : step.carried) {
            const bool moves = current != next;
            visit(current, moves);
            visit(next, moves);
        }
    } else {
        static_assert(std::is_same_v<Kind, BranchStep>);
        visit(step.condition, false);
    }
}

}  // namespace

void for_each_step(const Region& region, const std::function<void(const Step&)>& visit) {
    visit_steps(region, visit);
}

void for_each_step(Region& region, const std::function<void(Step&)>& visit) {
    visit_steps(region, visit);
}

int count_steps(const Region& region) {
    int count = 0;
    visit_steps(region, [&](const Step&) { ++count; });
    return count;
}

std::vector<Access> accesses_of(const Step& step) {
    std::vector<Access> accesses;
    const auto add = [&](int slot, bool writes) { accesses.push_back({slot, writes}); };
    std::visit([&](const auto& any) { visit_slots(any, add); }, step);
    return accesses;
}

void rename_slots(Step& step, std::span<const int> slots) {
    const auto rename = [&](int& slot, bool /*writes*/) { slot = slots[slot]; };
    std::visit([&](auto& any) { visit_slots(any, rename); }, step);
}

}  // namespace fusile::runtime
