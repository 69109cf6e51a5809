// Files. Every failure is a FileError that names the path and the system's reason.
#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace fusile::os {

using Bytes = std::span<const std::byte>;

/// A regular file, open for reading. It is not mapped: a mapping faults if another process
/// truncates the file.
class InputFile {
public:
    explicit InputFile(std::filesystem::path path);
    ~InputFile();
    InputFile(const InputFile&) = delete;
    InputFile& operator=(const InputFile&) = delete;

    /// The size at the time that the file was opened.
    std::size_t size() const { return size_; }
    /// Returns the number of bytes read, which is less than the room only at the end of the file.
    std::size_t read(std::size_t offset, std::span<std::byte> room) const;
    /// Whether it has been written to since it was opened.
    bool has_changed() const;

private:
    std::filesystem::path path_;
    int descriptor_ = -1;
    std::size_t size_ = 0;
    std::chrono::nanoseconds modified_{};
};

std::string read_file(const std::filesystem::path& path);

/// Starts recording the absolute path of each file that is read.
void start_noting_files();
std::vector<std::filesystem::path> noted_files();

enum class Durability {
    disposable,  // a power cut may damage the file
    durable,     // the bytes reach the disk before the name does
};

/// A temporary file beside `path`, which replaces it atomically when it is committed. A link is
/// followed, and a read-only file is refused.
class Draft {
public:
    explicit Draft(std::filesystem::path path);
    ~Draft();
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;

    /// The temporary file's path, which a library may write to or replace.
    const std::filesystem::path& path() const { return draft_; }
    void write(Bytes bytes) const;
    void commit(Durability durability);

private:
    struct Access {
        unsigned permissions;
        unsigned user;
        unsigned group;
    };

    std::filesystem::path given_;
    std::filesystem::path destination_;
    std::filesystem::path draft_;
    std::optional<Access> access_;  // of the file that it replaces
    int descriptor_ = -1;
};

/// Writes `parts`, one after the other, so that readers see the old file or the whole new one.
void write_atomically(const std::filesystem::path& path, std::initializer_list<Bytes> parts,
                      Durability durability);

/// Makes a folder that only this user can enter, with its parents. Throws if someone else owns it
/// or can write to it.
void make_private_folder(const std::filesystem::path& path);

}  // namespace fusile::os
