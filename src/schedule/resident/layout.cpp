#include "schedule/resident/layout.hpp"

#include <algorithm>
#include <utility>

namespace fusile::schedule::resident {
namespace {

using ir::Kind;

// Within these, a phase's groups and both halves of a tensor can be counted in 32 bits.
constexpr std::int64_t max_phase_groups = 1 << 24;
constexpr std::int64_t max_doubled_bytes = 1 << 29;
constexpr std::int64_t min_shared_length = ir::max_access_bytes;

bool has_any(const ir::Kernel& kernel, const auto& is_wanted) {
    return std::ranges::any_of(kernel.instructions, is_wanted);
}

// The operands of tensor cores are tied to their arrays, and groups that wait for each other need
// a launch of their own.
bool can_be_phase(const ir::Kernel& kernel) {
    return !has_any(kernel, [](const ir::Instruction& x) {
        return is_copy(x.kind) || x.kind >= Kind::load_blocks || x.kind == Kind::grid_barrier ||
               (x.kind == Kind::load && x.detail != 0);
    });
}

// Masked invocations load zeros. That must not take them past a barrier, or into an endless loop.
bool can_be_masked(const ir::Kernel& kernel) {
    std::vector<bool> is_data(kernel.instructions.size());
    bool is_safe = !contains(kernel, Kind::repeat);
    for_each_instruction(kernel, kernel.body, [&](ir::Id id) {
        const ir::Instruction& x = kernel[id];
        is_data[id] = is_access(x.kind) || x.kind == Kind::read ||
                      std::ranges::any_of(x.operands, [&](ir::Id y) { return bool(is_data[y]); });
        if (!is_data[id]) return;
        const auto check = [&](ir::Id inner) { is_safe &= !is_collective(kernel[inner].kind); };
        for_each_instruction(kernel, x.body, check);
        for_each_instruction(kernel, x.otherwise, check);
    });
    return is_safe;
}

class LayoutFinder {
public:
    LayoutFinder(const PlannedLoop& loop, const Residency& residency, const Target& target)
        : loop_(loop), plan_(loop.body.plan), residency_(residency), target_(target) {}

    std::optional<Layout> run() && {
        if (!find_phases() || !fit_phases() || !find_homes()) return std::nullopt;
        // The rest is for subgroup ops, where they go through shared memory.
        std::int64_t room = target_.shared_bytes / 4 * 3;
        for (const Phase& phase : layout_.phases) room -= ir::shared_bytes(phase.kernel);
        if (room < 0) return std::nullopt;
        move_to_shared_memory(room);
        settle_replication();
        return std::move(layout_);
    }

private:
    bool find_phases() {
        for (const runtime::Step& step : plan_.steps) {
            const auto* launch = std::get_if<runtime::LaunchStep>(&step);
            if (launch == nullptr) return false;
            const ir::Kernel& kernel = loop_.body.kernels[launch->kernel];
            const FloatMode first = loop_.body.kernels[0].float_mode;
            if (!can_be_phase(kernel) || kernel.float_mode.is_fast != first.is_fast ||
                kernel.float_mode.flushes_subnormals != first.flushes_subnormals ||
                !assume_at_most(launch->groups, max_phase_groups))
                return false;
            const StepReport& report = loop_.body.reports[layout_.phases.size()];
            // Atomics may round differently in each group, and the groups must agree.
            const auto is_worth_replicating = [&] {
                return report.bytes_read <= residency_.max_replicated_bytes &&
                       !has_any(kernel, [](const ir::Instruction& x) { return is_atomic(x.kind); });
            };
            const bool is_replicated = (!residency_.spans_grid || is_worth_replicating()) &&
                                       known_equal(launch->groups, 1);
            layout_.phases.push_back({kernel, *launch, Phase::Fit::exact, is_replicated});
            layout_.group_size = std::max(layout_.group_size, kernel.group_size);
        }
        return !layout_.phases.empty();
    }

