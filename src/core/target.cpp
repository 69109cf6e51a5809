#include "core/target.hpp"

#include <fmt/core.h>

namespace fusile {

std::string to_string(const Target& target) {
    // These bindings stop compiling when a field is added, so none can be left out of the key.
    const auto& [architecture, processor, units, subgroup, group, access, buffers, arguments,
                 groups, shared, cache, features] = target;
    const auto& [math, rsqrt, min_max, float16_casts, bfloat16_casts, interprets] = features;
    return fmt::format("{} {} {} {} {} {} {} {} {} {} {} {:d}{:d}{:d}{:d}{:d}{:d}", architecture,
                       static_cast<int>(processor), units, subgroup, group, access, buffers,
                       arguments, groups, shared, cache, math, rsqrt, min_max, float16_casts,
                       bfloat16_casts, interprets);
}

}  // namespace fusile
