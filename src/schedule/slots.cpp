#include "schedule/slots.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/sizes/dim.hpp"

namespace fusile::schedule {
namespace {

// A smaller input that is given up waits for the next replay: its memory matters less than steady
// addresses do.
constexpr std::int64_t min_reused_input_bytes = 8 << 20;

// A small value that lives long would keep a large slot from the next large value.
bool suits(std::int64_t slot_bytes, std::int64_t value_bytes) {
    constexpr std::int64_t negligible_bytes = 64 << 10;
    constexpr std::int64_t max_ratio = 16;
    return slot_bytes <= negligible_bytes || slot_bytes / max_ratio <= value_bytes;
}

// For each slot, the last step that needs it. What a loop reads from outside, it needs to its end.
std::vector<std::size_t> find_last_uses(runtime::Plan& plan) {
    std::vector<std::size_t> first(plan.slot_bytes.size(), plan.steps.size());
    std::vector<std::size_t> last(plan.slot_bytes.size());
    std::fill_n(first.begin(), plan.input_count, 0);
    std::vector<std::pair<std::size_t, std::size_t>>
        loops;  // around this step, the outermost first
    for (std::size_t step = 0; step < plan.steps.size(); ++step) {
        while (!loops.empty() && loops.back().second < step) loops.pop_back();
        if (const auto* loop = std::get_if<runtime::LoopStep>(&plan.steps[step]))
            loops.emplace_back(step, step + loop->length);
        for (const int* slot : slots_of(plan.steps[step])) {
            first[*slot] = std::min(first[*slot], step);
            const auto entered = std::ranges::find_if(
                loops, [&](const auto& loop) { return first[*slot] <= loop.first; });
            last[*slot] = std::max(last[*slot], entered != loops.end() ? entered->second : step);
        }
    }
    return last;
}

// In their order, which in a loop is that of the same state.
void hand_over(runtime::Plan& plan, const std::vector<int>& inputs) {
    std::multimap<Digest, int> waiting;  // by size
    for (const int input : inputs) waiting.emplace(sizes::digest_of(plan.slot_bytes[input]), input);
    std::set<int> served;
    for (const int output : plan.outputs) {
        const auto [input, end] = waiting.equal_range(sizes::digest_of(plan.slot_bytes[output]));
        if (output >= plan.input_count && input != end && served.insert(output).second)
            plan.aliases.push_back({waiting.extract(input).mapped(), output});
    }
}

}  // namespace

void share_slots(runtime::Plan& plan, const std::vector<bool>& is_donated) {
    constexpr int unplaced = -1;
    const std::vector<Dim> bytes = plan.slot_bytes;
    const std::size_t for_ever = plan.steps.size();
    std::vector<std::size_t> last_use = find_last_uses(plan);
    for (const int slot : plan.outputs) last_use[slot] = for_ever;
    if (plan.status_slot) last_use[*plan.status_slot] = for_ever;

    std::vector<int> placed(bytes.size(), unplaced);
    std::vector<std::vector<int>> ending(for_ever + 1);  // by step
    std::vector<int> handed_over;
    for (int input = 0; input < plan.input_count; ++input) {
        placed[input] = input;
        if (!is_donated[input] || last_use[input] == for_ever) continue;
        (example_of(bytes[input]) < min_reused_input_bytes ? handed_over : ending[last_use[input]])
            .push_back(input);
    }
    plan.slot_bytes.resize(plan.input_count);

    std::multimap<std::int64_t, int> vacant;  // by size
    const auto place = [&](int slot) {
        // A result keeps its buffer, so it must not get one that is larger than itself.
        const auto fit = vacant.lower_bound(example_of(bytes[slot]));
        if (fit != vacant.end() &&
            (last_use[slot] == for_ever
                 ? always_equal(plan.slot_bytes[fit->second], bytes[slot])
                 : suits(fit->first, example_of(bytes[slot])) &&
                       always_at_most(bytes[slot], plan.slot_bytes[fit->second]))) {
            return vacant.extract(fit).mapped();
        }
        plan.slot_bytes.push_back(bytes[slot]);
        return static_cast<int>(plan.slot_bytes.size()) - 1;
    };
    for (std::size_t step = 0; step < plan.steps.size(); ++step) {
        for (int* slot : slots_of(plan.steps[step])) {
            if (placed[*slot] == unplaced) {
                placed[*slot] = place(*slot);
                ending[last_use[*slot]].push_back(placed[*slot]);
            }
            *slot = placed[*slot];
        }
        for (const int slot : ending[step]) vacant.emplace(example_of(plan.slot_bytes[slot]), slot);
    }
    for (int& slot : plan.outputs) slot = placed[slot];
    if (plan.status_slot) plan.status_slot = placed[*plan.status_slot];
    hand_over(plan, handed_over);
}

}  // namespace fusile::schedule
