#include "io/npy_header.hpp"

#include <algorithm>
#include <charconv>
#include <set>

#include "base/types/dtype.hpp"
#include "base/types/error.hpp"
#include "base/types/shape.hpp"
#include "io/formats.hpp"

namespace fusile::io {
namespace {

using namespace std::string_view_literals;

// A dtype's code without the byte order. ml_dtypes has NumPy write two of them as voids.
std::string type_code(DType dtype) {
    const char kind = dtype == bool_                                ? 'b'
                      : dtype == bfloat16 || dtype == float8_e4m3fn ? 'V'
                      : is_complex(dtype)                           ? 'c'
                      : is_float(dtype)                             ? 'f'
                      : is_signed_integer(dtype)                    ? 'i'
                                                                    : 'u';
    return fmt::format("{}{}", kind, itemsize(dtype));
}

std::string_view describe_unsupported(std::string_view code) {
    switch (code.empty() ? ' ' : code.front()) {
    case 'O': return "pickled Python objects";
    case 'S':
    case 'U': return "strings";
    case 'M':
    case 'm': return "dates or durations";
    case 'V': return "opaque bytes";
    default: return "elements of an unknown type";
    }
}

void read_dtype(std::string_view descr, NpyHeader& header) {
    const bool has_order = descr.find_first_of("<>|=") == 0;
    const std::string_view code = descr.substr(has_order ? 1 : 0);
    header.big_endian = descr.starts_with('>');
    // A true void has no byte order ("|V2"), which tells it from bfloat16 ("<V2").
    // "<V1" is any of a dozen of ml_dtypes' types.
    const bool opaque =
        code == "V1" || (code.starts_with('V') && !descr.starts_with('<') && !header.big_endian);
    const auto* const dtype = std::ranges::find(all_dtypes, code, type_code);
    if (opaque || dtype == all_dtypes.end()) {
        fail<UnknownDType>("it holds {} (dtype '{}'), which Fusile does not read",
                           describe_unsupported(code), excerpt(descr));
    }
    header.dtype = *dtype;
}

// Reads the little of Python's syntax that a header has.
class LiteralReader {
public:
    explicit LiteralReader(std::string_view text) : rest_(text) {}

    bool accept(std::string_view token) {
        skip_spaces();
        if (!rest_.starts_with(token)) return false;
        rest_.remove_prefix(token.size());
        return true;
    }

    void require(std::string_view token) {
        if (!accept(token)) reject(fmt::format("'{}'", token));
    }

    void require_end() {
        skip_spaces();
        if (!rest_.empty()) reject("nothing more");
    }

    /// Calls `item` for each of the comma-separated items between two brackets.
    template <class Item>
    void sequence(std::string_view open, std::string_view close, const Item& item) {
        require(open);
        while (!accept(close)) {
            item();
            if (!accept(",")) return require(close);
        }
    }

    std::string_view string() {
        accept("u");  // Python 2
        const bool quoted = rest_.starts_with('\'') || rest_.starts_with('"');
        const std::size_t end = quoted ? rest_.find(rest_.front(), 1) : std::string_view::npos;
        if (end == std::string_view::npos) reject("a string");
        const std::string_view text = rest_.substr(1, end - 1);
        rest_.remove_prefix(end + 1);
        return text;
    }

    bool boolean() {
        if (accept("True")) return true;
        if (!accept("False")) reject("True or False");
        return false;
    }

    std::int64_t integer() {
        skip_spaces();
        std::int64_t value = 0;
        const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
        if (error != std::errc()) reject("a 64-bit integer");
        rest_.remove_prefix(end - rest_.data());
        accept("L");  // Python 2
        return value;
    }

private:
    void skip_spaces() {
        rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    }

    [[noreturn]] void reject(std::string_view wanted) const {
        fail<FileError>("its header is malformed: expected {} at \"{}\"", wanted, excerpt(rest_));
    }

    std::string_view rest_;
};

Shape read_shape(LiteralReader& reader) {
    Shape shape;
    reader.sequence("(", ")", [&] {
        if (shape.size() == max_ndim) fail<FileError>("it has more than {} axes", max_ndim);
        shape.push_back(reader.integer());
    });
    claimed_size(shape);
    return shape;
}

NpyHeader read_dict(std::string_view text) {
    NpyHeader header;
    LiteralReader reader(text);
    std::set missing = {"descr"sv, "fortran_order"sv, "shape"sv};
    reader.sequence("{", "}", [&] {
        const std::string_view key = reader.string();
        if (missing.erase(key) == 0) {
            fail<FileError>("its header has an unknown or repeated key '{}'", excerpt(key));
        }
        reader.require(":");
        if (key == "shape") {
            header.shape = read_shape(reader);
        } else if (key == "fortran_order") {
            header.fortran_order = reader.boolean();
        } else if (reader.accept("[")) {
            fail<UnknownDType>("it holds a structured array; save each field as a file of its own");
        } else {
            read_dtype(reader.string(), header);
        }
    });
    reader.require_end();
    if (!missing.empty()) fail<FileError>("its header lacks '{}'", *missing.begin());
    return header;
}

void require_magic(std::string_view file) {
    if (file.starts_with(npy_magic)) return;
    if (is_zip(file)) throw FileError("it is a zip archive; use load_npz for an .npz file");
    if (is_pickle(file)) throw FileError("it looks like a pickle, not a .npy file");
    fail<FileError>("it is not a .npy file: it starts with \"{}\"", excerpt(file));
}

}  // namespace

std::size_t NpyHeader::data_bytes() const { return element_count(shape) * itemsize(dtype); }

NpyHeader parse_npy_header(std::string_view file) {
    require_magic(file);
    std::size_t offset = npy_magic.size();
    const auto next = [&](std::size_t count) {
        if (count > file.size() - offset) fail<FileError>("it is truncated inside its header");
        offset += count;
        return file.substr(offset - count, count);
    };
    const auto next_byte = [&] { return std::size_t{static_cast<std::uint8_t>(next(1).front())}; };

    const std::size_t major = next_byte();
    const std::size_t minor = next_byte();
    if (major < 1 || major > 3 || minor != 0) {
        fail<FileError>("its format version is {}.{}, not 1.0, 2.0 or 3.0", major, minor);
    }
    std::size_t length = 0;
    for (int byte = 0; byte < (major == 1 ? 2 : 4); ++byte) length |= next_byte() << (8 * byte);
    if (offset + length > max_npy_header_bytes)
        fail<FileError>("its header claims {} bytes, and the limit is {}", offset + length,
                        max_npy_header_bytes);

    NpyHeader header = read_dict(next(length));
    header.data_offset = offset;
    return header;
}

std::string format_npy_header(DType dtype, const Shape& shape) {
    if (dtype == float8_e4m3fn)
        fail<TypeError>("NumPy's files have no code for {}; save it as .safetensors", dtype);
    constexpr std::int64_t data_alignment = 64;
    constexpr std::int64_t preamble = npy_magic.size() + 4;  // with the version and the length
    const std::string dict =
        fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': {}, }}",
                    itemsize(dtype) == 1 ? '|' : '<', type_code(dtype), format_shape(shape));
    // Version 1's 16-bit length is ample for `max_ndim` axes.
    const std::int64_t length =
        round_up(preamble + std::ssize(dict) + 1, data_alignment) - preamble;
    return fmt::format("{}\x01{}{}{}{:{}}\n", npy_magic, '\0', static_cast<char>(length % 256),
                       static_cast<char>(length / 256), dict, length - 1);
}

}  // namespace fusile::io
