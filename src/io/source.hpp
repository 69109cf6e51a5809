// Where the bytes of a load come from.
#pragma once

#include <cstddef>
#include <iosfwd>
#include <span>
#include <sstream>
#include <string>

#include "base/os/files.hpp"

namespace fusile::io {

/// Bytes of a known size, which are read in any order.
class Source {
public:
    virtual ~Source() = default;

    virtual std::size_t size() const = 0;
    /// Fills `room`. Throws FileError with the cause, but not the file's name.
    virtual void read(std::size_t offset, std::span<std::byte> room) = 0;

    /// At most `most` bytes, and fewer if the source ends first.
    std::string text(std::size_t offset, std::size_t most);
};

class FileSource final : public Source {
public:
    explicit FileSource(const std::filesystem::path& path) : file_(path) {}

    std::size_t size() const override { return file_.size(); }
    void read(std::size_t offset, std::span<std::byte> room) override;

    /// Throws FileError if the file has been written to since it was opened, since what was read
    /// may then mix its old bytes and its new ones.
    void require_unchanged() const;

private:
    os::InputFile file_;
};

/// The rest of a stream. One that cannot seek is first read to its end.
class StreamSource final : public Source {
public:
    explicit StreamSource(std::istream& stream);

    std::size_t size() const override { return size_; }
    void read(std::size_t offset, std::span<std::byte> room) override;

    /// Leaves the stream at this offset.
    void move_to(std::size_t offset);

private:
    std::streambuf* buffer_;
    std::stringbuf copy_;
    std::streamoff start_ = 0;
    std::size_t size_ = 0;
    std::size_t position_ = 0;
};

}  // namespace fusile::io
