#include "core/target.hpp"

namespace fusile {

Digest digest_of(const Target& target) {
    // These bindings stop compiling when a field is added, so none can be left out of the key.
    const auto& [architecture, processor, units, subgroup, group, access, buffers, arguments,
                 groups, buffer_bytes, shared, cache, features] = target;
    ByteWriter out;
    out.write(architecture, processor, units, subgroup, group, access, buffers, arguments, groups,
              buffer_bytes, shared, cache, features);
    return out.digest();
}

}  // namespace fusile
