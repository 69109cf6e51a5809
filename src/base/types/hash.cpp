#include "base/types/hash.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <xxhash.h>

#include "base/sizes/polynomial.hpp"

namespace fusile {

Digest digest_of(std::string_view bytes) {
    const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
    return {hash.low64, hash.high64};
}

std::string to_string(Digest digest) {
    return fmt::format("{:016x}{:016x}", digest.high, digest.low);
}

void ByteWriter::grow(std::size_t count) {
    constexpr std::size_t least_room = 512;
    room_.resize(std::max(2 * (size_ + count), least_room));
}

void ByteWriter::write_one(const Dim& size) {
    // A symbolic size is marked by a number that no extent or stride has.
    const std::int64_t example = sizes::DimParts::example(size);
    if (!size.is_symbolic() && example != INT64_MIN) return write_one(example);
    write(INT64_MIN, sizes::digest_of(size));
}

}  // namespace fusile
