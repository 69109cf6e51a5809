#include "import/onnx/element_type.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fusile/elementwise.hpp>

#include "base/types/dtype.hpp"
#include "base/types/error.hpp"

namespace fusile::onnx {
namespace {

constexpr auto element_types = std::to_array<ElementType>({
    {1, float32, 32},
    {2, uint8, 8},
    {3, int8, 8},
    {4, uint16, 16},
    {5, int16, 16},
    {6, int32, 32},
    {7, int64, 64},
    {9, bool_, 8},
    {10, float16, 16},
    {11, float64, 64},
    {12, uint32, 32},
    {13, uint64, 64},
    {14, complex64, 64},
    {15, complex128, 128},
    {16, bfloat16, 16},
    {17, bfloat16, 8, NarrowFloat{3, 7, 448}},                   // e4m3fn
    {18, bfloat16, 8, NarrowFloat{3, 8, 240, false, false}},     // e4m3fnuz
    {19, bfloat16, 8, NarrowFloat{2, 15, 57344, true}},          // e5m2
    {20, bfloat16, 8, NarrowFloat{2, 16, 57344, false, false}},  // e5m2fnuz
    {21, uint8, 4},
    {22, int8, 4},
    {23, bfloat16, 4, NarrowFloat{1, 1, 6}},          // e2m1
    {24, bfloat16, 8, NarrowFloat{0, 127, 0x1p127}},  // e8m0
    {25, uint8, 2},
    {26, int8, 2},
});

// The largest power of two that is no more than a normal float32's size.
Tensor power_below(const Tensor& x) { return bitcast(bitcast(x, uint32) & 0x7f800000, float32); }

Tensor rounded_to_power(const Tensor& x, const NarrowFloat& format, Rounding rounding) {
    if (rounding.direction != "up" && rounding.direction != "down" &&
        rounding.direction != "nearest")
        fail<ValueError>("there is no round_mode '{:.60}'", rounding.direction);
    const double least = 1 / format.largest;
    const Tensor size = clip(abs(x), least, format.largest);
    const Tensor below = maximum(power_below(size), least);
    const Tensor power = rounding.direction == "down" ? below
                         : rounding.direction == "up"
                             ? where(size > below, 2 * below, below)
                             : where(size >= 1.5 * below, 2 * below, below);
    return where(rounding.saturates ? isnan(x) : size != abs(x), NAN, power);
}

Tensor rounded_to(const Tensor& x, const NarrowFloat& format, bool saturates) {
    const double reach = (saturates ? 1 : 2) * format.largest;
    const Tensor bounded = clip(x, -reach, reach);
    const Tensor step = maximum(power_below(bounded), std::ldexp(1, 1 - format.exponent_bias)) *
                        std::ldexp(1, -format.mantissa_bits);
    Tensor nearest = rint(bounded / step) * step;
    if (!format.has_negative_zero) nearest = where(nearest == 0, 0, nearest);
    if (saturates) return nearest;
    return where(abs(nearest) > format.largest, nearest * (format.has_infinity ? INFINITY : NAN),
                 nearest);
}

}  // namespace

const ElementType* ElementType::find(std::int64_t number) {
    const auto* found = std::ranges::find(element_types, number, &ElementType::number);
    return found == element_types.end() ? nullptr : found;
}

const ElementType& ElementType::numbered(std::int64_t number) {
    const ElementType* type = find(number);
    if (type == nullptr) fail<TypeError>("Fusile has no dtype for ONNX's type {}", number);
    return *type;
}

const ElementType& ElementType::of(DType dtype) {
    return *std::ranges::find(element_types, dtype, &ElementType::dtype);
}

bool ElementType::is_narrow() const { return bits < bit_width(dtype); }

std::int64_t ElementType::lowest() const { return is_signed_integer(dtype) ? -highest() - 1 : 0; }

std::int64_t ElementType::highest() const {
    const int digits = std::min(bits - (is_signed_integer(dtype) ? 1 : 0), 63);
    return static_cast<std::int64_t>((std::uint64_t{1} << digits) - 1);
}

double ElementType::decode(unsigned code) const {
    const unsigned sign = 1U << (bits - 1);
    if (!narrow_float) return code > highest() ? code - 2.0 * sign : code;
    const auto [mantissa_bits, bias, largest, has_infinity, has_negative_zero] = *narrow_float;
    if (mantissa_bits == 0) return code == 255 ? NAN : std::ldexp(1, static_cast<int>(code) - bias);
    if (code == sign && !has_negative_zero) return NAN;
    const int exponent = static_cast<int>((code & ~sign) >> mantissa_bits);
    const unsigned mantissa = code & ((1U << mantissa_bits) - 1);
    double size = std::ldexp(mantissa + (exponent > 0 ? 1U << mantissa_bits : 0),
                             std::max(exponent, 1) - bias - mantissa_bits);
    if (size > largest) size = has_infinity && mantissa == 0 ? INFINITY : NAN;
    return (code & sign) != 0 ? -size : size;
}

Tensor ElementType::convert(const Tensor& x, Rounding rounding) const {
    if (!is_narrow()) return astype(x, dtype);
    if (!narrow_float) {
        // The standard leaves a float out of range open, and its reference gives zero.
        if (is_float(x.dtype()))
            return astype(where(x > lowest() - 1 && x < highest() + 1, x, 0), dtype);
        return astype(((astype(x, int32) - lowest()) & (highest() - lowest())) + lowest(), dtype);
    }
    const Tensor wide = astype(x, float32);
    return astype(narrow_float->mantissa_bits == 0
                      ? rounded_to_power(wide, *narrow_float, rounding)
                      : rounded_to(wide, *narrow_float, rounding.saturates || bits < 8),
                  dtype);
}

}  // namespace fusile::onnx
