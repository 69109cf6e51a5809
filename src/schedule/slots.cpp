#include "schedule/slots.hpp"

#include <map>
#include <set>
#include <span>
#include <utility>

#include "core/overloaded.hpp"

namespace fusile::schedule {
namespace {

std::span<int> slots_of(runtime::Step& step) {
    return std::visit(
        Overloaded{[](runtime::LaunchStep& launch) { return std::span<int>(launch.slots); },
                   [](runtime::LibraryStep& call) { return std::span<int>(call.slots); },
                   [](runtime::ClearStep& clear) { return std::span<int>(&clear.slot, 1); }},
        step);
}

}  // namespace

void share_slots(runtime::Plan& plan) {
    constexpr int unplaced = -1;
    const std::vector<std::int64_t> bytes = plan.slot_bytes;
    const std::size_t for_ever = plan.steps.size();
    std::vector<std::size_t> last_use(bytes.size());
    for (std::size_t step = 0; step < plan.steps.size(); ++step) {
        for (const int slot : slots_of(plan.steps[step])) last_use[slot] = step;
    }
    for (const int slot : plan.outputs) last_use[slot] = for_ever;
    if (plan.status_slot) last_use[*plan.status_slot] = for_ever;

    std::vector<int> placed(bytes.size(), unplaced);
    for (int input = 0; input < plan.input_count; ++input) {
        placed[input] = input;
        last_use[input] = for_ever;
    }
    plan.slot_bytes.resize(plan.input_count);

    std::multimap<std::int64_t, int> vacant;  // by size
    const auto place = [&](int slot) {
        // A result keeps its buffer, so it must not get one that is larger than itself.
        const auto fit = vacant.lower_bound(bytes[slot]);
        if (fit != vacant.end() && (fit->first == bytes[slot] || last_use[slot] != for_ever)) {
            return vacant.extract(fit).mapped();
        }
        plan.slot_bytes.push_back(bytes[slot]);
        return static_cast<int>(plan.slot_bytes.size()) - 1;
    };
    for (std::size_t step = 0; step < plan.steps.size(); ++step) {
        std::set<int> ending;
        for (int& slot : slots_of(plan.steps[step])) {
            if (placed[slot] == unplaced) placed[slot] = place(slot);
            if (last_use[slot] == step) ending.insert(placed[slot]);
            slot = placed[slot];
        }
        for (const int slot : ending) vacant.emplace(plan.slot_bytes[slot], slot);
    }
    for (int& slot : plan.outputs) slot = placed[slot];
    if (plan.status_slot) plan.status_slot = placed[*plan.status_slot];
}

}  // namespace fusile::schedule
