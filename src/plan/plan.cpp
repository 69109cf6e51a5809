#include "plan/plan.hpp"

#include <span>

#include "base/types/overloaded.hpp"

namespace fusile::runtime {

std::vector<int*> slots_of(Step& step) {
    std::vector<int*> slots;
    const auto add = [&](std::span<int> some) {
        for (int& slot : some) slots.push_back(&slot);
    };
    std::visit(Overloaded{[&](LaunchStep& launch) { add(launch.slots); },
                          [&](LibraryStep& call) { add(call.slots); },
                          [&](FactorStep& factor) { add(factor.slots); },
                          [&](CollectiveStep& collective) { add(collective.slots); },
                          [&](ClearStep& clear) { slots.push_back(&clear.slot); },
                          [&](BranchStep& branch) { slots.push_back(&branch.condition); },
                          [&](LoopStep& loop) {
                              if (loop.condition >= 0) slots.push_back(&loop.condition);
                              for (auto& pair : loop.carried) add(pair);
                          }},
               step);
    return slots;
}

Plan with_sizes(Plan plan, sizes::Substitution& sizes) {
    for (Dim& bytes : plan.slot_bytes) bytes = sizes(bytes);
    for (Step& step : plan.steps) {
        if (auto* launch = std::get_if<LaunchStep>(&step)) {
            launch->groups = sizes(launch->groups);
            launch->work = sizes(launch->work);
            for (Dim& argument : launch->arguments) argument = sizes(argument);
        }
        if (auto* library = std::get_if<LibraryStep>(&step))
            library->call = map_sizes(library->call, sizes);
        if (auto* loop = std::get_if<LoopStep>(&step)) loop->count = sizes(loop->count);
    }
    return plan;
}

}  // namespace fusile::runtime
