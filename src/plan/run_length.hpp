// How long a plan runs, as far as its sizes tell.
#pragma once

#include "plan/lowering.hpp"

namespace fusile::runtime {

/// Every pass of a loop counts, and both arms of a branch. All are infinite if the device decides
/// when a loop ends.
struct RunLength {
    double commands = 0;
    double repeated_commands = 0;  // in the passes after a loop's first
    double work = 0;               // roughly, in additions
    /// Whether the host has to see the data, or other ranks.
    bool needs_host = false;

    /// A recording holds every pass of a loop.
    static constexpr double max_recorded_commands = 4096;
    bool is_recordable() const {
        return !needs_host && commands > 1 && commands <= max_recorded_commands;
    }
};

RunLength measure_run(const LoweredPlan& plan, std::span<const std::int64_t> registers);

}  // namespace fusile::runtime
