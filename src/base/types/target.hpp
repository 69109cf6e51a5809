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

/// What a device supports natively. The legaliser emulates the rest, except float64. The defaults
/// are what C has on any machine.
struct Features {
    // Types
    bool narrow_integers = true;  // of 8 and 16 bits, and bool in memory
    bool int64 = true;
    bool float64 = true;
    bool float16_casts = false;
    bool bfloat16_casts = false;
    bool float8_decoding = false;  // the cast from float8_e4m3fn to float32

    // Arithmetic
    /// NaN, infinities, signed zeros and subnormals are honoured, `fma` rounds once, and nothing is
    /// reassociated.
    bool ieee_arithmetic = true;
    bool remainders = true;  // exact for floats, and right for negative integers
    bool mul_hi = true;
    bool dot_bytes = false;
    bool nan_min_max = false;  // float32 minimum and maximum that propagate NaN

    // Math functions
    bool float32_math = false;  // exp, log, sin and the like, within the promised accuracy
    /// The device has them as library calls, which are slower than inlining but suit rare
    /// arguments.
    bool float32_math_calls = false;
    bool float64_math = true;
    /// Fusile's own takes the place of a library that is slow, or wrong for extreme numbers.
    bool inlines_float64_math = false;
    bool rsqrt = false;
    /// For each op, whether to call the language's function of that name, whatever its accuracy.
    std::array<bool, ir::op_count> own_functions = {};

    // Cooperation between invocations
    bool float_atomics = true;
    bool wide_atomics = true;  // on 64 bits
    bool subgroup_ops = true;
    bool subgroup_ops_on_any_type = true;  // and not just on 32-bit words
    bool tensor_cores = false;             // and the loads and copies that feed them
    bool warpgroup_products = false;       // Hopper's wgmma
    bool prefetches = false;
    /// No group starts before an earlier one has, and every group that has started makes progress.
    /// So a group can wait for an earlier one's result.
    bool groups_start_in_order = false;
    /// A launch can have all its groups running at once, whatever else shares the device.
    bool grid_barriers = false;
    /// A kernel can start before the one ahead of it has ended, and then wait for that.
    bool dependent_launch = false;
    /// A barrier may be in a loop whose end is read from memory that the kernel writes.
    bool barriers_in_data_loops = true;

    /// The device can run a plan's branches and loops, and reads their conditions itself.
    bool reads_conditions = false;

    /// Every access is checked by the device, which names the source line of a fault.
    bool finds_faults = false;

    /// The device runs every op as the op table defines it, so kernels need no lowering.
    bool interprets_everything = false;
};

/// How far a kernel may depart from IEEE arithmetic, because the user has asked.
struct FloatMode {
    bool flushes_subnormals = false;
    bool is_fast = false;  // allows fma contraction, and approximate division and square roots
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
    int access_bytes = 0;  // the widest access of one invocation, or 0 if vectors do not help
    int max_buffers = 0;   // bound to one kernel
    int max_arguments = 0;
    std::int64_t max_groups = 0;
    /// The limit on one invocation's iterations, over all its loops.
    std::int64_t max_iterations = std::numeric_limits<std::int64_t>::max();
    std::int64_t max_buffer_bytes = 0;
    std::int64_t shared_bytes = 0;  // for one group
    std::int64_t cache_bytes = 0;   // of the last level, or 0 if stores must not bypass it
    /// A user's kernel may have larger groups and more shared memory than a generated one.
    int max_user_group_size = 1;
    std::int64_t max_user_shared_bytes = 0;
    Features features = {};
    /// Whether each kernel serves just one set of sizes, so that its arrays need no room for
    /// others.
    bool knows_sizes = false;
    /// A tensor that is larger than one buffer is split over up to this many, its pages.
    int max_pages = 1;

    std::int64_t max_tensor_bytes() const { return max_buffer_bytes * max_pages; }
    /// The limit on a generated kernel's group. On a CPU it lets 8-bit lanes fill a vector.
    int largest_group() const {
        return std::max(max_group_size, processor == Processor::cpu ? 4 * subgroup_size : 0);
    }
    bool limits_loops() const { return max_iterations < std::numeric_limits<std::int64_t>::max(); }
};

/// Shrinks the groups of an OpenCL or WebGPU target until emulated subgroup ops fit its shared
/// memory.
Target fit_groups_to_shared_memory(Target target);

/// Digests every field, for use in a cache key.
Digest digest_of(const Target& target);

/// The group size for a kernel whose invocations work together.
inline int cooperating_group_size(const Target& target) {
    return target.processor == Processor::cpu ? target.subgroup_size
                                              : std::min(256, target.max_group_size);
}

}  // namespace fusile
