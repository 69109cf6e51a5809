#include "base/types/number.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace fusile {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

// On both families of hosts a long double holds every 64-bit integer, so conversions through it
// round once.
using Exact = long double;
static_assert(std::numeric_limits<Exact>::digits >= 64);

struct NarrowFormat {
    int fraction_bits;
    int bias;
    std::uint64_t sign;
    std::uint64_t overflow;  // infinity, or NaN where there is none
    std::uint64_t nan;
};

constexpr NarrowFormat narrow_format(DType dtype) {
    if (dtype == float8_e4m3fn) return {3, 7, 0x80, 0x7f, 0x7f};
    if (dtype == float8_e5m2) return {2, 15, 0x80, 0x7c, 0x7e};
    if (dtype == float16) return {10, 15, 0x8000, 0x7c00, 0x7e00};
    return {7, 127, 0x8000, 0x7f80, 0x7fc0};
}

double decode_narrow(std::uint64_t bits, NarrowFormat format) {
    const std::uint64_t magnitude = bits & (format.sign - 1);
    const double sign = (bits & format.sign) != 0 ? -1 : 1;
    if (magnitude > format.overflow || magnitude == format.nan)
        return std::copysign(std::nan(""), sign);
    if (magnitude == format.overflow) return sign * infinity;
    const int exponent = std::max(static_cast<int>(magnitude >> format.fraction_bits), 1);
    const auto significand = magnitude - (std::uint64_t(exponent - 1) << format.fraction_bits);
    return sign * std::ldexp(significand, exponent - format.bias - format.fraction_bits);
}

std::uint64_t encode_narrow(Exact value, NarrowFormat format) {
    const std::uint64_t sign = std::signbit(value) ? format.sign : 0;
    if (std::isnan(value)) return sign | format.nan;
    if (std::isinf(value)) return sign | format.overflow;
    if (value == 0) return sign;
    const int exponent = std::max(std::ilogb(value) + format.bias, 1);
    const Exact significand =
        std::nearbyint(std::ldexp(std::fabs(value), format.fraction_bits + format.bias - exponent));
    // A significand that rounds up carries into the exponent, as it should.
    const std::uint64_t magnitude = (std::uint64_t(exponent - 1) << format.fraction_bits) +
                                    static_cast<std::uint64_t>(significand);
    return sign | std::min(magnitude, format.overflow);
}

Exact exact_value(Number number) {
    if (is_inexact(number.dtype)) return number.as_double();
    if (is_signed_integer(number.dtype)) return static_cast<Exact>(number.as_int64());
    return static_cast<Exact>(number.bits);
}

Number saturate(Exact value, DType to) {
    if (std::isnan(value)) return {to, 0};
    if (value <= exact_value(Number::lowest(to))) return Number::lowest(to);
    if (value >= exact_value(Number::highest(to))) return Number::highest(to);
    if (value >= 0) return {to, static_cast<std::uint64_t>(value)};
    return Number::from(static_cast<std::int64_t>(value), to);
}

}  // namespace

Number Number::from_bits(DType dtype, std::uint64_t bits) {
    return {dtype, bits & (dtype == bool_ ? 1 : ~0ULL >> (64 - bit_width(real_like(dtype))))};
}

Number Number::from(Scalar value, DType dtype) {
    return Number{value.dtype(), value.bits()}.cast(dtype);
}

Number Number::lowest(DType dtype) {
    if (dtype == float8_e4m3fn) return from(-448, dtype);
    if (is_float(dtype)) return from(-infinity, dtype);
    return {dtype, is_signed_integer(dtype) ? 1ULL << (bit_width(dtype) - 1) : 0};
}

Number Number::highest(DType dtype) {
    return is_float(dtype) ? from(-lowest(dtype).as_double(), dtype)
                           : from_bits(dtype, ~lowest(dtype).bits);
}

Number Number::cast(DType to) const {
    if (to == dtype) return *this;
    if (is_complex(dtype) || is_complex(to)) return {to, real().cast(real_like(to)).bits};
    if (is_integer(to) && !is_float(dtype)) {
        return from_bits(to, static_cast<std::uint64_t>(as_int64()));
    }
    const Exact value = exact_value(*this);
    switch (to) {
    case bool_: return {to, value != 0 ? 1U : 0U};
    case float64: return {to, std::bit_cast<std::uint64_t>(static_cast<double>(value))};
    case float32: return {to, std::bit_cast<std::uint32_t>(static_cast<float>(value))};
    case float16:
    case bfloat16:
    case float8_e4m3fn:
    case float8_e5m2: return {to, encode_narrow(value, narrow_format(to))};
    default: return saturate(value, to);
    }
}

double Number::as_double() const {
    if (real_like(dtype) == float32) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    if (real_like(dtype) == float64) return std::bit_cast<double>(bits);
    if (is_narrow_float(dtype)) return decode_narrow(bits, narrow_format(dtype));
    return is_signed_integer(dtype) ? static_cast<double>(as_int64()) : static_cast<double>(bits);
}

std::int64_t Number::as_int64() const {
    const int unused = is_signed_integer(dtype) ? 64 - bit_width(dtype) : 0;
    return static_cast<std::int64_t>(bits << unused) >> unused;
}

bool fits(Scalar value, DType dtype) {
    const Exact exact = exact_value({value.dtype(), value.bits()});
    return exact >= exact_value(Number::lowest(dtype)) &&
           exact <= exact_value(Number::highest(dtype));
}

bool have_same_value(Number a, Number b) {
    const Exact x = exact_value(a);
    const Exact y = exact_value(b);
    return x == y || (std::isnan(x) && std::isnan(y));
}

std::string to_string(Number number) {
    number = number.real();
    if (number.dtype == bool_) return number.bits != 0 ? "true" : "false";
    if (number.dtype == float64) return fmt::format("{}", number.as_double());
    if (is_float(number.dtype)) return fmt::format("{}", static_cast<float>(number.as_double()));
    if (is_signed_integer(number.dtype)) return fmt::format("{}", number.as_int64());
    return fmt::format("{}", number.bits);
}

}  // namespace fusile
