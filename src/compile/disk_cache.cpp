// An entry is a digest of its key and code, and then the code.

#include "compile/disk_cache.hpp"

#include <algorithm>
#include <charconv>
#include <tuple>
#include <vector>

#include "base/os/files.hpp"
#include "base/os/host.hpp"
#include "base/types/error.hpp"

namespace fusile::compile {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view versioned_folder = "kernels-1";
constexpr std::int64_t default_max_bytes = 256 << 20;
// Each shard has its share of the bound, so that an insertion lists one small folder.
constexpr std::int64_t shard_count = 64;

std::string seal(Digest key, std::string_view code) {
    ByteWriter sealed;
    sealed.write(key, digest_of(code));
    return to_string(sealed.digest());
}

void trim(const fs::path& shard, std::int64_t max_bytes) {
    std::vector<std::tuple<fs::file_time_type, std::int64_t, fs::path>> files;
    std::error_code gone;  // another process may be trimming too
    for (fs::directory_iterator file(shard, gone); file != end(file); file.increment(gone)) {
        const auto size = static_cast<std::int64_t>(file->file_size(gone));
        if (!gone) files.emplace_back(file->last_write_time(gone), size, file->path());
    }
    std::sort(files.rbegin(), files.rend());
    for (const auto& [used, size, path] : files) {
        max_bytes -= size;
        if (max_bytes < 0) fs::remove(path, gone);
    }
}

std::int64_t configured_max_bytes() {
    const auto text = os::environment("FUSILE_CACHE_MAX_BYTES");
    if (!text) return default_max_bytes;
    std::int64_t bytes = 0;
    const char* end = text->data() + text->size();
    const auto [stop, error] = std::from_chars(text->data(), end, bytes);
    if (error != std::errc() || stop != end || bytes < 0) {
        fail<ValueError>("FUSILE_CACHE_MAX_BYTES is '{}'; it must be a whole number of bytes",
                         *text);
    }
    return bytes;
}

}  // namespace

DiskCache::DiskCache(const fs::path& folder, std::int64_t max_bytes)
    : folder_(folder / versioned_folder), max_bytes_(max_bytes) {}

std::optional<DiskCache> DiskCache::from_environment() {
    const std::int64_t max_bytes = configured_max_bytes();
    if (max_bytes == 0) return std::nullopt;
    if (const auto folder = os::environment("FUSILE_CACHE_DIR"))
        return DiskCache(*folder, max_bytes);
    if (const auto folder = os::user_cache_folder())
        return DiskCache(*folder / "fusile", max_bytes);
    return std::nullopt;
}

fs::path DiskCache::path_of(Digest key) const {
    return folder_ / std::to_string(key.low % shard_count) / to_string(key);
}

std::optional<std::string> DiskCache::find(Digest key) const {
    const fs::path path = path_of(key);
    std::error_code ignored;
    if (!fs::exists(path, ignored)) return std::nullopt;
    try {
        // Entries are code: trust no folder that others can write.
        os::make_private_folder(folder_);
        const std::string entry = os::read_file(path);
        std::string code = entry.substr(std::min(entry.size(), to_string(key).size()));
        if (!entry.starts_with(seal(key, code))) return std::nullopt;
        fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
        return code;
    } catch (const FileError&) {
        return std::nullopt;
    }
}

void DiskCache::insert(Digest key, std::string_view code) const {
    const fs::path path = path_of(key);
    const std::string header = seal(key, code);
    try {
        os::make_private_folder(folder_);
        os::make_private_folder(path.parent_path());
        os::write_atomically(path,
                             {std::as_bytes(std::span(header)), std::as_bytes(std::span(code))},
                             os::Durability::disposable);
    } catch (const FileError&) {
        return;  // the kernel is compiled again next time
    }
    trim(path.parent_path(), max_bytes_ / shard_count);
}

}  // namespace fusile::compile
