#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "base/types/hash.hpp"

namespace fusile::compile {

/// Compiled kernels in files, shared by the user's processes. It is only ever a saving of time: an
/// entry that is damaged counts as missing, and a folder that cannot be used as empty.
class DiskCache {
public:
    /// The entries that were used longest ago are removed to stay within `max_bytes`.
    DiskCache(const std::filesystem::path& folder, std::int64_t max_bytes);

    /// Under FUSILE_CACHE_DIR, or else the user's cache folder; FUSILE_CACHE_MAX_BYTES bounds it.
    static std::optional<DiskCache> from_environment();

    std::optional<std::string> find(Digest key) const;
    void insert(Digest key, std::string_view code) const;

private:
    std::filesystem::path path_of(Digest key) const;

    std::filesystem::path folder_;
    std::int64_t max_bytes_;
};

}  // namespace fusile::compile
