#include "plan/dependences.hpp"

#include <algorithm>
#include <set>

namespace fusile::runtime {

std::vector<Lifetime> lifetimes_of(const Plan& plan) {
    std::vector<Lifetime> lifetimes(plan.slot_bytes.size());
    std::fill_n(lifetimes.begin(), plan.input_count(), Lifetime{0, 0});
    std::vector<Lifetime> loops;  // around this step, the outermost first
    int number = 0;
    for_each_step(plan.steps, [&](const Step& step) {
        while (!loops.empty() && loops.back().last < number) loops.pop_back();
        if (const auto* loop = std::get_if<LoopStep>(&step))
            loops.push_back({number, number + count_steps(loop->body)});
        for (const Access access : accesses_of(step)) {
            Lifetime& life = lifetimes[access.slot];
            life.first = std::min(life.first, number);
            const auto entered = std::ranges::find_if(
                loops, [&](Lifetime loop) { return life.first <= loop.first; });
            life.last = std::max(life.last, entered != loops.end() ? entered->last : number);
        }
        ++number;
    });
    for (const int slot : plan.outputs) lifetimes[slot].last = Lifetime::end_of_run;
    if (plan.status_slot) lifetimes[*plan.status_slot] = {0, Lifetime::end_of_run};
    return lifetimes;
}

std::vector<std::vector<int>> dependences_of(const Plan& plan) {
    struct Users {
        std::optional<int> writer;
        std::vector<int> readers;  // since then
    };
    std::vector<Users> users(plan.slot_bytes.size());
    std::vector<std::vector<int>> dependences;
    for_each_step(plan.steps, [&](const Step& step) {
        const int number = static_cast<int>(dependences.size());
        std::set<int> earlier;
        for (const auto [slot, writes] : accesses_of(step)) {
            if (slot == plan.status_slot) continue;
            auto& [writer, readers] = users[slot];
            if (writer) earlier.insert(*writer);
            if (writes) {
                earlier.insert(readers.begin(), readers.end());
                users[slot] = {number, {}};
            } else {
                readers.push_back(number);
            }
        }
        earlier.erase(number);
        dependences.emplace_back(earlier.begin(), earlier.end());
    });
    return dependences;
}

}  // namespace fusile::runtime
