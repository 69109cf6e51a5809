// The scalar ops. Each row defines a function of tensors, the same function in the kernel language,
// an op of the IR, and an op that Python, C and Elixir call by name.
//
// A row has the op's name, its number of operands (`x`; `a, b`; or `a, b, c`), the dtypes that it
// computes in, its typing rule (see <fusile/lang/op.hpp>), its cost in additions, and its meaning.
// docs/numerics.md has the details, and the accuracy of the math functions.
#pragma once

// clang-format off

/// Every device gives the same bits for these, and its back end or a pass knows each by name.
#define FUSILE_BASIC_OP_LIST(OP) \
    OP(add,                  2, numbers,  same,       1,  "`a + b`. Integers wrap.") \
    OP(subtract,             2, numbers,  same,       1,  "`a - b`. Integers wrap.") \
    OP(multiply,             2, numbers,  same,       1,  "`a * b`. Integers wrap.") \
    OP(negative,             1, numbers,  same,       1,  "`-x`.") \
    OP(fma,                  3, inexact,  inexact,    1,  "`a * b + c`, rounded once.") \
    OP(mul_hi,               2, integers, same,       4,  "The upper half of the full product.") \
    OP(divide,               2, inexact,  inexact,    8,  "True division.") \
    OP(floor_divide,         2, reals,    same,       45, "The floor of `a / b`. An integer divided by 0 gives 0.") \
    OP(remainder,            2, reals,    same,       45, "What `floor_divide` leaves, with the sign of `b`.") \
    OP(quotient,             2, reals,    same,       40, "`a / b`, truncated. An integer divided by 0 gives 0.") \
    OP(fmod,                 2, reals,    same,       40, "What `quotient` leaves, with the sign of `a`.") \
    OP(sqrt,                 1, inexact,  inexact,    8,  "The square root, correctly rounded.") \
    OP(sign,                 1, numbers,  same,       4,  "-1, 0, 1 or NaN. Of a complex number, its direction.") \
    OP(copysign,             2, floats,   inexact,    2,  "The magnitude of `a` with the sign of `b`.") \
    OP(nextafter,            2, floats,   inexact,    12, "The float after `a`, going towards `b`.") \
    OP(minimum,              2, ordered,  same,       2,  "The lesser operand. NaN propagates.") \
    OP(maximum,              2, ordered,  same,       2,  "The greater operand. NaN propagates.") \
    OP(relu,                 1, ordered,  same,       2,  "`maximum(x, 0)`.") \
    OP(floor,                1, floats,   rounding,   1,  "The greatest whole number up to `x`.") \
    OP(ceil,                 1, floats,   rounding,   1,  "The least whole number from `x` on.") \
    OP(trunc,                1, floats,   rounding,   1,  "The whole part of `x`.") \
    OP(rint,                 1, inexact,  rounding,   1,  "The nearest whole number. Halves go to even.") \
    OP(equal,                2, any,      comparison, 1,  "`a == b`.") \
    OP(not_equal,            2, any,      comparison, 1,  "`a != b`.") \
    OP(less,                 2, ordered,  comparison, 1,  "`a < b`.") \
    OP(less_equal,           2, ordered,  comparison, 1,  "`a <= b`.") \
    OP(isnan,                1, inexact,  float_test, 1,  "Whether `x` is NaN.") \
    OP(isinf,                1, inexact,  float_test, 2,  "Whether `x` is infinite.") \
    OP(popcount,             1, integers, same,       4,  "The number of 1 bits in two's complement.") \
    OP(count_leading_zeros,  1, integers, same,       4,  "The number of 0 bits above the highest 1.")

/// Exact too, and written in the basic ops by kernel/passes/compound_ops.cpp.
#define FUSILE_COMPOUND_OP_LIST(OP) \
    OP(fmin,                 2, ordered,  same,       3,  "The lesser operand. NaN is dropped.") \
    OP(fmax,                 2, ordered,  same,       3,  "The greater operand. NaN is dropped.") \
    OP(round_away,           1, floats,   rounding,   6,  "The nearest whole number. Halves go away from 0.") \
    OP(signbit,              1, floats,   float_test, 1,  "Whether the sign bit is set, as it is in -0.") \
    OP(count_trailing_zeros, 1, integers, same,       6,  "The number of 0 bits below the lowest 1.")

