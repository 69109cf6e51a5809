// The scalar ops, shared by tensor graphs and kernels. Each is total: every operand has a result.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "core/number.hpp"

namespace fusile::ir {

enum class Op : std::uint8_t {
    // Conversions
    cast,
    bitcast,
    truncate,  // float to integer without saturation: out of range, some unspecified value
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
    floor,
    ceil,
    trunc,
    rint,
    sqrt,
    fence,  // the operand itself, which no compiler may reassociate with what uses it
    // Bits; on bool, logic
    bit_and,
    bit_or,
    bit_xor,
    bit_not,
    shift_left,
    shift_right,
    // Tests
    equal,
    not_equal,
    less,
    less_equal,
    isnan,
    select,
    // Math functions
    rsqrt,
    exp,
    log,
    sin,
    cos,
    tanh,
    erf,
};

inline constexpr int op_count = static_cast<int>(Op::erf) + 1;

/// The dtypes that an op's operands may have.
enum class Domain : std::uint8_t { any, numbers, floats, integers, integers_and_bool };

/// How the result's dtype follows from the operands'.
enum class Signature : std::uint8_t {
    same,        // all operands and the result agree
    predicate,   // the operands agree, and the result is bool
    selection,   // a bool, then two operands that agree with the result
    conversion,  // the result's dtype is given
};

enum class Accuracy : std::uint8_t {
    exact,        // every device gives the same bits
    approximate,  // devices may differ in the last places, so it is never folded
};

struct OpInfo {
    Op op;
    std::string_view name;
    int arity;
    Domain domain;
    Signature signature;
    Accuracy accuracy;
    int cost;  // in additions; fusion weighs recomputing against storing with it
    Number (*evaluate)(std::span<const Number> operands, DType result);
};

const OpInfo& info(Op op);

bool accepts(Domain domain, DType dtype);

/// The dtype of a result. Not for conversions.
DType result_dtype(Op op, std::span<const DType> operands);

/// Whether the op takes these operands and gives this result.
bool is_well_typed(Op op, std::span<const DType> operands, DType result);

/// The op's meaning. Math functions are the C library's, in float64, rounded to the dtype.
inline Number evaluate(Op op, std::span<const Number> operands, DType result) {
    return info(op).evaluate(operands, result);
}

}  // namespace fusile::ir
