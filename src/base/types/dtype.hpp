#pragma once

#include <array>
#include <string_view>

#include <fmt/core.h>

#include <fusile/dtype.hpp>

namespace fusile {

inline constexpr std::array all_dtypes = {
    bool_,   int8,     int16,   int32,   int64,     uint8,      uint16,        uint32,     uint64,
    float16, bfloat16, float32, float64, complex64, complex128, float8_e4m3fn, float8_e5m2};

constexpr bool is_signed_integer(DType dtype) { return dtype >= int8 && dtype <= int64; }
constexpr bool is_unsigned_integer(DType dtype) { return dtype >= uint8 && dtype <= uint64; }
constexpr bool is_integer(DType dtype) { return dtype >= int8 && dtype <= uint64; }
constexpr bool is_float8(DType dtype) { return dtype == float8_e4m3fn || dtype == float8_e5m2; }
constexpr bool is_half(DType dtype) { return dtype == float16 || dtype == bfloat16; }
/// These are storage types, which compute in float32.
constexpr bool is_narrow_float(DType dtype) { return is_half(dtype) || is_float8(dtype); }
constexpr bool is_float(DType dtype) {
    return is_narrow_float(dtype) || dtype == float32 || dtype == float64;
}
constexpr bool is_complex(DType dtype) { return dtype == complex64 || dtype == complex128; }
constexpr bool is_inexact(DType dtype) { return is_float(dtype) || is_complex(dtype); }

/// The dtype of a complex number's parts. Any other dtype is returned unchanged.
constexpr DType real_like(DType dtype) {
    return dtype == complex64 ? float32 : dtype == complex128 ? float64 : dtype;
}
constexpr DType complex_like(DType dtype) {
    return real_like(dtype) == float64 ? complex128 : complex64;
}

/// What sums and composites compute in: float32 for a narrower float, else the dtype itself.
constexpr DType widened(DType dtype) { return is_narrow_float(dtype) ? float32 : dtype; }

/// `itemsize` as the signed type that sizes and offsets have.
inline std::int64_t bytes_of(DType dtype) { return static_cast<std::int64_t>(itemsize(dtype)); }
inline int bit_width(DType dtype) { return static_cast<int>(itemsize(dtype)) * 8; }

/// A dtype of at least 32 bits that holds every value: one that devices compute in directly.
inline DType in_whole_words(DType dtype) {
    return itemsize(dtype) >= 4 ? dtype : is_float(dtype) ? float32 : int32;
}

/// The integer dtypes of the same width.
DType unsigned_like(DType dtype);
DType signed_like(DType dtype);

}  // namespace fusile

template <>
struct fmt::formatter<fusile::DType> {
    static constexpr auto parse(format_parse_context& context) { return context.begin(); }
    static auto format(fusile::DType dtype, format_context& context) {
        // This avoids format_to, whose symbol Clang and GCC mangle differently in fmt 9.
        auto out = context.out();
        for (const char c : fusile::to_string(dtype)) *out++ = c;
        return out;
    }
};
