#include "plan/dependences.hpp"

#include <algorithm>
#include <set>

#include "plan/overlap.hpp"

namespace fusile::runtime {
namespace {

class DependenceFinder {
public:
    explicit DependenceFinder(const Plan& plan) : plan_(plan), users_(plan.slot_bytes.size()) {}

    std::vector<std::vector<int>> dependences() && {
        visit(plan_.steps);
        return std::move(dependences_);
    }

private:
    struct Users {
        std::optional<int> writer;
        std::vector<int> readers;  // since then
    };

    void visit(const Region& region) {
        for (const Step& step : region) {
            add(step);
            if (const auto* branch = std::get_if<BranchStep>(&step)) {
                visit(branch->if_true);
                visit(branch->if_false);
            } else if (const auto* loop = std::get_if<LoopStep>(&step)) {
                visit(loop->body);
                for (const auto [current, next] : loop->carried)
                    users_[current].writer = users_[next].writer;
            }
        }
    }

    void add(const Step& step) {
        const int number = static_cast<int>(dependences_.size());
        std::set<int> earlier;
        for (const auto [slot, writes] : accesses_of(step)) {
            if (slot == plan_.status_slot) continue;
            auto& [writer, readers] = users_[slot];
            if (writer) earlier.insert(*writer);
            if (writes) {
                earlier.insert(readers.begin(), readers.end());
                users_[slot] = {number, {}};
            } else {
                readers.push_back(number);
            }
        }
        earlier.erase(number);
        dependences_.emplace_back(earlier.begin(), earlier.end());
    }

    const Plan& plan_;
    std::vector<Users> users_;  // by slot
    std::vector<std::vector<int>> dependences_;
};

}  // namespace

std::vector<Lifetime> lifetimes_of(const Plan& plan) {
    std::vector<Lifetime> lifetimes(plan.slot_bytes.size());
    std::fill_n(lifetimes.begin(), plan.input_count(), Lifetime{0, 0});
    std::vector<Lifetime> loops;  // around this step, the outermost first
    const std::map<int, int> ends = transfer_ends(plan);
    int number = 0;
    for_each_step(plan.steps, [&](const Step& step) {
        while (!loops.empty() && loops.back().last < number) loops.pop_back();
        if (const auto* loop = std::get_if<LoopStep>(&step))
            loops.push_back({number, number + count_steps(loop->body)});
        const int last = ends.contains(number) ? ends.at(number) : number;
        for (const Access access : accesses_of(step)) {
            Lifetime& life = lifetimes[access.slot];
            life.first = std::min(life.first, number);
            const auto entered = std::ranges::find_if(
                loops, [&](Lifetime loop) { return life.first <= loop.first; });
            life.last = std::max(life.last, entered != loops.end() ? entered->last : last);
        }
        ++number;
    });
    for (const int slot : plan.outputs) lifetimes[slot].last = Lifetime::end_of_run;
    if (plan.status_slot) lifetimes[*plan.status_slot] = {0, Lifetime::end_of_run};
    return lifetimes;
}

std::vector<std::vector<int>> dependences_of(const Plan& plan) {
    return DependenceFinder(plan).dependences();
}

}  // namespace fusile::runtime
