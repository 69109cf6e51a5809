// Each complex number is two floats, the real one first, in memory too.

#include <numbers>

#include "core/error.hpp"
#include "lang/math/complex.hpp"
#include "lower/passes.hpp"
#include "lower/translator.hpp"

namespace fusile::lower {
namespace {

using ir::Op;
using lang::Complex;
using lang::Expr;

Complex complex_function(Op op, const Complex& z) {
    const DType part = z.real.dtype();
    switch (op) {
    case Op::negative: return -z;
    case Op::rint: return {rint(z.real), rint(z.imag)};
    case Op::sign: return sign(z);
    case Op::sqrt: return sqrt(z);
    case Op::rsqrt: return Complex{lang::constant(1, part), lang::constant(0, part)} / sqrt(z);
    case Op::exp: return exp(z);
    case Op::exp2: return exp(z * std::numbers::ln2);
    case Op::expm1: return expm1(z);
    case Op::log: return log(z);
    case Op::log2: return log(z) * std::numbers::log2e;
    case Op::log10: return log(z) * std::numbers::log10e;
    case Op::log1p: return log1p(z);
    case Op::sinh: return sinh(z);
    case Op::cosh: return cosh(z);
    case Op::tanh: return tanh(z);
    case Op::sin: return mirrored(sinh(mirrored(z)));
    case Op::cos: return cosh(Complex{-z.imag, z.real});
    case Op::tan: return mirrored(tanh(mirrored(z)));
    case Op::asin: return asin(z);
    case Op::acos: return acos(z);
    case Op::atan: return mirrored(atanh(mirrored(z)));
    case Op::asinh: return mirrored(asin(mirrored(z)));
    case Op::atanh: return atanh(z);
    case Op::acosh: {
        const Complex angle = acos(z);
        return {abs(angle.imag), copysign(angle.real, z.imag)};
    }
    default: internal_error(fmt::format("{} has no complex form", ir::info(op).name));
    }
}

Complex complex_op(Op op, std::span<const Parts> operands) {
    const auto z = [&](int i) { return Complex{operands[i][0], operands[i][1]}; };
    switch (op) {
    case Op::add: return z(0) + z(1);
    case Op::subtract: return z(0) - z(1);
    case Op::multiply: return z(0) * z(1);
    case Op::scale: return select(z(0).real == 0 && z(0).imag == 0, z(0), z(0) * z(1));
    case Op::divide: return z(0) / z(1);
    case Op::pow: return pow(z(0), z(1));
    case Op::fma: return fma(z(0), z(1), z(2));
    case Op::select: return select(operands[0][0], z(1), z(2));
    case Op::complex: return {operands[0][0], operands[1][0]};
    default: return complex_function(op, z(0));
    }
}

Expr real_result_of(Op op, std::span<const Parts> x, DType result) {
    switch (op) {
    case Op::real: return x[0][0];
    case Op::imag: return x[0][1];
    case Op::equal: return x[0][0] == x[1][0] && x[0][1] == x[1][1];
    case Op::not_equal: return x[0][0] != x[1][0] || x[0][1] != x[1][1];
    case Op::cast: return result == bool_ ? x[0][0] != 0 || x[0][1] != 0 : cast(x[0][0], result);
    default: return lang::apply_op(op, {x[0][0]}) || lang::apply_op(op, {x[0][1]});
    }
}

class ComplexNumbers final : public Translator {
public:
    using Translator::Translator;

private:
    bool changes(DType dtype) const override { return is_complex(dtype); }

    ir::Array array(std::uint64_t number) override {
        const ir::Array array = old().arrays[number];
        return changes(array.dtype)
                   ? ir::Array{real_like(array.dtype), array.space, 2 * array.length}
                   : array;
    }

    Parts constant(Number number) override {
        return with_zero_if(changes(number.dtype), lang::constant(number.real()));
    }

    Elements argument(std::uint64_t number, DType dtype, int width) override {
        return {with_zero_if(changes(dtype),
                             Translator::argument(number, real_like(dtype), width)[0][0])};
    }

    Parts apply(Op op, std::span<const Parts> x, DType operand, DType result) override {
        if (!changes(operand) && !changes(result)) return Translator::apply(op, x, operand, result);
        if (!changes(result)) return {real_result_of(op, x, result)};
        if (op == Op::cast) {
            return {cast(x[0][0], real_like(result)),
                    cast(changes(operand) ? x[0][1] : 0, real_like(result))};
        }
        const Complex z = complex_op(op, x);
        return {z.real, z.imag};
    }

    Elements access(const Access& access) override {
        return changes(access.dtype) ? access_in_pairs(access) : Translator::access(access);
    }

    static Parts with_zero_if(bool is_wanted, Expr real) {
        return is_wanted ? Parts{real, lang::constant(0, real.dtype())} : Parts{real};
    }
};

}  // namespace

ir::Kernel split_complex_numbers(const ir::Kernel& kernel) { return ComplexNumbers(kernel).run(); }

}  // namespace fusile::lower
