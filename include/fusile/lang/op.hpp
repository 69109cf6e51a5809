// The scalar ops by number, for the kernel language's templates. Programs never name them.
#pragma once

#include <cstdint>

#include <fusile/scalar_op_list.hpp>

// clang-format off

/// The ops of the IR that have no public function, or one with logic of its own. The columns are
/// the fields of `ir::OpInfo`.
#define FUSILE_INTERNAL_OP_LIST(OP) \
    OP(cast,          1, any,               conversion, exact,       1) \
    OP(bitcast,       1, reals,             conversion, exact,       0) \
    /* From float to integer without saturation: out of range, some unspecified value. */ \
    OP(truncate,      1, floats,            conversion, exact,       1) \
    OP(complex,       2, floats,            joining,    exact,       0) \
    OP(real,          1, complexes,         parting,    exact,       0) \
    OP(imag,          1, complexes,         parting,    exact,       0) \
    OP(select,        3, any,               selection,  exact,       1) \
    OP(abs,           1, reals,             same,       exact,       1) \
    OP(pow,           2, inexact,           same,       approximate, 100) \
    OP(integer_power, 2, integers,          same,       exact,       40) \
    /* The operand itself, which no compiler may reassociate with what uses it. */ \
    OP(fence,         1, floats,            same,       exact,       1) \
    /* A product that is 0 where its first operand is, even if the second is not finite. */ \
    OP(scale,         2, inexact,           same,       exact,       3) \
    OP(bit_and,       2, integers_and_bool, same,       exact,       1) \
    OP(bit_or,        2, integers_and_bool, same,       exact,       1) \
    OP(bit_xor,       2, integers_and_bool, same,       exact,       1) \
    OP(bit_not,       1, integers_and_bool, same,       exact,       1) \
    OP(shift_left,    2, integers,          same,       exact,       1) \
    OP(shift_right,   2, integers,          same,       exact,       1) \
    /* The dot product of the four bytes of two int32s. The first's are unsigned. */ \
    OP(dot_bytes,     2, integers,          same,       exact,       1) \
    /* 64 random bits from a key and a counter, by Threefry-2x32 with 20 rounds. */ \
    OP(threefry,      2, integers,          same,       exact,       80)

// clang-format on

namespace fusile::ir {

/// The numbers change whenever an op is added, so files name ops by `ir::info(op).name`.
enum class Op : std::uint8_t {
#define FUSILE_ENUMERATOR(name, ...) name,
    FUSILE_INTERNAL_OP_LIST(FUSILE_ENUMERATOR) FUSILE_SCALAR_OP_LIST(FUSILE_ENUMERATOR)
#undef FUSILE_ENUMERATOR
};

#define FUSILE_COUNT(...) +1  // NOLINT(bugprone-macro-parentheses)
inline constexpr int op_count =
    FUSILE_INTERNAL_OP_LIST(FUSILE_COUNT) FUSILE_SCALAR_OP_LIST(FUSILE_COUNT);
#undef FUSILE_COUNT

}  // namespace fusile::ir

namespace fusile::detail {

/// How a scalar op's public function takes its operands, and what it gives.
enum class Rule : std::uint8_t {
    same,        // the result has the operands' type
    inexact,     // likewise, but a tensor's or the host's integers become floats
    rounding,    // likewise, but integers stay as they are
    shift,       // the count may be any integer
    test,        // the result is a bool
    float_test,  // likewise, but a tensor's or the host's integers become floats
    comparison,  // the result is a bool, and integers of any two types are compared exactly
};

}  // namespace fusile::detail
