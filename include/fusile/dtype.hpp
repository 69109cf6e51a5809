// Element types, and the C++ types that stand for them.
#pragma once

#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

namespace fusile {

/// The type of a tensor's elements. Write `fu::float32` for `fu::DType::float32`.
enum class DType : std::uint8_t {
    bool_,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
    float16,
    bfloat16,
    float32,
    float64,
    complex64,
    complex128,
    float8_e4m3fn,  ///< up to 448, with NaN but no infinities
    float8_e5m2,    ///< up to 57,344; the high byte of a float16
};

inline constexpr DType bool_ = DType::bool_;
inline constexpr DType int8 = DType::int8;
inline constexpr DType int16 = DType::int16;
inline constexpr DType int32 = DType::int32;
inline constexpr DType int64 = DType::int64;
inline constexpr DType uint8 = DType::uint8;
inline constexpr DType uint16 = DType::uint16;
inline constexpr DType uint32 = DType::uint32;
inline constexpr DType uint64 = DType::uint64;
inline constexpr DType float16 = DType::float16;
inline constexpr DType bfloat16 = DType::bfloat16;
inline constexpr DType float32 = DType::float32;
inline constexpr DType float64 = DType::float64;
inline constexpr DType complex64 = DType::complex64;
inline constexpr DType complex128 = DType::complex128;
inline constexpr DType float8_e4m3fn = DType::float8_e4m3fn;
inline constexpr DType float8_e5m2 = DType::float8_e5m2;

/// NumPy's name for the dtype: "bool", "int32", "bfloat16".
std::string_view to_string(DType dtype);
std::ostream& operator<<(std::ostream& stream, DType dtype);

/// The bytes that one element takes.
std::size_t itemsize(DType dtype);

/// The dtype that two tensors are brought to when an op combines them.
/// Throws TypeError for uint64 with a signed integer.
DType result_type(DType a, DType b);

/// Whether `to` holds every value of `from` exactly.
bool can_cast(DType from, DType to);

/// A C++ type that has a dtype and no imaginary part: bool, an integer, float or double.
template <class T>
concept RealElement = (std::integral<T> && sizeof(T) <= sizeof(std::int64_t)) ||
                      std::same_as<T, float> || std::same_as<T, double>;

/// A C++ type that has a dtype.
template <class T>
concept Element =
    RealElement<T> || std::same_as<T, std::complex<float>> || std::same_as<T, std::complex<double>>;

/// The dtype of a C++ type.
template <Element T>
inline constexpr DType dtype_of = [] {
    if constexpr (std::is_same_v<T, bool>) {
        return bool_;
    } else if constexpr (!RealElement<T>) {
        return sizeof(T) == 8 ? complex64 : complex128;
    } else if constexpr (std::is_floating_point_v<T>) {
        return sizeof(T) == 4 ? float32 : float64;
    } else if constexpr (sizeof(T) == 1) {
        return std::is_signed_v<T> ? int8 : uint8;
    } else if constexpr (sizeof(T) == 2) {
        return std::is_signed_v<T> ? int16 : uint16;
    } else if constexpr (sizeof(T) == 4) {
        return std::is_signed_v<T> ? int32 : uint32;
    } else {
        return std::is_signed_v<T> ? int64 : uint64;
    }
}();

}  // namespace fusile
