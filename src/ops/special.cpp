#include <fusile/special.hpp>

#include "kernel/special/special.hpp"
#include "ops/formulas.hpp"
#include "ops/table/op.hpp"

namespace fusile {
namespace {

using Exprs = std::span<const lang::Expr>;
namespace formula = lang::special;

template <Formula of_operands>
const graph::CompositeOp& define_special(const char* name, int operands = 1) {
    return graph::define_composite(
        {.name = name,
         .least_operands = operands,
         .result_type = [](const Application& x) { return type_of_formula(x, {}); },
         .decompose = by_formula<of_operands>});
}

template <lang::Expr (*function)(lang::Expr)>
lang::Expr of_one(Exprs x) {
    return function(x[0]);
}

template <lang::Expr (*function)(lang::Expr, lang::Expr)>
lang::Expr of_two(Exprs x) {
    return function(x[0], x[1]);
}

lang::Expr incomplete_beta(Exprs x) { return formula::betainc(x[0], x[1], x[2]); }

template <int order, bool is_scaled>
lang::Expr bessel(Exprs x) {
    return formula::bessel_i(order, x[0], is_scaled);
}

const auto& lgamma_op = define_special<of_one<formula::lgamma>>("lgamma");
const auto& digamma_op = define_special<of_one<formula::digamma>>("digamma");
const auto& gammainc_op = define_special<of_two<formula::gammainc>>("gammainc", 2);
const auto& gammaincc_op = define_special<of_two<formula::gammaincc>>("gammaincc", 2);
const auto& betainc_op = define_special<incomplete_beta>("betainc", 3);
const auto& ndtr_op = define_special<of_one<formula::ndtr>>("ndtr");
const auto& ndtri_op = define_special<of_one<formula::ndtri>>("ndtri");
const auto& i0_op = define_special<bessel<0, false>>("i0");
const auto& i1_op = define_special<bessel<1, false>>("i1");
const auto& i0e_op = define_special<bessel<0, true>>("i0e");
const auto& i1e_op = define_special<bessel<1, true>>("i1e");

Tensor add_special(const graph::CompositeOp& op, Operands operands) {
    const Call call(op.name, **operands.begin());
    const DType dtype = as_float(common_dtype(call, operands));
    require_kind(call, ir::Domain::floats, dtype);
    const Frame frame = common_frame(call, operands);
    std::vector<Tensor> tensors;
    for (const Operand* operand : operands)
        tensors.push_back(conform(call, *operand, widened(dtype), frame));
    return call.cast(add_composite(call, {&op}, tensors), dtype);
}

}  // namespace

Tensor lgamma(const Operand& x) { return add_special(lgamma_op, {&x}); }
Tensor digamma(const Operand& x) { return add_special(digamma_op, {&x}); }
Tensor gammainc(const Operand& a, const Operand& x) { return add_special(gammainc_op, {&a, &x}); }
Tensor gammaincc(const Operand& a, const Operand& x) { return add_special(gammaincc_op, {&a, &x}); }
Tensor betainc(const Operand& a, const Operand& b, const Operand& x) {
    return add_special(betainc_op, {&a, &b, &x});
}
Tensor ndtr(const Operand& x) { return add_special(ndtr_op, {&x}); }
Tensor ndtri(const Operand& p) { return add_special(ndtri_op, {&p}); }
Tensor i0(const Operand& x) { return add_special(i0_op, {&x}); }
Tensor i1(const Operand& x) { return add_special(i1_op, {&x}); }
Tensor i0e(const Operand& x) { return add_special(i0e_op, {&x}); }
Tensor i1e(const Operand& x) { return add_special(i1e_op, {&x}); }

FUSILE_OP(lgamma, "x, /", "The logarithm of the gamma function's magnitude.", elementwise);
FUSILE_OP(digamma, "x, /", "The derivative of `lgamma`.", elementwise);
FUSILE_OP(gammainc, "a, x, /", "The regularised lower incomplete gamma function.", elementwise);
FUSILE_OP(gammaincc, "a, x, /", "`1 - gammainc(a, x)`, accurate where that is small.", elementwise);
FUSILE_OP(betainc, "a, b, x, /", "The regularised incomplete beta function.", elementwise);
FUSILE_OP(ndtr, "x, /", "The standard normal distribution function.", elementwise);
FUSILE_OP(ndtri, "p, /", "The inverse of `ndtr`.", elementwise);
FUSILE_OP(i0, "x, /", "The modified Bessel function of order 0.", elementwise);
FUSILE_OP(i1, "x, /", "The modified Bessel function of order 1.", elementwise);
FUSILE_OP(i0e, "x, /", "`i0(x) * exp(-abs(x))`, without overflow.", elementwise);
FUSILE_OP(i1e, "x, /", "`i1(x) * exp(-abs(x))`, without overflow.", elementwise);

}  // namespace fusile
