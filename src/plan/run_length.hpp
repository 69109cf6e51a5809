// How long a plan runs, as far as its sizes tell.
#pragma once

#include "plan/lowering.hpp"

namespace fusile::runtime {

/// Both arms of a branch count. So does every pass of a counted loop, and one pass of any other.
struct RunLength {
    double commands = 0;
    double repeated_commands = 0;  // in the passes after a loop's first
    double work = 0;               // roughly, in additions; infinite if it is open-ended
    /// Whether a condition ends a loop, or a loop has many long passes.
    bool is_open_ended = false;
    /// Whether the host has to see the data.
    bool needs_host = false;
    /// Whether it has collectives, between which it is recorded in parts.
    bool communicates = false;
    /// Whether the device reads a condition.
    bool has_regions = false;

    static constexpr double max_recorded_commands = 4096;
    /// Whether a recording cannot hold every pass of the counted loops.
    bool needs_parts() const { return commands > max_recorded_commands; }
    bool is_recordable() const {
        return !needs_host && !(communicates && has_regions) && commands > 1 &&
               commands - (has_regions ? 0 : repeated_commands) <= max_recorded_commands;
    }
};

RunLength measure_run(const LoweredPlan& plan, std::span<const std::int64_t> registers);

}  // namespace fusile::runtime
