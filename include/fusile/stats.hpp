#pragma once

#include <cstdint>

namespace fusile {

/// Counts for the whole process, over all devices.
struct Stats {
    std::int64_t plans = 0;         ///< graphs that were fused and scheduled
    std::int64_t compiles = 0;      ///< kernels that a compiler built
    std::int64_t disk_hits = 0;     ///< kernels that the disk cache supplied instead
    std::int64_t launches = 0;      ///< kernels and library calls that ran
    std::int64_t graphs = 0;        ///< replays whose launches were one CUDA graph
    std::int64_t allocations = 0;   ///< buffers taken from a device, not from the allocator's cache
    std::int64_t live_bytes = 0;    ///< in tensors, and in the scratch memory of `jit`
    std::int64_t peak_bytes = 0;    ///< the most that `live_bytes` has been
    std::int64_t cached_bytes = 0;  ///< in freed buffers that are kept for reuse
};

Stats stats();

/// Zeroes the counts, and starts `peak_bytes` again from `live_bytes`.
void reset_stats();

}  // namespace fusile
