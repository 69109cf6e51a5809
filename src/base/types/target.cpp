#include "base/types/target.hpp"

#include <algorithm>
#include <bit>

namespace fusile {

Target fit_groups_to_shared_memory(Target target) {
    // Exchanges may take a quarter of shared memory, which leaves the rest for the schedules.
    const std::int64_t fitting = target.shared_bytes / 4 / exchange_bytes;
    target.max_group_size = static_cast<int>(
        std::bit_floor<std::uint64_t>(std::min<std::int64_t>(target.max_group_size, fitting)));
    target.subgroup_size = std::min(target.subgroup_size, target.max_group_size);
    return target;
}

Digest digest_of(const Target& target) {
    // These bindings stop compiling when a field is added, so none can be left out of the key.
    const auto& [architecture, processor, units, subgroup, group, access, buffers, arguments,
                 groups, iterations, buffer_bytes, shared, cache, user_group, user_shared, features,
                 knows_sizes, pages] = target;
    ByteWriter out;
    out.write(architecture, processor, units, subgroup, group, access, buffers, arguments, groups,
              iterations, buffer_bytes, shared, cache, user_group, user_shared, features,
              knows_sizes, pages);
    return out.digest();
}

}  // namespace fusile
