#include "io/gguf_header.hpp"

#include <bit>
#include <cstring>
#include <set>

#include "io/formats.hpp"

namespace fusile::io {
namespace {

constexpr std::string_view gguf_magic = "GGUF";
constexpr std::uint32_t max_gguf_axes = 4;
// Of the keys, and of the tensors. Each takes far more memory than the few bytes that declare it.
constexpr std::uint64_t max_gguf_entries = 1 << 16;
constexpr std::int64_t default_gguf_alignment = 32;

enum class ValueType : std::uint32_t {
    uint8,
    int8,
    uint16,
    int16,
    uint32,
    int32,
    float32,
    bool_,
    string,
    array,
    uint64,
    int64,
    float64
};

/// Reads a source from its start, through a buffer. No count is believed unless the rest of the
/// source has room for it.
class Cursor {
public:
    explicit Cursor(Source& source) : source_(source) {}

    std::size_t position() const { return position_; }

    template <class T>
    T next() {
        if constexpr (std::same_as<T, std::string>) {
            return std::string(bytes(count(1, "bytes of text")));
        } else {
            T value;
            std::memcpy(&value, bytes(sizeof value).data(), sizeof value);
            return value;
        }
    }

    /// The number of the items that follow, each of which takes at least so many bytes.
    std::size_t count(std::size_t least_bytes, const char* items) {
        const auto claimed = next<std::uint64_t>();
        if (claimed > left() / least_bytes) {
            fail<FileError>("it is truncated or damaged: it claims {} {}, and {} bytes are left",
                            claimed, items, left());
        }
        return claimed;
    }

private:
    static constexpr std::size_t buffer_bytes = 1 << 16;

    std::size_t left() const { return source_.size() - position_; }

    std::string_view bytes(std::size_t size) {
        if (size > left()) throw FileError("it is truncated inside its header");
        if (size > unread_.size()) unread_ = buffer_ = source_.text(position_, size + buffer_bytes);
        const std::string_view taken = unread_.substr(0, size);
        unread_.remove_prefix(size);
        position_ += size;
        return taken;
    }

    Source& source_;
    std::size_t position_ = 0;
    std::string buffer_;
    std::string_view unread_;
};

template <class Stored, class Held>
GgufValue read_as(Cursor& cursor, bool is_array) {
    if (!is_array) return static_cast<Held>(cursor.next<Stored>());
    constexpr std::size_t least_bytes = std::min(sizeof(Stored), sizeof(std::uint64_t));
    std::vector<Held> items(cursor.count(least_bytes, "items"));
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): INT8 is a number
    for (auto&& item : items) item = static_cast<Held>(cursor.next<Stored>());
    return items;
}

GgufValue read_value(Cursor& cursor, bool is_array = false) {
    const auto type = cursor.next<ValueType>();
    switch (type) {
    case ValueType::uint8: return read_as<std::uint8_t, std::int64_t>(cursor, is_array);
    case ValueType::int8: return read_as<std::int8_t, std::int64_t>(cursor, is_array);
    case ValueType::uint16: return read_as<std::uint16_t, std::int64_t>(cursor, is_array);
    case ValueType::int16: return read_as<std::int16_t, std::int64_t>(cursor, is_array);
    case ValueType::uint32: return read_as<std::uint32_t, std::int64_t>(cursor, is_array);
    case ValueType::int32: return read_as<std::int32_t, std::int64_t>(cursor, is_array);
    case ValueType::uint64: return read_as<std::uint64_t, std::uint64_t>(cursor, is_array);
    case ValueType::int64: return read_as<std::int64_t, std::int64_t>(cursor, is_array);
    case ValueType::float32: return read_as<float, double>(cursor, is_array);
    case ValueType::float64: return read_as<double, double>(cursor, is_array);
    case ValueType::bool_: return read_as<std::uint8_t, bool>(cursor, is_array);
    case ValueType::string: return read_as<std::string, std::string>(cursor, is_array);
    case ValueType::array:
        if (is_array)
            throw FileError("the value is an array of arrays, which Fusile does not read");
        return read_value(cursor, true);
    }
    fail<FileError>("the value has the unknown type {}", static_cast<std::uint32_t>(type));
}

void read_signature(Source& source, Cursor& cursor) {
    if (const std::string start = source.text(0, 24); !start.starts_with(gguf_magic))
        fail<FileError>("it is not a GGUF file: it starts with \"{}\"", excerpt(start));
    cursor.next<std::uint32_t>();
    const auto version = cursor.next<std::uint32_t>();
    if (version == 2 << 24 || version == 3 << 24)
        throw FileError("it is big-endian, and Fusile reads only little-endian GGUF");
    if (version != 2 && version != 3)
        fail<FileError>("it has version {} of GGUF, and Fusile reads 2 and 3", version);
}

std::size_t count_entries(Cursor& cursor, const char* entries) {
    const std::size_t count = cursor.count(sizeof(std::uint64_t), entries);
    if (count > max_gguf_entries)
        fail<FileError>("it has {} {}, and the limit is {}", count, entries, max_gguf_entries);
    return count;
}

GgufEntry read_tensor_entry(Cursor& cursor, const std::string& name) {
    const auto axes = cursor.next<std::uint32_t>();
    if (axes > max_gguf_axes)
        fail<FileError>("it claims {} axes, and the format allows {}", axes, max_gguf_axes);
    Shape shape(axes);
    std::generate(shape.rbegin(), shape.rend(), [&] { return cursor.next<std::int64_t>(); });
    claimed_size(shape);
    return {name, shape, cursor.next<std::uint32_t>(), cursor.next<std::uint64_t>()};
}

std::int64_t alignment_in(const GgufMetadata& metadata) {
    const auto entry = metadata.find("general.alignment");
    if (entry == metadata.end()) return default_gguf_alignment;
    const auto* given = std::get_if<std::int64_t>(&entry->second);
    if (given == nullptr || *given < 1 || !std::has_single_bit<std::uint64_t>(*given))
        throw FileError("'general.alignment' is not a power of two");
    return *given;
}

}  // namespace

GgufHeader parse_gguf_header(Source& source) {
    Cursor cursor(source);
    read_signature(source, cursor);
    const std::size_t tensors = count_entries(cursor, "tensors");
    const std::size_t keys = count_entries(cursor, "keys");

    GgufHeader header;
    while (header.metadata.size() < keys) {
        const auto key = cursor.next<std::string>();
        if (header.metadata.contains(key))
            fail<FileError>("it has the key '{}' twice", excerpt(key, 100));
        header.metadata[key] = decode_entry(key, [&] { return read_value(cursor); });
    }
    for (std::set<std::string> names; names.size() < tensors;) {
        const auto name = cursor.next<std::string>();
        if (!names.insert(name).second)
            fail<FileError>("it has the tensor '{}' twice", excerpt(name, 100));
        header.entries.push_back(
            decode_entry(name, [&] { return read_tensor_entry(cursor, name); }));
    }
    std::ranges::sort(header.entries, {}, [](const GgufEntry& entry) {
        return std::pair(entry.offset, element_count(entry.shape));
    });
    header.data_offset =
        round_up(static_cast<std::int64_t>(cursor.position()), alignment_in(header.metadata));
    return header;
}

}  // namespace fusile::io
