#pragma once

#include <cstdint>
#include <string>

#include <fusile/scalar.hpp>

#include "base/types/dtype.hpp"

namespace fusile {

/// One value of any dtype on the host, held as its bits zero-extended to 64. For a complex dtype it
/// holds the real part, and the imaginary part is 0.
struct Number {
    DType dtype = bool_;
    std::uint64_t bits = 0;

    /// Keeps as many of the low bits as `dtype` has.
    static Number from_bits(DType dtype, std::uint64_t bits);
    /// Converts as `astype` does: one rounding, saturation from floats, wrapping between integers.
    static Number from(Scalar value, DType dtype);

    /// The least and greatest values. For floats they are the infinities.
    static Number lowest(DType dtype);
    static Number highest(DType dtype);

    Number cast(DType to) const;
    Number real() const { return {real_like(dtype), bits}; }

    /// The value of a float, exactly, or the nearest double to an integer.
    double as_double() const;
    /// The value of an integer. A uint64 wraps.
    std::int64_t as_int64() const;

    friend bool operator==(const Number&, const Number&) = default;
};

/// Whether an integer or bool `value` lies in the range of the integer `dtype`.
bool fits(Scalar value, DType dtype);

/// Whether two numbers of any dtypes are exactly equal, or both NaN.
bool have_same_value(Number a, Number b);

/// The shortest text that reads back to the value, whatever the locale.
std::string to_string(Number number);

}  // namespace fusile
