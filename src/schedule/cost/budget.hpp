// What fusion may spend, and what things cost. Costs are in additions, as in the op table.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/sizes/estimate.hpp"
#include "base/types/target.hpp"

namespace fusile::schedule {

/// In the time that it takes to move a byte, a CPU core or a GPU does about this many additions.
inline constexpr double cost_per_byte = 4;

/// A kernel that writes many times what it reads is storing a broadcast's repeats. They cost room
/// as well as time, and are worth much recomputation to avoid.
inline constexpr double usual_growth = 16;
inline constexpr double cost_per_excess_byte = 8 * cost_per_byte;

/// A load that hits a cache.
inline constexpr double load_cost = 2;

/// Saving a launch is worth this much recomputation: less than its time, so that small tensors fuse
/// much as large ones do and share their kernels.
inline constexpr double launch_cost = 1 << 14;

/// What one compute unit does in the time that it takes to start a kernel on them all.
inline constexpr double unit_work_in_a_launch = 1 << 19;

/// Work that is free on a GPU, which is mostly idle during a small kernel.
inline double idle_capacity(const Target& target) {
    return target.processor == Processor::gpu ? target.compute_units * unit_work_in_a_launch : 0;
}

/// The buffers that a kernel reads and that the plan has computed. They are all alive at once, so a
/// kernel that adds up the results of an unrolled loop has to be cut.
class Temporaries {
public:
    void add(const Dim& bytes) {
        total_ += bytes;
        largest_ = Estimate::max(largest_, bytes);
    }
    const Estimate& bytes() const { return total_; }
    bool are_too_many() const { return total_ > always_allowed && total_ > max_count * largest_; }

private:
    // A cut adds a launch and one pass over memory, which are small beside this much.
    static constexpr double always_allowed = 128 << 20;
    static constexpr double max_count = 8;

    Estimate total_;
    Estimate largest_;
};

/// Each level of division that no view cancels multiplies the size of an index.
inline constexpr int max_index_depth = 2;

/// Compile time grows faster than a kernel does. Every term might also be a scalar argument, and
/// half of the arguments are kept for sizes.
inline int max_terms(const Target& target) { return std::min(224, target.max_arguments / 2); }

}  // namespace fusile::schedule
