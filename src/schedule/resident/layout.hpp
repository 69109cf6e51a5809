// Where a resident kernel runs each phase, and where it keeps each tensor.
#pragma once

#include <map>

#include "schedule/resident/resident.hpp"

namespace fusile::schedule::resident {

struct Phase {
    /// What the rest of a resident group does, if the kernel's groups are smaller.
    enum class Fit : std::uint8_t {
        exact,
        packed,  // it runs more of them
        masked,  // it goes through the barriers, and accesses no memory
    };

    const ir::Kernel& kernel;
    const runtime::LaunchStep& launch;
    Fit fit = Fit::exact;
    /// It has one group. Each resident group runs that, and keeps the results to itself.
    bool is_replicated = false;
};

/// The memory of one tensor. The two slots of a carried value share one.
struct Home {
    DType dtype = bool_;
    Dim length = 0;
    bool is_written = false;
    bool has_atomics = false;
    bool is_carried = false;
    /// The passes write its two halves in turn.
    bool is_double_buffered = false;
    /// The elements of one half, if it is in shared memory, and otherwise 0.
    std::int64_t shared_length = 0;

    bool is_shared() const { return shared_length > 0; }
    int halves() const { return is_double_buffered ? 2 : 1; }
    /// Whether a launch starts by copying it from its slot, and ends by copying it back.
    bool is_staged() const { return is_carried && (is_double_buffered || is_shared()); }
};

struct Layout {
    int group_size = 1;
    std::vector<Phase> phases;
    std::map<int, Home> homes;         // by slot
    std::map<int, int> current_slots;  // by the slot of a carried value's next one

    int owner_of(int slot) const {
        const auto found = current_slots.find(slot);
        return found != current_slots.end() ? found->second : slot;
    }
    const Home& home_of(int slot) const { return homes.at(owner_of(slot)); }
};

/// Nothing if the body has a step that cannot be a phase.
std::optional<Layout> lay_out(const PlannedLoop& loop, const Residency& residency,
                              const Target& target);

}  // namespace fusile::schedule::resident
