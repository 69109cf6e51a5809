#include "compile/wgsl_target.hpp"

#include <algorithm>

#include "runtime/common/launch.hpp"

namespace fusile::compile {

Target wgsl_target(const WgslLimits& limits) {
    return fit_groups_to_shared_memory(
        {.architecture = "WGSL",
         .processor = Processor::gpu,
         .compute_units = 64,  // WebGPU does not say; too many groups cost less than too few
         .subgroup_size = 32,
         .max_group_size = limits.group_size,
         .access_bytes = 16,
         .max_buffers = std::min(limits.buffers, 32),
         .max_arguments = runtime::max_gpu_arguments - 1,  // after the number of groups
         .max_groups = std::numeric_limits<std::int32_t>::max(),
         .max_iterations = limits.iterations,
         .max_buffer_bytes = limits.buffer_bytes / 16 * 16,
         .shared_bytes = limits.shared_bytes,
         .cache_bytes = 4 << 20,
         .max_user_group_size = limits.group_size,
         .max_user_shared_bytes = limits.shared_bytes,
         .features = {.narrow_integers = false,
                      .int64 = false,
                      .float64 = false,
                      .ieee_arithmetic = false,
                      .remainders = false,
                      .mul_hi = false,
                      .float64_math = false,
                      .rsqrt = true,
                      .float_atomics = false,
                      .wide_atomics = false,
                      .subgroup_ops = false,
                      .subgroup_ops_on_any_type = false,
                      .barriers_in_data_loops = false}});
}

}  // namespace fusile::compile