    bool fit_phases() {
        for (Phase& phase : layout_.phases) {
            const ir::Kernel& kernel = phase.kernel;
            if (kernel.group_size == layout_.group_size) continue;
            const bool cooperates =
                ir::shared_bytes(kernel) > 0 ||
                has_any(kernel, [](const ir::Instruction& x) { return is_collective(x.kind); });
            if (!cooperates && layout_.group_size % kernel.group_size == 0) {
                phase.fit = Phase::Fit::packed;
            } else if (kernel.group_size % target_.subgroup_size == 0 && can_be_masked(kernel)) {
                phase.fit = Phase::Fit::masked;
            } else {
                return false;
            }
        }
        return true;
    }

    // An array has one dtype, so a tensor that is read as two cannot have a home.
    Home* home_for(int slot, DType dtype) {
        const int owner = layout_.owner_of(slot);
        const Home fresh{.dtype = dtype,
                         .length = plan_.slot_bytes[owner] / bytes_of(dtype),
                         .is_carried = owner < std::ssize(plan_.outputs)};
        Home& home = layout_.homes.try_emplace(owner, fresh).first->second;
        return home.dtype == dtype ? &home : nullptr;
    }

    bool find_homes() {
        for (int current = 0; const int next : plan_.outputs) {
            if (next != current) layout_.current_slots[next] = current;
            ++current;
        }
        if (!loop_.count) home_for(0, bool_);
        for (const Phase& phase : layout_.phases) {
            auto slot = phase.launch.slots.begin();
            for (std::size_t number = 0; number < phase.kernel.arrays.size(); ++number) {
                const ir::Array& array = phase.kernel.arrays[number];
                if (!is_buffer(array.space)) continue;
                Home* home = home_for(*slot, array.dtype);
                if (home == nullptr) return false;
                home->is_written |= array.space == ir::Space::output;
                home->has_atomics |=
                    *slot == plan_.status_slot || use_of(phase.kernel, number).has_atomics;
                home->is_double_buffered |= layout_.current_slots.contains(*slot++);
            }
        }
        return std::ranges::all_of(layout_.homes, [&](const auto& entry) {
            return !entry.second.is_double_buffered ||
                   assume_at_most(plan_.slot_bytes[entry.first], max_doubled_bytes);
        });
    }

    // The smallest go first. Lengths are rounded to powers of two, so that sizes share kernels.
    void move_to_shared_memory(std::int64_t room) {
        std::multimap<std::int64_t, Home*> candidates;  // by length
        for (auto& [slot, home] : layout_.homes) {
            if (home.is_written && !home.has_atomics &&
                known_at_most(plan_.slot_bytes[slot], residency_.max_shared_tensor_bytes)) {
                const Dim length = Dim::max(home.length, min_shared_length);
                candidates.emplace(std::int64_t{1} << room_for(ceil_log2(length)), &home);
            }
        }
        for (const auto& [length, home] : candidates) {
            room -= ir::shared_bytes({home->dtype, ir::Space::shared, home->halves() * length});
            if (room < 0) break;
            home->shared_length = length;
        }
    }

    // A replicated phase may write only shared memory, and only such phases may write it.
    void settle_replication() {
        for (bool has_changed = residency_.spans_grid; std::exchange(has_changed, false);) {
            for (Phase& phase : layout_.phases) {
                for (std::size_t i = 0; i < phase.launch.slots.size(); ++i) {
                    Home& home = layout_.homes.at(layout_.owner_of(phase.launch.slots[i]));
                    if (!phase.launch.writes[i] || home.is_shared() == phase.is_replicated)
                        continue;
                    home.shared_length = 0;
                    phase.is_replicated = false;
                    has_changed = true;
                }
            }
        }
    }

    const PlannedLoop& loop_;
    const runtime::Plan& plan_;
    const Residency& residency_;
    const Target& target_;
    Layout layout_;
};

}  // namespace

std::optional<Layout> lay_out(const PlannedLoop& loop, const Residency& residency,
                              const Target& target) {
    return LayoutFinder(loop, residency, target).run();
}

}  // namespace fusile::schedule::resident
