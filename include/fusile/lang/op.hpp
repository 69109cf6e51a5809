// The scalar ops by number, for the kernel language's templates. Programs never name them.
#pragma once

#include <cstdint>

namespace fusile::ir {

enum class Op : std::uint8_t {
    // Conversions
    cast,
    bitcast,
    truncate,  // float to integer without saturation: out of range, some unspecified value
    complex,   // from its two parts
    real,
    imag,
    // Arithmetic
    add,
    subtract,
    multiply,
    divide,
    quotient,
    fmod,
    floor_divide,
    remainder,
    mul_hi,
    fma,
    negative,
    abs,
    copysign,
    minimum,
    maximum,
    fmin,
    fmax,
    relu,
    sign,
    nextafter,
    integer_power,
    floor,
    ceil,
    trunc,
    rint,
    round_away,
    sqrt,
    fence,  // the operand itself, which no compiler may reassociate with what uses it
    scale,  // a product that is 0 where its first factor is, even if the second is not finite
    // Bits; on bool, logic
    bit_and,
    bit_or,
    bit_xor,
    bit_not,
    shift_left,
    shift_right,
    popcount,
    count_leading_zeros,
    count_trailing_zeros,
    threefry,  // (key, counter): 64 random bits, by Threefry-2x32 with 20 rounds
    // Tests
    equal,
    not_equal,
    less,
    less_equal,
    isnan,
    isinf,
    signbit,
    select,
    // Math functions
    rsqrt,
    cbrt,
    hypot,
    rhypot,
    pow,
    exp,
    exp2,
    expm1,
    log,
    log2,
    log10,
    log1p,
    logaddexp,
    sigmoid,
    sin,
    cos,
    tan,
    asin,
    acos,
    atan,
    atan2,
    sinh,
    cosh,
    tanh,
    asinh,
    acosh,
    atanh,
    erf,
    erfc,
    erfinv,
};

inline constexpr int op_count = static_cast<int>(Op::erfinv) + 1;

}  // namespace fusile::ir
