// The cost model of fusion. Costs are measured in additions, as in the table of ops.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/sizes/estimate.hpp"
#include "base/types/target.hpp"
#include "schedule/loops.hpp"

namespace fusile::schedule {

/// In the time that it takes to move a byte, a CPU core or a GPU does about this many additions.
inline constexpr double cost_per_byte = 4;

/// A kernel that writes more than this many times what it reads is storing a broadcast. The excess
/// bytes cost memory as well as time, so they are worth much recomputation to avoid.
inline constexpr double usual_growth = 16;
inline constexpr double cost_per_excess_byte = 8 * cost_per_byte;

/// Saving a launch is worth this much recomputation. That is less than a launch really takes, so
/// that small tensors fuse much as large ones do and share their kernels.
inline constexpr double launch_cost = 1 << 14;

/// The work that one compute unit does in the time that it takes to launch a kernel.
inline constexpr double unit_work_in_a_launch = 1 << 19;

/// The work that a kernel can add for free, because a GPU is mostly idle during a small kernel.
inline double idle_capacity(const Target& target) {
    return target.processor == Processor::gpu ? target.compute_units * unit_work_in_a_launch : 0;
}

/// Counts the intermediate buffers that a kernel reads. They are all alive at once, so a kernel
/// that adds up the results of a long unrolled loop has to be divided into several.
class Temporaries {
public:
    void add(const Dim& bytes) {
        total_ += bytes;
        largest_ = Estimate::max(largest_, bytes);
    }
    const Estimate& bytes() const { return total_; }
    bool are_too_many() const { return total_ > always_allowed && total_ > max_count * largest_; }

private:
    // Dividing a kernel adds a launch and a pass over memory, which are cheap beside this many
    // bytes.
    static constexpr double always_allowed = 128 << 20;
    static constexpr double max_count = 8;

    Estimate total_;
    Estimate largest_;
};

/// Limits the nesting of divisions in an index, since each level multiplies the expression's size.
inline constexpr int max_index_depth = 2;

/// Limits the size of a kernel, because compile time grows faster than it does. Every term might
/// also be a scalar argument, and half of the arguments are reserved for sizes.
inline int max_terms(const Target& target) { return std::min(224, target.max_arguments / 2); }

}  // namespace fusile::schedule
