// Lowers each 64-bit integer to two words, the low one first, both in registers and in memory.

#include "base/types/error.hpp"
#include "kernel/ir/families.hpp"
#include "kernel/passes/passes.hpp"
#include "kernel/passes/translator.hpp"
#include "kernel/passes/word_pair.hpp"

namespace fusile::lower {
namespace {

using ir::Op;
using lang::Expr;

bool is_wide(DType dtype) { return dtype == int64 || dtype == uint64; }

WordPair pair_of(const Parts& parts) { return {parts[0], parts[1]}; }
Parts parts_of(const WordPair& pair) { return {pair.low, pair.high}; }

Parts convert_wide(const Parts& x, DType from, DType to) {
    if (is_wide(from) && is_wide(to)) return x;
    if (is_wide(to))
        return parts_of(is_float(from) ? WordPair::truncate(x[0]) : WordPair::extend(x[0]));
    if (!is_float(to)) return {cast(x[0], to)};
    const WordPair pair = pair_of(x);
    if (from == uint64) return {pair.to_float32()};
    const Expr size = pair.absolute().to_float32();
    return {select(pair.is_negative(), -size, size)};
}

WordPair wide_quotient(const WordPair& a, const WordPair& b, bool is_signed) {
    if (!is_signed) return a / b;
    const WordPair size = a.absolute() / b.absolute();
    return select(a.is_negative() != b.is_negative(), -size, size);
}

/// Lowers an op that has a 64-bit integer for an operand or its result.
Parts wide_op(Op op, std::span<const Parts> x, DType operand, DType result) {
    const bool is_signed = operand == int64;
    const auto a = [&] { return pair_of(x[0]); };
    const auto b = [&] { return pair_of(x[1]); };
    switch (op) {
    case FUSILE_CONVERSION_OPS: return convert_wide(x[0], operand, result);
    case Op::select: return parts_of(select(x[0][0], pair_of(x[1]), pair_of(x[2])));
    case Op::negative: return parts_of(-a());
    case Op::abs: return is_signed ? parts_of(a().absolute()) : x[0];
    case Op::add: return parts_of(a() + b());
    case Op::subtract: return parts_of(a() - b());
    case Op::multiply: return parts_of(a() * b());
    case Op::quotient: return parts_of(wide_quotient(a(), b(), is_signed));
    case Op::fmod: return parts_of(a() - wide_quotient(a(), b(), is_signed) * b());
    case Op::minimum: return parts_of(select(is_less(a(), b(), is_signed), a(), b()));
    case Op::maximum: return parts_of(select(is_less(a(), b(), is_signed), b(), a()));
    case Op::shift_left: return parts_of(a() << b().low);
    case Op::shift_right: return parts_of(shift_right(a(), b().low, is_signed));
    case Op::equal: return {is_equal(a(), b())};
    case Op::not_equal: return {!is_equal(a(), b())};
    case Op::less: return {is_less(a(), b(), is_signed)};
    case Op::less_equal: return {!is_less(b(), a(), is_signed)};
    case Op::bit_not: return {~a().low, ~a().high};
    case Op::bit_and:
    case Op::bit_or:
    case Op::bit_xor:
        return {lang::apply_op(op, {a().low, b().low}), lang::apply_op(op, {a().high, b().high})};
        // These take floats, or an earlier pass has removed them.
    case FUSILE_LOWERED_OPS:
    case FUSILE_MATH_OPS:
    case FUSILE_ROUNDING_OPS:
    case FUSILE_BIT_COUNT_OPS:
    case Op::divide:
    case Op::mul_hi:
    case Op::dot_bytes:
    case Op::fma:
    case Op::copysign:
    case Op::sqrt:
    case Op::fence:
    case Op::isnan: break;
    }
    internal_error(fmt::format("{} has no form in pairs of words", ir::info(op).name));
}

class WideIntegers final : public Translator {
public:
    using Translator::Translator;

private:
    bool changes(DType dtype) const override { return is_wide(dtype); }

    ir::Array array(std::uint64_t number) override {
        const ir::Array array = old().arrays[number];
        return is_wide(array.dtype) ? ir::Array{uint32, array.space, 2 * array.length} : array;
    }

    Parts constant(Number number) override {
        if (!is_wide(number.dtype)) return Translator::constant(number);
        return {lang::constant(number.bits, uint32), lang::constant(number.bits >> 32, uint32)};
    }

    Elements argument(std::uint64_t number, DType dtype, int width) override {
        if (!is_wide(dtype)) return Translator::argument(number, dtype, width);
        const Elements words = Translator::argument(number, uint32, 2);
        return {{words[0][0], words[1][0]}};
    }

    Parts apply(Op op, std::span<const Parts> x, DType operand, DType result) override {
        if (!is_wide(operand) && !is_wide(result)) return Translator::apply(op, x, operand, result);
        return wide_op(op, x, operand, result);
    }

    Elements access(const Access& access) override {
        return is_wide(access.dtype) ? access_in_pairs(access) : Translator::access(access);
    }
};

}  // namespace

ir::Kernel split_wide_integers(const ir::Kernel& kernel) { return WideIntegers(kernel).run(); }

}  // namespace fusile::lower
