#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <string>

#include <fusile/lang/op.hpp>

#include "base/types/hash.hpp"

namespace fusile {

enum class Processor : std::uint8_t {
    cpu,  // a core runs one group at a time, and the group's invocations are its SIMD lanes
    gpu,  // many groups are in flight, and hide each other's latency
};

/// Each shared array takes a multiple of this many bytes, and starts at one.
inline constexpr std::int64_t shared_alignment = 64;

/// A CUDA kernel that needs more shared memory than this is given it at each launch.
inline constexpr std::int64_t static_shared_bytes = 48 << 10;

/// What a device does by itself. The legaliser supplies the rest, float64 apart. The defaults are
/// what C has on any machine.
struct Features {
    // Types
    bool narrow_integers = true;  // of 8 and 16 bits, and bool in memory
    bool int64 = true;
    bool float64 = true;
    bool float16_casts = false;
    bool bfloat16_casts = false;

    // Arithmetic
    /// NaN, infinities, signed zeros and subnormals are honoured, `fma` rounds once, and nothing is
    /// reassociated.
    bool ieee_arithmetic = true;
    bool remainders = true;  // exact for floats, and right for negative integers
    bool mul_hi = true;
    bool nan_min_max = false;  // float32 minimum and maximum that propagate NaN

    // Math functions
    bool float32_math = false;  // exp, log, sin and the like, within the promised accuracy
    /// It has them as calls into a library: slower than inlining, but right for rare arguments.
    bool float32_math_calls = false;
    bool float64_math = true;
    bool float64_math_at_extremes = true;  // right for the largest and the least numbers too
    bool rsqrt = false;
    /// By op: left to the language's function of that name, whatever its accuracy.
    std::array<bool, ir::op_count> own_functions = {};

    // Invocations together
    bool float_atomics = true;
    bool wide_atomics = true;  // on 64 bits
    bool subgroup_ops = true;
    bool subgroup_ops_on_any_type = true;  // and not just on 32-bit words
    bool tensor_cores = false;             // and the loads and copies that feed them
    bool prefetches = false;
    /// No group starts before an earlier one has, and all that have started go on. So a group can
    /// wait for an earlier one's result.
    bool groups_start_in_order = false;

    /// Every access is checked by the device, which names the source line of a fault.
    bool finds_faults = false;

    /// Every op as the op table defines it, so that kernels run as traced, with no pass.
    bool interprets_everything = false;
};

/// How far a kernel may depart from IEEE arithmetic, because the user has asked.
struct FloatMode {
    bool flushes_subnormals = false;
    bool is_fast = false;  // products may be fused into sums, and quotients and roots be loose
};

/// Where subgroup ops go through shared memory, each invocation takes this much of it.
inline constexpr std::int64_t exchange_bytes = 12;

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
    /// Of one invocation, over all its loops.
    std::int64_t max_iterations = std::numeric_limits<std::int64_t>::max();
    std::int64_t max_buffer_bytes = 0;
    std::int64_t shared_bytes = 0;  // for one group
    std::int64_t cache_bytes = 0;   // of the last level, or 0 if stores must not go round it
    /// A user's kernel may take more than a schedule would.
    int max_user_group_size = 1;
    std::int64_t max_user_shared_bytes = 0;
    Features features = {};
    /// Each kernel serves one set of sizes, so its arrays need no room for others.
    bool knows_sizes = false;

    bool limits_loops() const { return max_iterations < std::numeric_limits<std::int64_t>::max(); }
};

/// The target of a GPU behind a portable interface, whose groups are made to fit its shared memory.
Target fit_groups_to_shared_memory(Target target);

/// Of every field: the target's part in a cache key.
Digest digest_of(const Target& target);

/// For a kernel whose invocations work together.
inline int cooperating_group_size(const Target& target) {
    return target.processor == Processor::cpu ? target.subgroup_size
                                              : std::min(256, target.max_group_size);
}

}  // namespace fusile
