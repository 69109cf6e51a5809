// The scalar ops, shared by tensor graphs and kernels. Each is total: every operand has a result.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include <fusile/lang/op.hpp>

#include "base/types/number.hpp"

namespace fusile::ir {

/// The dtypes that an op's operands may have, as a set of kinds.
enum class Domain : std::uint8_t {
    bools = 1,
    integers = 2,
    floats = 4,
    complexes = 8,
    integers_and_bool = bools | integers,
    reals = integers | floats,
    ordered = bools | reals,
    inexact = floats | complexes,
    numbers = reals | complexes,
    any = bools | numbers,
};

/// How the result's dtype follows from the operands'.
enum class Signature : std::uint8_t {
    same,        // all operands and the result agree
    predicate,   // the operands agree, and the result is bool
    selection,   // a bool, then two operands that agree with the result
    conversion,  // the result's dtype is given
    joining,     // the operands agree, and the result is the complex dtype with such parts
    parting,     // the result has the dtype of the operand's parts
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

/// Whether it is in `FUSILE_DERIVED_FUNCTION_LIST`.
bool is_derived(Op op);

bool accepts(Domain domain, DType dtype);

/// The dtype of a result. Not for conversions.
DType result_dtype(Op op, std::span<const DType> operands);

/// Whether the op takes these operands and gives this result.
bool is_well_typed(Op op, std::span<const DType> operands, DType result);

/// The op's meaning for real operands. Math functions are the C library's, in float64, rounded to
/// the dtype. Complex numbers are lowered to their parts before anything evaluates them.
inline Number evaluate(Op op, std::span<const Number> operands, DType result) {
    return info(op).evaluate(operands, result);
}

}  // namespace fusile::ir
