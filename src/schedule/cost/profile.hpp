// The figures by which the cost model knows a device. Times are in nanoseconds, and bandwidths in
// bytes a nanosecond. A unit is a CPU's core or a GPU's multiprocessor.
#pragma once

#include "base/types/target.hpp"

namespace fusile::schedule {

struct TargetProfile {
    /// To start a kernel after the one before it.
    double launch;
    /// For a unit to do one 32-bit addition, while all its lanes are busy.
    double addition;
    /// For one thread to do an addition, while it has the unit to itself.
    double lone_addition;
    /// For a group to pass a step's results to its next step, through shared memory.
    double stage;
    /// The least work that is given a unit of its own.
    double grain;
    /// The share of the shorter of arithmetic and memory traffic that the longer does not hide.
    double exposed_share;

    /// A unit's share of the bandwidth of memory, and the most that it gets while others are idle.
    double shared_bandwidth;
    double lone_bandwidth;
    /// A thread waits this long for the loads of each step of its loop.
    double latency;
    /// A unit finds data in its own caches if it has touched no more than this since.
    double cache_bytes;

    /// For each lane of an access whose lanes are far apart.
    double scattered_lane;
    /// For each such lane that misses the caches or the TLB, as all do in a buffer of
    /// `reach_bytes`.
    double miss;
    double reach_bytes;

    /// The time of one byte from memory, in additions.
    constexpr double additions_per_byte() const { return 1 / (shared_bandwidth * addition); }
};

/// Between an AVX2 EPYC and a Xeon with AVX-512.
inline constexpr TargetProfile cpu_profile = {
    .launch = 300,     // a call and a buffer for the result
    .addition = 0.02,  // two vectors of eight in a cycle
    .lone_addition = 0.16,
    .stage = 8,
    .grain = 3000,         // less is done before another thread has woken
    .exposed_share = 0.3,  // the prefetchers run only a little ahead
    .shared_bandwidth = 12.5,
    .lone_bandwidth = 12.5,  // a core's own queue of misses is the limit
    .latency = 0,            // a core starts its next steps while it waits
    .cache_bytes = 1 << 20,  // the second level
    .scattered_lane = 0.8,   // a scalar load and an insertion
    .miss = 2,               // going down the columns of a matrix of 64 MB takes 2.8 an element
    .reach_bytes = 16 << 20,
};

/// An H100. Other GPUs differ mostly in their number of units.
inline constexpr TargetProfile gpu_profile = {
    .launch = 2500,        // 2,000 within a CUDA graph, and more outside one
    .addition = 0.01,      // half of the peak, since indices take instructions too
    .lone_addition = 1.2,  // a warp issues every other cycle
    .stage = 60,           // a store, a barrier and a load
    .grain = 1,            // the hardware hands out groups
    .exposed_share = 0.1,
    .shared_bandwidth = 25,
    .lone_bandwidth = 60,  // a multiprocessor's port to the second-level cache
    .latency = 500,        // between that of the cache and that of memory
    .cache_bytes = 256 << 10,
    .scattered_lane = 0.5,  // the first-level cache looks up about one line in a cycle
    .miss = 0.5,            // a sector of 32 bytes comes through the port
    .reach_bytes = 1 << 20,
};

inline const TargetProfile& profile_of(const Target& target) {
    return target.processor == Processor::cpu ? cpu_profile : gpu_profile;
}

}  // namespace fusile::schedule
