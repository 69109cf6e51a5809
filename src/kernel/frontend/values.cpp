// Traced values, the ops on them, and the same ops on the host.

#include <algorithm>
#include <array>
#include <cstring>

#include "base/types/error.hpp"
#include "kernel/dsl/control.hpp"
#include "kernel/dsl/trace.hpp"
#include "kernel/frontend/tracer.hpp"

namespace fusile::detail {
namespace {

using frontend::expr;
using frontend::id_of;
using frontend::Tracer;
using ir::Op;
using lang::Expr;

Expr compare_integers(Op op, Expr a, Expr b) {
    if (a.dtype() != uint64 && b.dtype() != uint64) {
        const DType both = result_type(a.dtype(), b.dtype());
        return lang::apply_op(op, {cast(a, both), cast(b, both)});
    }
    const Expr as_unsigned = lang::apply_op(op, {cast(a, uint64), cast(b, uint64)});
    if (is_signed_integer(a.dtype())) return select(a < 0, op != Op::equal, as_unsigned);
    return select(b < 0, op == Op::not_equal, as_unsigned);
}

// Every count that is out of range shifts all the bits out, so the count can be clamped.
Expr shift(Op op, Expr x, Expr count) {
    return lang::apply_op(
        op, {x, cast(minimum(bitcast(count, unsigned_like(count.dtype())), 64), x.dtype())});
}

void require_well_typed(Op op, std::span<const DType> operands, DType result) {
    if (ir::is_well_typed(op, operands, result)) return;
    if (op == Op::bitcast)
        fail<TypeError>("bitcast: {} and {} are not integers or floats of one width", operands[0],
                        result);
    fail<TypeError>("{} does not take {} values; convert them with fu::cast", ir::info(op).name,
                    operands.back());
}

}  // namespace

// A Traced is a plain SSA value until it is assigned in a deeper block, or read in a deeper loop,
// where a later assignment could change it. Then it becomes a variable of the block that made it.
Traced::Traced(Id value) : value_(value), home_(Tracer::current().block()) {
    frontend::require_room();
}

Traced& Traced::operator=(const Traced& other) {
    if (this == &other) return *this;
    const Id value = other.get();
    Tracer::current().require_open(home_);
    if (variable_ || lang::builder().depth() > home_.depth) {
        lang::Variable::of(expr(variable()).id()).set(expr(value));
    } else {
        value_ = value;
    }
    return *this;
}

Id Traced::get() const {
    Tracer::current().require_open(home_);
    if (!variable_ && lang::builder().loop_depth() <= home_.depth) return value_;
    return id_of(lang::Variable::of(expr(variable()).id()).get());
}

Id Traced::variable() const {
    if (!variable_) variable_ = static_cast<Id>(lang::Variable(expr(value_), home_.depth).id());
    return *variable_;
}

bool is_tracing() { return Tracer::exists(); }

Id constant(Scalar number, DType dtype, bool may_wrap) {
    Tracer::current();
    if (!may_wrap && is_integer(dtype) && is_integer(number.dtype()) && !fits(number, dtype)) {
        fail<ValueError>("{} does not fit {}; use a wider type, or fu::from_int to wrap it",
                         to_string(Number::from(number, number.dtype())), dtype);
    }
    return id_of(lang::constant(number, dtype));
}

Id extreme(DType dtype, bool is_greatest) {
    Tracer::current();
    Number number = is_greatest ? Number::highest(dtype) : Number::lowest(dtype);
    if (is_float(dtype)) --number.bits;
    return id_of(lang::constant(number));
}

Id apply_traced(Op op, const std::vector<Id>& operands, DType result) {
    std::vector<Expr> x;
    std::vector<DType> dtypes;
    for (const Id operand : operands) dtypes.push_back(x.emplace_back(expr(operand)).dtype());
    if (x.size() == 2 && dtypes[0] != dtypes[1]) {
        return id_of(result == bool_ ? compare_integers(op, x[0], x[1])
                                     : shift(op, cast(x[0], result), x[1]));
    }
    require_well_typed(op, dtypes, result);
    return id_of(lang::apply_op(op, x, result));
}

void apply_on_host(Op op, std::initializer_list<Scalar> operands, DType from, DType to,
                   void* result) {
    std::array<Number, 3> numbers;
    std::array<DType, 3> dtypes{};
    std::ranges::transform(operands, numbers.begin(),
                           [&](Scalar x) { return Number::from(x, from); });
    dtypes.fill(from);
    require_well_typed(op, {dtypes.data(), operands.size()}, to);
    const Number value = ir::evaluate(op, {numbers.data(), operands.size()}, to);
    std::memcpy(result, &value.bits, itemsize(to));
}

}  // namespace fusile::detail
