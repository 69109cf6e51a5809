#include "kernel/dsl/expr.hpp"

#include <algorithm>
#include <utility>

#include "base/types/error.hpp"
#include "kernel/dsl/trace.hpp"

namespace fusile::lang {

using ir::Kind;
using ir::Op;

ir::Id Expr::id() const {
    expect(!is_number(), "a plain number is used where a dtype is needed");
    return std::get<ir::Id>(state_);
}

DType Expr::dtype() const { return builder()[id()].dtype; }

Expr Expr::as(DType wanted) const {
    if (is_number()) return constant(std::get<Scalar>(state_), wanted);
    if (dtype() != wanted) {
        fail<TypeError>("a {} value is used where {} is needed; convert it with cast", dtype(),
                        wanted);
    }
    return *this;
}

Expr emit(ir::Instruction instruction) { return Expr::of(builder().add(std::move(instruction))); }

Expr constant(Number value) {
    return Expr::of(builder().add_at(
        0, {.kind = Kind::constant, .dtype = value.dtype, .immediate = value.bits}));
}

Expr apply_op(Op op, std::span<const Expr> operands) {
    const std::size_t conditions = ir::info(op).signature == ir::Signature::selection ? 1 : 0;
    const auto values = operands.subspan(conditions);
    const auto traced =
        std::find_if(values.begin(), values.end(), [](Expr x) { return !x.is_number(); });
    expect(traced != values.end(), "an op has only plain numbers for operands");
    const DType dtype = traced->dtype();
    if (!ir::accepts(ir::info(op).domain, dtype)) {
        fail<TypeError>("{} does not take {} values; convert them with fu::cast", ir::info(op).name,
                        dtype);
    }

    ir::Instruction result{
        .kind = Kind::apply, .dtype = ir::result_dtype(op, {&dtype, 1}), .op = op};
    result.operands.reserve(operands.size());
    for (std::size_t i = 0; i < operands.size(); ++i) {
        result.operands.push_back(operands[i].as(i < conditions ? bool_ : dtype).id());
    }
    return emit(std::move(result));
}

Expr apply_op(Op op, std::span<const Expr> operands, DType result) {
    if (ir::info(op).signature != ir::Signature::conversion) return apply_op(op, operands);
    const Expr x = operands.front();
    if (x.is_number() || x.dtype() == result) return x.as(result);
    return emit({.kind = Kind::apply, .dtype = result, .op = op, .operands = {x.id()}});
}

Expr cast(Expr x, DType dtype) { return apply_op(Op::cast, {&x, 1}, dtype); }
Expr bitcast(Expr x, DType dtype) { return apply_op(Op::bitcast, {&x, 1}, dtype); }
Expr truncate(Expr x, DType dtype) { return apply_op(Op::truncate, {&x, 1}, dtype); }

Expr operator/(Expr a, Expr b) {
    return apply_op(is_inexact((a.is_number() ? b : a).dtype()) ? Op::divide : Op::quotient,
                    {a, b});
}

}  // namespace fusile::lang
