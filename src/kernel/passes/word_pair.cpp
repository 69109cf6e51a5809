#include "kernel/passes/word_pair.hpp"

#include "kernel/dsl/control.hpp"
#include "kernel/passes/float_bits.hpp"

namespace fusile::lower {
namespace {

using lang::Expr;

Expr zero_word() { return lang::constant(0, uint32); }

Expr roughly(const WordPair& x) { return cast(x.high, float32) * 0x1p32F + cast(x.low, float32); }

// Each round subtracts a slightly low floating-point estimate of the quotient, which settles 18
// more bits. This needs no loop, whose iterations a device may limit.
WordPair divide_by_estimates(WordPair rest, const WordPair& divisor) {
    const Expr reciprocal = (1 - 0x1p-19F) / roughly(divisor);
    WordPair quotient = WordPair::extend(zero_word());
    for (int round = 0; round < 4; ++round) {
        const WordPair estimate = WordPair::truncate(roughly(rest) * reciprocal);
        quotient = quotient + estimate;
        rest = rest - estimate * divisor;
    }
    return quotient + WordPair::extend(!is_less(rest, divisor));
}

}  // namespace

WordPair WordPair::extend(Expr x) {
    return {cast(x, uint32), x.dtype() == int32 ? bitcast(x >> 31, uint32) : zero_word()};
}

WordPair WordPair::truncate(Expr x) {
    const FloatBits bits(x);
    const int whole =
        bits.bias() + bits.fraction_bits();  // the exponent at which the last place is 1
    const Expr dropped = minimum(whole - minimum(bits.exponent(), whole), 31);
    const WordPair size = extend(bits.significand() >> dropped)
                          << ((maximum(bits.exponent(), whole) - whole) & 63);
    return select(bits.sign() != 0, -size, size);
}

WordPair WordPair::absolute() const { return select(is_negative(), -*this, *this); }

// The leading 30 bits or more go into one word, with a sticky bit that says whether any lower bit
// is set. That word then rounds as the whole number would.
Expr WordPair::to_float32() const {
    const FloatBits top(cast(high, float32));
    const Expr shift = select(high == 0, 0, minimum(top.exponent() - (top.bias() - 1), 32));
    const WordPair kept = shift_right(*this, shift, false);
    const Expr sticky = cast(!is_equal(kept << shift, *this), uint32);
    return cast(kept.low | sticky, float32) *
           bitcast((shift + top.bias()) << top.fraction_bits(), float32);
}

WordPair select(Expr condition, const WordPair& a, const WordPair& b) {
    return {select(condition, a.low, b.low), select(condition, a.high, b.high)};
}

WordPair operator+(const WordPair& a, const WordPair& b) {
    const Expr low = a.low + b.low;
    return {low, a.high + b.high + cast(low < a.low, uint32)};
}

WordPair operator-(const WordPair& a, const WordPair& b) {
    return {a.low - b.low, a.high - b.high - cast(a.low < b.low, uint32)};
}

WordPair operator-(const WordPair& x) { return WordPair::extend(zero_word()) - x; }

WordPair operator*(const WordPair& a, const WordPair& b) {
    return {a.low * b.low, mul_hi(a.low, b.low) + a.low * b.high + a.high * b.low};
}

WordPair operator/(const WordPair& a, const WordPair& b) {
    const lang::Variable low(a.low / maximum(b.low, 1));
    const lang::Variable high(zero_word());
    lang::when((a.high | b.high) != 0, [&] {
        const WordPair quotient = divide_by_estimates(a, b);
        low.set(quotient.low);
        high.set(quotient.high);
    });
    return {low.get(), high.get()};
}

// The bits that cross between the words move in two steps, so that no shift is by 32.
WordPair operator<<(const WordPair& x, Expr count) {
    const Expr within = count & 31;
    const Expr low = x.low << within;
    return select(count < 32, WordPair{low, (x.high << within) | (x.low >> 1 >> (31 - within))},
                  {zero_word(), low});
}

WordPair shift_right(const WordPair& x, Expr count, bool is_signed) {
    const DType word = is_signed ? int32 : uint32;
    const Expr within = count & 31;
    const WordPair high = WordPair::extend(bitcast(x.high, word) >> bitcast(within, word));
    return select(count < 32, {(x.low >> within) | (x.high << 1 << (31 - within)), high.low}, high);
}

Expr is_equal(const WordPair& a, const WordPair& b) { return a.low == b.low && a.high == b.high; }

Expr is_less(const WordPair& a, const WordPair& b, bool is_signed) {
    const DType word = is_signed ? int32 : uint32;
    return select(a.high == b.high, a.low < b.low, bitcast(a.high, word) < bitcast(b.high, word));
}

}  // namespace fusile::lower
