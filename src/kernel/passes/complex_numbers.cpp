// Lowers each complex number to two floats, the real part first, both in registers and in memory.

#include <numbers>

#include "base/types/error.hpp"
#include "kernel/ir/families.hpp"
#include "kernel/math/complex.hpp"
#include "kernel/passes/passes.hpp"
#include "kernel/passes/translator.hpp"

namespace fusile::lower {
namespace {

using ir::Op;
using lang::Complex;
using lang::Expr;

/// Lowers an op that has a complex operand or result.
Parts complex_op(Op op, std::span<const Parts> x, DType result) {
    const auto parts = [](const Complex& value) { return Parts{value.real, value.imag}; };
    const auto z = [&](int i) { return Complex{x[i][0], x[i][1]}; };
    const DType part = real_like(result);
    switch (op) {
    case Op::cast:
        if (result == bool_) return {z(0).real != 0 || z(0).imag != 0};
        if (!is_complex(result)) return {cast(z(0).real, result)};
        return {cast(x[0][0], part), cast(x[0].size() > 1 ? x[0][1] : 0, part)};
    case Op::complex: return {x[0][0], x[1][0]};
    case Op::real: return {z(0).real};
    case Op::imag: return {z(0).imag};
    case Op::equal: return {z(0).real == z(1).real && z(0).imag == z(1).imag};
    case Op::not_equal: return {z(0).real != z(1).real || z(0).imag != z(1).imag};
    case Op::isnan:
    case Op::isinf: return {lang::apply_op(op, {z(0).real}) || lang::apply_op(op, {z(0).imag})};
    case Op::select: return parts(select(x[0][0], z(1), z(2)));
    case Op::add: return parts(z(0) + z(1));
    case Op::subtract: return parts(z(0) - z(1));
    case Op::multiply: return parts(z(0) * z(1));
    case Op::scale: return parts(select(z(0).real == 0 && z(0).imag == 0, z(0), z(0) * z(1)));
    case Op::divide: return parts(z(0) / z(1));
    case Op::pow: return parts(pow(z(0), z(1)));
    case Op::fma: return parts(fma(z(0), z(1), z(2)));
    case Op::negative: return parts(-z(0));
    case Op::rint: return {rint(z(0).real), rint(z(0).imag)};
    case Op::sign: return parts(sign(z(0)));
    case Op::sqrt: return parts(sqrt(z(0)));
    case Op::rsqrt:
        return parts(Complex{lang::constant(1, part), lang::constant(0, part)} / sqrt(z(0)));
    case Op::exp: return parts(exp(z(0)));
    case Op::exp2: return parts(exp(z(0) * std::numbers::ln2));
    case Op::expm1: return parts(expm1(z(0)));
    case Op::log: return parts(log(z(0)));
    case Op::log2: return parts(log(z(0)) * std::numbers::log2e);
    case Op::log10: return parts(log(z(0)) * std::numbers::log10e);
    case Op::log1p: return parts(log1p(z(0)));
    case Op::sinh: return parts(sinh(z(0)));
    case Op::cosh: return parts(cosh(z(0)));
    case Op::tanh: return parts(tanh(z(0)));
    case Op::sin: return parts(mirrored(sinh(mirrored(z(0)))));
    case Op::cos: return parts(cosh(Complex{-z(0).imag, z(0).real}));
    case Op::tan: return parts(mirrored(tanh(mirrored(z(0)))));
    case Op::asin: return parts(asin(z(0)));
    case Op::acos: return parts(acos(z(0)));
    case Op::atan: return parts(mirrored(atanh(mirrored(z(0)))));
    case Op::asinh: return parts(mirrored(asin(mirrored(z(0)))));
    case Op::atanh: return parts(atanh(z(0)));
    case Op::acosh: {
        const Complex angle = acos(z(0));
        return {abs(angle.imag), copysign(angle.real, z(0).imag)};
    }
    case FUSILE_TRUNCATED_DIVISION_OPS:
    case FUSILE_FLOORED_DIVISION_OPS:
    case FUSILE_MIN_MAX_OPS:
    case FUSILE_LOGIC_OPS:
    case FUSILE_SHIFT_OPS:
    case FUSILE_BIT_COUNT_OPS:
    case Op::bitcast:
    case Op::truncate:
    case Op::mul_hi:
    case Op::dot_bytes:
    case Op::abs:
    case Op::copysign:
    case Op::relu:
    case Op::nextafter:
    case Op::integer_power:
    case Op::floor:
    case Op::ceil:
    case Op::trunc:
    case Op::fence:
    case Op::threefry:
    case Op::less:
    case Op::less_equal:
    case Op::cbrt:
    case Op::atan2:
    case Op::erf:
    case Op::erfc:
    case Op::erfinv:
        FUSILE_COMPOUND_OP_LIST(FUSILE_CASE)
        FUSILE_DERIVED_FUNCTION_LIST(FUSILE_CASE) break;
    }
    internal_error(fmt::format("{} has no complex form", ir::info(op).name));
}

class ComplexNumbers final : public Translator {
public:
    using Translator::Translator;

private:
    bool changes(DType dtype) const override { return is_complex(dtype); }

    ir::Array array(std::uint64_t number) override {
        ir::Array array = old().arrays[number];
        if (!changes(array.dtype)) return array;
        array.dtype = real_like(array.dtype);
        array.length *= 2;
        array.streaming = false;
        return array;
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
        return complex_op(op, x, result);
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
