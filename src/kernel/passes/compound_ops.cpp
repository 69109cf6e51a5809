// Expands the exact ops that few devices have into ops that all of them have.

#include "kernel/dsl/control.hpp"
#include "kernel/ir/families.hpp"
#include "kernel/ir/meanings.hpp"
#include "kernel/passes/passes.hpp"
#include "kernel/passes/rewrite.hpp"

namespace fusile::lower {
namespace {

using ir::Op;
using lang::Expr;

Expr is_missing(Expr x) { return is_float(x.dtype()) ? isnan(x) : lang::constant(false, bool_); }

Expr next_float(Expr from, Expr to) {
    const DType word = signed_like(from.dtype());
    const Expr bits = bitcast(from, word);
    const Expr least = (bitcast(to, word) & lang::constant(Number::lowest(word))) + 1;
    const Expr next =
        select(from == 0, least, select((from < to) == (from > 0), bits + 1, bits - 1));
    return select(isnan(from), from,
                  select(isnan(to) || from == to, to, bitcast(next, from.dtype())));
}

Expr round_halves_away(Expr x) {
    const Expr whole = lang::apply_op(Op::trunc, {x});
    return select(isfinite(cast(x, widened(x.dtype()))) && abs(x - whole) >= 0.5,
                  whole + copysign(1, x), whole);
}

Expr power_by_squaring(Expr base, Expr exponent) {
    const Expr is_inverse = exponent < 0;
    const lang::Variable power(cast(!is_inverse || abs(base) == 1, base.dtype()));
    const lang::Variable square(base);
    const lang::Variable rest(select(is_inverse, exponent & 1, exponent));
    const lang::Variable running(rest.get() != 0);
    lang::repeat(running, [&] {
        power.set(select((rest.get() & 1) != 0, power.get() * square.get(), power.get()));
        square.set(square.get() * square.get());
        rest.set(rest.get() >> 1);
        running.set(rest.get() != 0);
    });
    return power.get();
}

// Devices count bits only in a uint32, so other widths are built from that.
Expr count_bits(Op op, Expr x) {
    const int width = bit_width(x.dtype());
    const Expr bits = bitcast(x, unsigned_like(x.dtype()));
    const auto in_word = [&](Expr word) { return lang::apply_op(op, {cast(word, uint32)}); };
    const Expr low = in_word(bits);
    if (width <= 32) return cast(op == Op::popcount ? low : low - (32 - width), x.dtype());
    const Expr high = in_word(bits >> 32);
    return cast(op == Op::popcount ? high + low : select(high == 32, high + low, high), x.dtype());
}

Expr random_words(Expr key, Expr counter) {
    Expr high = cast(counter >> 32, uint32);
    Expr low = cast(counter, uint32);
    ir::threefry(cast(key >> 32, uint32), cast(key, uint32), high, low);
    return cast(high, uint64) << 32 | cast(low, uint64);
}

Replacement expand_compound(Op op, std::span<const Expr> x, DType result) {
    switch (op) {
    case Op::fmin: return select(x[0] < x[1] || is_missing(x[1]), x[0], x[1]);
    case Op::fmax: return select(x[0] > x[1] || is_missing(x[1]), x[0], x[1]);
    case Op::relu: return select(x[0] <= 0, 0, x[0]);
    case Op::scale: return select(x[0] == 0, 0, x[0] * x[1]);
    case Op::sign:
        return select(is_missing(x[0]), x[0], select(x[0] < 0, -1, cast(x[0] > 0, result)));
    case Op::nextafter: return next_float(x[0], x[1]);
    case Op::round_away: return round_halves_away(x[0]);
    case Op::isinf: return isinf(cast(x[0], widened(x[0].dtype())));
    case Op::signbit: return signbit(x[0]);
    case Op::integer_power: return power_by_squaring(x[0], x[1]);
    case Op::popcount:
    case Op::count_leading_zeros: return count_bits(op, x[0]);
    case Op::count_trailing_zeros: return count_bits(Op::popcount, ~x[0] & (x[0] - 1));
    case Op::threefry: return random_words(x[0], x[1]);
    case FUSILE_CONVERSION_OPS:
    case FUSILE_COMPLEX_PART_OPS:
    case FUSILE_ARITHMETIC_OPS:
    case FUSILE_TRUNCATED_DIVISION_OPS:
    case FUSILE_FLOORED_DIVISION_OPS:
    case FUSILE_MIN_MAX_OPS:
    case FUSILE_ROUNDING_OPS:
    case FUSILE_LOGIC_OPS:
    case FUSILE_SHIFT_OPS:
    case FUSILE_COMPARISON_OPS:
    case FUSILE_MATH_OPS:
    case Op::isnan:
    case Op::select: break;
    }
    return {};
}

}  // namespace

ir::Kernel expand_compound_ops(const ir::Kernel& kernel) {
    return rewrite(kernel, expand_compound);
}

ir::Kernel expand_dot_bytes(const ir::Kernel& kernel) {
    return rewrite(kernel, [](Op op, std::span<const Expr> x, DType /*result*/) -> Replacement {
        if (op != Op::dot_bytes) return {};
        const auto product = [&](int shift) {
            return (x[0] >> shift & 0xFF) * (x[1] << (24 - shift) >> 24);
        };
        return product(0) + product(8) + product(16) + product(24);
    });
}

ir::Kernel contract_to_fma(const ir::Kernel& kernel) {
    return rewrite(kernel, [](Op op, std::span<const Expr> x, DType result) -> Replacement {
        if (!is_float(result) || (op != Op::add && op != Op::subtract)) return {};
        const auto second = [&](Expr term) { return op == Op::add ? term : -term; };
        if (const auto factors = operands_of(x[0], Op::multiply); !factors.empty())
            return fma(factors[0], factors[1], second(x[1]));
        if (const auto factors = operands_of(x[1], Op::multiply); !factors.empty())
            return fma(second(factors[0]), factors[1], x[0]);
        return {};
    });
}

}  // namespace fusile::lower
