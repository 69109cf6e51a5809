#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "base/types/hash.hpp"

namespace fusile::compile {

/// Keeps compiled kernels in files that the user's processes share. It only ever saves time: a
/// damaged entry counts as missing, and a folder that cannot be used counts as empty.
class DiskCache {
public:
    /// The entries that were used longest ago are removed to stay within `max_bytes`.
    DiskCache(const std::filesystem::path& folder, std::int64_t max_bytes);

    /// Opens the cache in FUSILE_CACHE_DIR, or else in the user's cache folder.
    /// FUSILE_CACHE_MAX_BYTES limits its size.
    static std::optional<DiskCache> from_environment();

    std::optional<std::string> find(Digest key) const;
    void insert(Digest key, std::string_view code) const;

private:
    std::filesystem::path path_of(Digest key) const;

    std::filesystem::path folder_;
    std::int64_t max_bytes_;
};

}  // namespace fusile::compile
