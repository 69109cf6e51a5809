#include "base/types/hash.hpp"

#include <fmt/core.h>
#include <xxhash.h>

namespace fusile {

Digest digest_of(std::string_view bytes) {
    const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
    return {hash.low64, hash.high64};
}

std::string to_string(Digest digest) {
    return fmt::format("{:016x}{:016x}", digest.high, digest.low);
}

}  // namespace fusile
