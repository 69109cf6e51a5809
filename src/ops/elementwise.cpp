#include <fusile/elementwise.hpp>

#include <fusile/math.hpp>

#include "api/weak.hpp"
#include "base/types/error.hpp"
#include "ops/apply.hpp"
#include "ops/table/op.hpp"

namespace fusile {
namespace {

using ir::Op;

Tensor logical(const char* name, Op op, Operands operands) {
    return apply_in(bool_, Call(name, **operands.begin()), op, operands);
}

Tensor rounded(const char* name, Op op, const Operand& x) {
    return is_inexact(x.tensor(name).dtype()) ? promoted(name, op, {&x}) : x.tensor(name);
}

// Whether a number among the operands may be past the range of the other's integers.
bool may_exceed(const Call& call, const Operand& number, const Operand& other, DType dtype) {
    if (!is_integer(dtype) || !are_numbers(call, {&number}) || are_numbers(call, {&other}))
        return false;
    if (number.number()) return !fits(*number.number(), dtype);
    const auto& [known, wide, size] = *as_weak(number.tensor(call.op()));
    if (size && always_fits(*size, dtype)) return false;
    const DType own = known ? known->value.dtype() : number.tensor(call.op()).dtype();
    return own != dtype && own != bool_;
}

// A number outside the range of an integer dtype compares with all its values as it does with 0.
Tensor compared(const Call& call, Op op, const Operand& a, const Operand& b) {
    const DType dtype = common_dtype(call, {&a, &b});
    const bool is_first = may_exceed(call, a, b, dtype);
    if (!is_first && !may_exceed(call, b, a, dtype)) return apply_in(dtype, call, op, {&a, &b});

    const Operand& given = is_first ? a : b;
    const Operand& integers = is_first ? b : a;
    const Tensor number =
        given.number() ? make_weak(call, {{{*given.number()}}}, integers.tensor(call.op()).device())
                       : given.tensor(call.op());
    const auto in_order = [&](DType in, const Operand& of_number, const Operand& other) {
        return is_first ? apply_in(in, call, op, {&of_number, &other})
                        : apply_in(in, call, op, {&other, &of_number});
    };
    Tensor fits = number >= Number::lowest(dtype).as_int64();
    if (dtype != uint64) fits = fits && number <= Number::highest(dtype).as_int64();
    return where(fits, in_order(dtype, where(fits, number, 0), integers),
                 in_order(int64, number, 0));
}

// `b op a`. Errors still name the operands in the caller's order.
Tensor mirrored(const char* name, Op op, const Operand& a, const Operand& b) {
    const Call call(name, a);
    common_dtype(call, {&a, &b});
    common_frame(call, {&a, &b});
    return compared(call, op, b, a);
}

Tensor by_rule(detail::Rule rule, const char* name, Op op, Operands x) {
    using enum detail::Rule;
    switch (rule) {
    case inexact:
    case float_test: return in_floats(name, op, x);
    case rounding: return rounded(name, op, *x[0]);
    case comparison: return compared({name, *x[0]}, op, *x[0], *x[1]);
    case same:
    case shift:
    case test: break;
    }
    return promoted(name, op, x);
}

}  // namespace

// clang-format off
#define FUSILE_ADDRESSES_1 {&x}
#define FUSILE_ADDRESSES_2 {&a, &b}
#define FUSILE_ADDRESSES_3 {&a, &b, &c}
#define FUSILE_SIGNATURE_1 "x, /"
#define FUSILE_SIGNATURE_2 "a, b, /"
#define FUSILE_SIGNATURE_3 "a, b, c, /"
#define FUSILE_DEFINE(name, arity, domain, rule, cost, meaning) \
    Tensor name(FUSILE_OPERANDS_##arity) { \
        return by_rule(detail::Rule::rule, #name, Op::name, FUSILE_ADDRESSES_##arity); \
    } \
    FUSILE_OP(name, FUSILE_SIGNATURE_##arity, meaning, elementwise);
FUSILE_SCALAR_OP_LIST(FUSILE_DEFINE)
#undef FUSILE_DEFINE
// clang-format on

Tensor astype(const Operand& x, DType dtype) {
    const Call call("astype", x);
    itemsize(dtype);  // throws for what is no dtype
    const Tensor& given = x.tensor(call.op());
    if (is_complex(given.dtype()) && !is_complex(dtype) && dtype != bool_) {
        fail<TypeError>("{}: {} would lose the imaginary parts of {}; take real or abs first",
                        call.op(), dtype, given.dtype());
    }
    return call.cast(given, dtype);
}

Tensor bitcast(const Operand& x, DType dtype) {
    const Call call("bitcast", x);
    const Tensor& given = x.tensor(call.op());
    if (given.dtype() == dtype) return given;
    if (!accepts(ir::Domain::reals, given.dtype()) || !accepts(ir::Domain::reals, dtype) ||
        itemsize(given.dtype()) != itemsize(dtype)) {
        fail<TypeError>("bitcast: {} and {} are not integers or floats of one width", given.dtype(),
                        dtype);
    }
    return call.add(graph::Elementwise{Op::bitcast}, {&given, 1}, {{dtype, given.dims()}});
}

Tensor where(const Operand& condition, const Operand& if_true, const Operand& if_false) {
    const Call call("where", condition);
    const DType dtype = common_dtype(call, {&if_true, &if_false});
    if (are_numbers(call, {&condition, &if_true, &if_false}))
        return apply_to_numbers(call, Op::select, dtype, {&condition, &if_true, &if_false});
    const Frame frame = common_frame(call, {&condition, &if_true, &if_false});
    return call.apply(Op::select,
                      {conform(call, condition, bool_, frame), conform(call, if_true, dtype, frame),
                       conform(call, if_false, dtype, frame)});
}

Tensor positive(const Operand& x) { return x.tensor("positive"); }

Tensor square(const Operand& x) { return promoted("square", Op::multiply, {&x, &x}); }

Tensor abs(const Operand& x) {
    const Call call("abs", x);
    const Tensor& given = x.tensor(call.op());
    if (is_complex(given.dtype())) return hypot(real(given), imag(given));
    return given.dtype() == bool_ ? given : promoted("abs", Op::abs, {&x});
}

Tensor complex(const Operand& real, const Operand& imag) {
    const Call call("complex", real);
    return apply_in(widened(as_float(common_dtype(call, {&real, &imag}))), call, Op::complex,
                    {&real, &imag});
}

Tensor real(const Operand& x) {
    return is_complex(x.tensor("real").dtype()) ? promoted("real", Op::real, {&x})
                                                : x.tensor("real");
}

Tensor imag(const Operand& x) {
    const Call call("imag", x);
    const Tensor& given = x.tensor(call.op());
    return is_complex(given.dtype()) ? promoted("imag", Op::imag, {&x})
                                     : call.constant_like(0, given);
}

Tensor conj(const Operand& x) {
    const Call call("conj", x);
    return is_complex(x.tensor(call.op()).dtype()) ? complex(real(x), -imag(x))
                                                   : x.tensor(call.op());
}

Tensor reciprocal(const Operand& x) {
    const Call call("reciprocal", x);
    return divide(1, x.tensor(call.op()));
}

Tensor clip(const Operand& x, const Operand& low, const Operand& high) {
    const Call call("clip", x);
    const DType dtype = common_dtype(call, {&x, &low, &high});
    const Operand raised(apply_in(dtype, call, Op::maximum, {&x, &low}));
    return apply_in(dtype, call, Op::minimum, {&raised, &high});
}

Tensor round(const Operand& x) { return rounded("round", Op::rint, x); }

Tensor greater(const Operand& a, const Operand& b) { return mirrored("greater", Op::less, a, b); }
Tensor greater_equal(const Operand& a, const Operand& b) {
    return mirrored("greater_equal", Op::less_equal, a, b);
}

Tensor isfinite(const Operand& x) {
    const Call call("isfinite", x);
    return !(isnan(x) || isinf(x));
}

Tensor logical_and(const Operand& a, const Operand& b) {
    return logical("logical_and", Op::bit_and, {&a, &b});
}
Tensor logical_or(const Operand& a, const Operand& b) {
    return logical("logical_or", Op::bit_or, {&a, &b});
}
Tensor logical_xor(const Operand& a, const Operand& b) {
    return logical("logical_xor", Op::bit_xor, {&a, &b});
}
Tensor logical_not(const Operand& x) { return logical("logical_not", Op::bit_not, {&x}); }

Tensor bitwise_and(const Operand& a, const Operand& b) {
    return promoted("bitwise_and", Op::bit_and, {&a, &b});
}
Tensor bitwise_or(const Operand& a, const Operand& b) {
    return promoted("bitwise_or", Op::bit_or, {&a, &b});
}
Tensor bitwise_xor(const Operand& a, const Operand& b) {
    return promoted("bitwise_xor", Op::bit_xor, {&a, &b});
}
Tensor bitwise_invert(const Operand& x) { return promoted("bitwise_invert", Op::bit_not, {&x}); }
Tensor bitwise_left_shift(const Operand& x, const Operand& count) {
    return promoted("bitwise_left_shift", Op::shift_left, {&x, &count});
}
Tensor bitwise_right_shift(const Operand& x, const Operand& count) {
    return promoted("bitwise_right_shift", Op::shift_right, {&x, &count});
}

FUSILE_OP(astype, "x, dtype, /", "Converts each element.");
FUSILE_OP(bitcast, "x, dtype, /", "The same bits as an integer or a float of the same width.");
FUSILE_OP(where, "condition, a, b, /", "`a` where the condition is not zero, else `b`.",
          elementwise);
FUSILE_OP(positive, "x, /", "`+x`.", elementwise);
FUSILE_OP(abs, "x, /", "The magnitude.", elementwise);
FUSILE_OP(square, "x, /", "`x * x`.", elementwise);
FUSILE_OP(reciprocal, "x, /", "`1 / x`.", elementwise);
FUSILE_OP(clip, "x, /, min, max", "`minimum(maximum(x, min), max)`.", elementwise);
FUSILE_OP(round, "x, /", "The nearest whole number. Halves go to even.", elementwise);
FUSILE_OP(complex, "real, imag, /", "Complex numbers from their parts.", elementwise);
FUSILE_OP(real, "x, /", "The real part.", elementwise);
FUSILE_OP(imag, "x, /", "The imaginary part.", elementwise);
FUSILE_OP(conj, "x, /", "The complex conjugate.", elementwise);
FUSILE_OP(greater, "a, b, /", "`a > b`.", elementwise);
FUSILE_OP(greater_equal, "a, b, /", "`a >= b`.", elementwise);
FUSILE_OP(isfinite, "x, /", "Whether `x` is neither infinite nor NaN.", elementwise);
FUSILE_OP(logical_and, "a, b, /", "Whether neither operand is zero.", elementwise);
FUSILE_OP(logical_or, "a, b, /", "Whether either operand is not zero.", elementwise);
FUSILE_OP(logical_xor, "a, b, /", "Whether exactly one operand is zero.", elementwise);
FUSILE_OP(logical_not, "x, /", "Whether `x` is zero.", elementwise);
FUSILE_OP(bitwise_and, "a, b, /", "The bits that are set in both.", elementwise);
FUSILE_OP(bitwise_or, "a, b, /", "The bits that are set in either.", elementwise);
FUSILE_OP(bitwise_xor, "a, b, /", "The bits that differ.", elementwise);
FUSILE_OP(bitwise_invert, "x, /", "Flips every bit.", elementwise);
FUSILE_OP(bitwise_left_shift, "x, count, /", "`x << count`, for any count.", elementwise);
FUSILE_OP(bitwise_right_shift, "x, count, /", "`x >> count`, for any count.", elementwise);

}  // namespace fusile
