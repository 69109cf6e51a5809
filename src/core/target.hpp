#pragma once

#include <cstdint>
#include <string>

#include "core/hash.hpp"

namespace fusile {

enum class Processor : std::uint8_t {
    cpu,  // a core runs one group at a time, and the group's invocations are its SIMD lanes
    gpu,  // many groups are in flight, and hide each other's latency
};

/// Each shared array takes a multiple of this many bytes, and starts at one.
inline constexpr std::int64_t shared_alignment = 64;

/// What a device does by itself. The legaliser supplies the rest.
struct Features {
    bool float32_math = false;  // exp, log, sin and the like, within the promised accuracy
    /// It has them as calls into a library: slower than inlining, but right for rare arguments.
    bool float32_math_calls = false;
    bool rsqrt = false;
    bool nan_min_max = false;  // float32 minimum and maximum that propagate NaN
    bool float16_casts = false;
    bool bfloat16_casts = false;
    /// Every op as the op table defines it, so that kernels run as traced, with no pass.
    bool interprets_everything = false;
};

/// All that scheduling and lowering know of a device. It is plain data, so that they can work for a
/// device that is not there.
struct Target {
    std::string architecture;  // in the back end's own terms
    Processor processor = Processor::gpu;
    int compute_units = 1;
    int subgroup_size = 1;
    int max_group_size = 1;
    int access_bytes = 0;  // the widest access of one invocation, where that is worth having
    int max_buffers = 0;   // bound to one kernel
    int max_arguments = 0;
    std::int64_t max_groups = 0;
    std::int64_t max_buffer_bytes = 0;
    std::int64_t shared_bytes = 0;  // for one group
    std::int64_t cache_bytes = 0;   // of the last level
    Features features = {};
};

/// Of every field: the target's part in a cache key.
Digest digest_of(const Target& target);

}  // namespace fusile
