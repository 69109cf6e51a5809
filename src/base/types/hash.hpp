#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <fusile/dim.hpp>

namespace fusile {

/// A 128-bit digest, wide enough to stand for its input in a cache.
struct Digest {
    std::uint64_t low = 0;
    std::uint64_t high = 0;

    friend auto operator<=>(const Digest&, const Digest&) = default;
};

Digest digest_of(std::string_view bytes);
std::string to_string(Digest digest);

/// Serialises values one after another, so that different values never give the same bytes.
class ByteWriter {
public:
    template <class... Values>
    void write(const Values&... values) {
        (write_one(values), ...);
    }

    void clear() { size_ = 0; }
    std::string bytes() const { return {room_.data(), size_}; }
    Digest digest() const { return digest_of({room_.data(), size_}); }

private:
    template <class T>
        requires std::has_unique_object_representations_v<T> && (!std::is_pointer_v<T>)
    void write_one(const T& value) {
        append(&value, sizeof(T));
    }

    template <class T>
    void write_one(const std::vector<T>& values) {
        write_one(values.size());
        for (const T& value : values) write_one(value);
    }

    void write_one(const Dim& size);

    void write_one(const std::string& text) {
        write_one(text.size());
        append(text.data(), text.size());
    }

    // Every eager call writes a signature a few bytes at a time, and `std::string::append` is not
    // inlined.
    void append(const void* data, std::size_t count) {
        if (size_ + count > room_.size()) grow(count);
        std::memcpy(room_.data() + size_, data, count);
        size_ += count;
    }
    void grow(std::size_t count);

    std::string room_;
    std::size_t size_ = 0;
};

}  // namespace fusile
