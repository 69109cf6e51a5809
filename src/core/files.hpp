// Files. Every failure is a FileError that names the path and the system's reason.
#pragma once

#include <cstddef>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <span>
#include <vector>

namespace fusile::os {

using Bytes = std::span<const std::byte>;

/// A whole regular file, mapped read-only.
class MappedFile {
public:
    explicit MappedFile(const std::filesystem::path& path);
    ~MappedFile();
    MappedFile(const MappedFile&) = delete;
    MappedFile& operator=(const MappedFile&) = delete;

    Bytes bytes() const { return bytes_; }

private:
    Bytes bytes_;
};

/// From now on, keeps the absolute path of each file that is mapped.
void start_noting_files();
std::vector<std::filesystem::path> noted_files();

enum class Durability {
    disposable,  // a power cut may damage the file
    durable,     // the bytes reach the disk before the name does
};

/// A file that takes the place of `path` only when it is committed. Until then it has a name of its
/// own beside it.
class Draft {
public:
    explicit Draft(std::filesystem::path path);
    ~Draft();
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;

    /// For a library to write to, or to replace.
    const std::filesystem::path& path() const { return draft_; }
    void write(Bytes bytes) const;
    void commit(Durability durability);

private:
    std::filesystem::path given_;
    std::filesystem::path destination_;
    std::filesystem::path draft_;
    std::optional<unsigned> permissions_;  // of the file that it replaces
    int descriptor_ = -1;
};

/// Writes `parts`, one after the other, so that readers see the old file or the whole new one.
void write_atomically(const std::filesystem::path& path, std::initializer_list<Bytes> parts,
                      Durability durability);

/// Makes a folder that only this user can enter, with its parents. Throws if someone else owns it
/// or can write to it.
void make_private_folder(const std::filesystem::path& path);

}  // namespace fusile::os
