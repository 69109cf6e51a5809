#include <fusile/elementwise.hpp>

#include <fusile/math.hpp>

#include "api/weak.hpp"
#include "base/types/error.hpp"
#include "ops/apply.hpp"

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
    const std::optional<HostNumber>& known = as_weak(number.tensor(call.op()))->known;
    const DType own = known ? known->value.dtype() : number.tensor(call.op()).dtype();
    return own != dtype && own != bool_;
}

// A number past the range of the integers lies on one side of them all, the same as of 0.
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

}  // namespace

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
    return call.add(graph::Elementwise{Op::bitcast}, {&given, 1}, {{dtype, given.shape()}});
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

Tensor add(const Operand& a, const Operand& b) { return promoted("add", Op::add, {&a, &b}); }
Tensor subtract(const Operand& a, const Operand& b) {
    return promoted("subtract", Op::subtract, {&a, &b});
}
Tensor multiply(const Operand& a, const Operand& b) {
    return promoted("multiply", Op::multiply, {&a, &b});
}
Tensor positive(const Operand& x) { return x.tensor("positive"); }

Tensor negative(const Operand& x) { return promoted("negative", Op::negative, {&x}); }
Tensor square(const Operand& x) { return promoted("square", Op::multiply, {&x, &x}); }

Tensor abs(const Operand& x) {
    const Call call("abs", x);
    const Tensor& given = x.tensor(call.op());
    if (is_complex(given.dtype())) return hypot(real(given), imag(given));
    return given.dtype() == bool_ ? given : promoted("abs", Op::abs, {&x});
}

Tensor fma(const Operand& a, const Operand& b, const Operand& c) {
    return in_floats("fma", Op::fma, {&a, &b, &c});
}
Tensor mul_hi(const Operand& a, const Operand& b) {
    return promoted("mul_hi", Op::mul_hi, {&a, &b});
}

Tensor sign(const Operand& x) { return promoted("sign", Op::sign, {&x}); }
Tensor signbit(const Operand& x) { return in_floats("signbit", Op::signbit, {&x}); }
Tensor copysign(const Operand& a, const Operand& b) {
    return in_floats("copysign", Op::copysign, {&a, &b});
}
Tensor nextafter(const Operand& a, const Operand& b) {
    return in_floats("nextafter", Op::nextafter, {&a, &b});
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

Tensor divide(const Operand& a, const Operand& b) {
    return in_floats("divide", Op::divide, {&a, &b});
}
Tensor floor_divide(const Operand& a, const Operand& b) {
    return promoted("floor_divide", Op::floor_divide, {&a, &b});
}
Tensor remainder(const Operand& a, const Operand& b) {
    return promoted("remainder", Op::remainder, {&a, &b});
}
Tensor quotient(const Operand& a, const Operand& b) {
    return promoted("quotient", Op::quotient, {&a, &b});
}
Tensor fmod(const Operand& a, const Operand& b) { return promoted("fmod", Op::fmod, {&a, &b}); }

Tensor minimum(const Operand& a, const Operand& b) {
    return promoted("minimum", Op::minimum, {&a, &b});
}
Tensor maximum(const Operand& a, const Operand& b) {
    return promoted("maximum", Op::maximum, {&a, &b});
}
Tensor fmin(const Operand& a, const Operand& b) { return promoted("fmin", Op::fmin, {&a, &b}); }
Tensor fmax(const Operand& a, const Operand& b) { return promoted("fmax", Op::fmax, {&a, &b}); }
Tensor relu(const Operand& x) { return promoted("relu", Op::relu, {&x}); }

Tensor clip(const Operand& x, const Operand& low, const Operand& high) {
    const Call call("clip", x);
    const DType dtype = common_dtype(call, {&x, &low, &high});
    const Operand raised(apply_in(dtype, call, Op::maximum, {&x, &low}));
    return apply_in(dtype, call, Op::minimum, {&raised, &high});
}

Tensor floor(const Operand& x) { return rounded("floor", Op::floor, x); }
Tensor ceil(const Operand& x) { return rounded("ceil", Op::ceil, x); }
Tensor trunc(const Operand& x) { return rounded("trunc", Op::trunc, x); }
Tensor round(const Operand& x) { return rounded("round", Op::rint, x); }
Tensor rint(const Operand& x) { return rounded("rint", Op::rint, x); }
Tensor round_away(const Operand& x) { return rounded("round_away", Op::round_away, x); }

Tensor equal(const Operand& a, const Operand& b) { return compared({"equal", a}, Op::equal, a, b); }
Tensor not_equal(const Operand& a, const Operand& b) {
    return compared({"not_equal", a}, Op::not_equal, a, b);
}
Tensor less(const Operand& a, const Operand& b) { return compared({"less", a}, Op::less, a, b); }
Tensor less_equal(const Operand& a, const Operand& b) {
    return compared({"less_equal", a}, Op::less_equal, a, b);
}
Tensor greater(const Operand& a, const Operand& b) { return mirrored("greater", Op::less, a, b); }
Tensor greater_equal(const Operand& a, const Operand& b) {
    return mirrored("greater_equal", Op::less_equal, a, b);
}
Tensor isnan(const Operand& x) { return in_floats("isnan", Op::isnan, {&x}); }
Tensor isinf(const Operand& x) { return in_floats("isinf", Op::isinf, {&x}); }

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
Tensor popcount(const Operand& x) { return promoted("popcount", Op::popcount, {&x}); }
Tensor count_leading_zeros(const Operand& x) {
    return promoted("count_leading_zeros", Op::count_leading_zeros, {&x});
}
Tensor count_trailing_zeros(const Operand& x) {
    return promoted("count_trailing_zeros", Op::count_trailing_zeros, {&x});
}

}  // namespace fusile
