#include <fusile/elementwise.hpp>

#include <limits>

#include "core/error.hpp"
#include "tensor/promotion.hpp"

namespace fusile {
namespace {

using ir::Op;

Tensor apply_in(DType dtype, const Call& call, Op op, Operands operands) {
    if (!ir::accepts(ir::info(op).domain, dtype)) {
        fail<TypeError>("{}: {} operands are not supported; convert them with astype", call.op(),
                        dtype);
    }
    const Frame frame = common_frame(call, operands);
    std::vector<Tensor> tensors;
    tensors.reserve(operands.size());
    for (const Operand* operand : operands)
        tensors.push_back(conform(call, *operand, dtype, frame));
    return call.apply(op, tensors);
}

// As in NumPy, bools add as `or` and multiply as `and`.
Op for_bools(Op op) { return op == Op::add ? Op::bit_or : op == Op::multiply ? Op::bit_and : op; }

Tensor promoted(const char* name, Op op, Operands operands) {
    const Call call(name, **operands.begin());
    const DType dtype = common_dtype(call, operands);
    return apply_in(dtype, call, dtype == bool_ ? for_bools(op) : op, operands);
}

Tensor in_floats(const char* name, Op op, Operands operands) {
    const Call call(name, **operands.begin());
    return apply_in(as_float(common_dtype(call, operands)), call, op, operands);
}

Tensor logical(const char* name, Op op, Operands operands) {
    return apply_in(bool_, Call(name, **operands.begin()), op, operands);
}

Tensor rounded(const char* name, Op op, const Operand& x) {
    return is_float(x.tensor(name).dtype()) ? promoted(name, op, {&x}) : x.tensor(name);
}

// `b op a`. Errors still name the operands in the caller's order.
Tensor mirrored(const char* name, Op op, const Operand& a, const Operand& b) {
    const Call call(name, a);
    const DType dtype = common_dtype(call, {&a, &b});
    common_frame(call, {&a, &b});
    return apply_in(dtype, call, op, {&b, &a});
}

}  // namespace

Tensor astype(const Operand& x, DType dtype) {
    const Call call("astype", x);
    itemsize(dtype);  // throws for what is no dtype
    return call.cast(x.tensor(call.op()), dtype);
}

Tensor where(const Operand& condition, const Operand& if_true, const Operand& if_false) {
    const Call call("where", condition);
    const DType dtype = common_dtype(call, {&if_true, &if_false});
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
Tensor negative(const Operand& x) { return promoted("negative", Op::negative, {&x}); }
Tensor square(const Operand& x) { return promoted("square", Op::multiply, {&x, &x}); }

Tensor abs(const Operand& x) {
    return x.tensor("abs").dtype() == bool_ ? x.tensor("abs") : promoted("abs", Op::abs, {&x});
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

Tensor floor(const Operand& x) { return rounded("floor", Op::floor, x); }
Tensor ceil(const Operand& x) { return rounded("ceil", Op::ceil, x); }
Tensor trunc(const Operand& x) { return rounded("trunc", Op::trunc, x); }
Tensor round(const Operand& x) { return rounded("round", Op::rint, x); }

Tensor sqrt(const Operand& x) { return in_floats("sqrt", Op::sqrt, {&x}); }
Tensor rsqrt(const Operand& x) { return in_floats("rsqrt", Op::rsqrt, {&x}); }
Tensor exp(const Operand& x) { return in_floats("exp", Op::exp, {&x}); }
Tensor log(const Operand& x) { return in_floats("log", Op::log, {&x}); }
Tensor sin(const Operand& x) { return in_floats("sin", Op::sin, {&x}); }
Tensor cos(const Operand& x) { return in_floats("cos", Op::cos, {&x}); }
Tensor tanh(const Operand& x) { return in_floats("tanh", Op::tanh, {&x}); }
Tensor erf(const Operand& x) { return in_floats("erf", Op::erf, {&x}); }

Tensor equal(const Operand& a, const Operand& b) { return promoted("equal", Op::equal, {&a, &b}); }
Tensor not_equal(const Operand& a, const Operand& b) {
    return promoted("not_equal", Op::not_equal, {&a, &b});
}
Tensor less(const Operand& a, const Operand& b) { return promoted("less", Op::less, {&a, &b}); }
Tensor less_equal(const Operand& a, const Operand& b) {
    return promoted("less_equal", Op::less_equal, {&a, &b});
}
Tensor greater(const Operand& a, const Operand& b) { return mirrored("greater", Op::less, a, b); }
Tensor greater_equal(const Operand& a, const Operand& b) {
    return mirrored("greater_equal", Op::less_equal, a, b);
}
Tensor isnan(const Operand& x) { return in_floats("isnan", Op::isnan, {&x}); }

Tensor isinf(const Operand& x) {
    const Call call("isinf", x);
    const Tensor size = in_floats(call.op(), Op::abs, {&x});
    return call.apply(Op::equal,
                      {size, call.constant_like(std::numeric_limits<double>::infinity(), size)});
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

}  // namespace fusile