/// Devices may differ in the last places of these, since some have them in a math library.
#define FUSILE_LIBRARY_FUNCTION_LIST(OP) \
    OP(rsqrt,                1, inexact,  inexact,    12, "`1 / sqrt(x)`.") \
    OP(cbrt,                 1, floats,   inexact,    48, "The real cube root.") \
    OP(exp,                  1, inexact,  inexact,    16, "e to the power `x`.") \
    OP(exp2,                 1, inexact,  inexact,    16, "2 to the power `x`.") \
    OP(expm1,                1, inexact,  inexact,    24, "`exp(x) - 1`, accurate near 0.") \
    OP(log,                  1, inexact,  inexact,    24, "The natural logarithm.") \
    OP(log2,                 1, inexact,  inexact,    28, "The logarithm to base 2.") \
    OP(log10,                1, inexact,  inexact,    28, "The logarithm to base 10.") \
    OP(log1p,                1, inexact,  inexact,    40, "`log(1 + x)`, accurate near 0.") \
    OP(sin,                  1, inexact,  inexact,    24, "The sine of radians.") \
    OP(cos,                  1, inexact,  inexact,    24, "The cosine of radians.") \
    OP(tan,                  1, inexact,  inexact,    36, "The tangent of radians.") \
    OP(asin,                 1, inexact,  inexact,    28, "The inverse sine.") \
    OP(acos,                 1, inexact,  inexact,    28, "The inverse cosine.") \
    OP(atan,                 1, inexact,  inexact,    28, "The inverse tangent.") \
    OP(atan2,                2, floats,   inexact,    44, "The angle of the point whose y is `a` and whose x is `b`.") \
    OP(sinh,                 1, inexact,  inexact,    40, "The hyperbolic sine.") \
    OP(cosh,                 1, inexact,  inexact,    32, "The hyperbolic cosine.") \
    OP(tanh,                 1, inexact,  inexact,    28, "The hyperbolic tangent.") \
    OP(asinh,                1, inexact,  inexact,    64, "The inverse hyperbolic sine.") \
    OP(acosh,                1, inexact,  inexact,    56, "The inverse hyperbolic cosine.") \
    OP(atanh,                1, inexact,  inexact,    56, "The inverse hyperbolic tangent.") \
    OP(erf,                  1, floats,   inexact,    28, "The error function.") \
    OP(erfc,                 1, floats,   inexact,    56, "`1 - erf(x)`, accurate for large `x`.") \
    OP(erfinv,               1, floats,   inexact,    60, "The inverse of `erf`.")

/// Approximate too, and written in the ops above by kernel/passes/math_functions.cpp.
#define FUSILE_DERIVED_FUNCTION_LIST(OP) \
    OP(exp10,                1, inexact,  inexact,    60, "10 to the power `x`.") \
    OP(sigmoid,              1, floats,   inexact,    28, "`1 / (1 + exp(-x))`.") \
    OP(logaddexp,            2, floats,   inexact,    64, "`log(exp(a) + exp(b))`, with no overflow on the way.") \
    OP(hypot,                2, floats,   inexact,    24, "`sqrt(a * a + b * b)`, with no overflow on the way.") \
    OP(rhypot,               2, floats,   inexact,    32, "`1 / hypot(a, b)`, with no overflow on the way.")

#define FUSILE_SCALAR_OP_LIST(OP) \
    FUSILE_BASIC_OP_LIST(OP) \
    FUSILE_COMPOUND_OP_LIST(OP) \
    FUSILE_LIBRARY_FUNCTION_LIST(OP) \
    FUSILE_DERIVED_FUNCTION_LIST(OP)

// clang-format on
