#include "io/source.hpp"

#include <algorithm>
#include <istream>

#include "base/types/error.hpp"

namespace fusile::io {

std::string Source::text(std::size_t offset, std::size_t most) {
    std::string text(std::min(most, size() - std::min(offset, size())), '\0');
    if (!text.empty()) read(offset, std::as_writable_bytes(std::span(text)));
    return text;
}

void FileSource::read(std::size_t offset, std::span<std::byte> room) {
    if (file_.read(offset, room) < room.size()) throw FileError("it is truncated");
}

void FileSource::require_unchanged() const {
    if (file_.has_changed())
        throw FileError("it was written to while it was being read; load it again");
}

StreamSource::StreamSource(std::istream& stream) : buffer_(stream.rdbuf()) {
    if (stream.fail()) throw FileError("it is not open, or has failed");
    start_ = buffer_->pubseekoff(0, std::ios::cur, std::ios::in);
    std::streamoff end = start_ < 0 ? -1 : +buffer_->pubseekoff(0, std::ios::end, std::ios::in);
    if (end < 0) {
        std::string piece(1 << 16, '\0');
        start_ = end = 0;
        while (const std::streamsize count = buffer_->sgetn(piece.data(), std::ssize(piece)))
            end += copy_.sputn(piece.data(), count);
        buffer_ = &copy_;
    } else {
        position_ = end - start_;
    }
    size_ = std::max<std::streamoff>(end - start_, 0);
}

void StreamSource::move_to(std::size_t offset) {
    if (offset == position_) return;
    if (buffer_->pubseekpos(start_ + static_cast<std::streamoff>(offset), std::ios::in) < 0)
        throw FileError("it cannot seek");
    position_ = offset;
}

void StreamSource::read(std::size_t offset, std::span<std::byte> room) {
    move_to(offset);
    position_ += buffer_->sgetn(reinterpret_cast<char*>(room.data()), std::ssize(room));
    if (position_ < offset + room.size()) throw FileError("it is truncated");
}

}  // namespace fusile::io
