// Tensor cores take 16-bit floats in pairs. Where both of a pair are computed alike, one
// instruction does it. That rounds as computing each in float32 does: float32 has more than twice
// the digits, so rounding a sum or a product twice is harmless.
//
// A small integer becomes a float when its bits are put under those of a power of two, which is
// then subtracted. A GPU's own conversion has an eighth of that speed.

#include <bit>

#include "kernel/dsl/blocks.hpp"
#include "kernel/dsl/copier.hpp"
#include "kernel/passes/passes.hpp"
#include "kernel/passes/rewrite.hpp"

namespace fusile::lower {
namespace {

using ir::Kind;
using ir::Op;
using lang::Expr;

Expr on_words(Kind kind, std::uint64_t immediate, std::initializer_list<Expr> operands) {
    ir::Instruction instruction{.kind = kind, .dtype = uint32, .immediate = immediate};
    for (const Expr x : operands)
        instruction.operands.push_back((x.is_number() ? x.as(uint32) : x).id());
    return lang::emit(std::move(instruction));
}

/// Some bits of a word, which are a value.
struct BitField {
    Expr word;
    int shift;
    int bits;
    bool is_signed;

    int byte() const { return shift / 8; }
    bool is_in_one_byte() const { return shift % 8 + bits <= 8; }
    /// Adding this makes it unsigned.
    int bias() const { return is_signed ? 1 << (bits - 1) : 0; }

    /// A word that has the biased value in `byte()`. Fields at the same place of the other bytes
    /// come with it, and share the work.
    Expr biased_bytes() const {
        constexpr std::uint32_t each_byte = 0x01010101;
        return ((word >> shift % 8) & ((1U << bits) - 1) * each_byte) ^ bias() * each_byte;
    }
};

// Where an element of a vector lies in the vector's words.
std::optional<BitField> place_in_vector(Expr x) {
    const ir::Instruction& element = definition(x);
    const int bits = bit_width(x.dtype());
    if (element.kind != Kind::extract || bits >= 32) return {};
    const int first = static_cast<int>(element.immediate) * bits;
    const Expr vector = Expr::of(element.operands[0]);
    if (definition(vector).width * bits < 32) return {};
    return BitField{on_words(Kind::extract_word, first / 32, {vector}), first % 32, bits,
                    is_signed_integer(x.dtype())};
}

// The other operand and the constant, if `x` is this op of those.
std::optional<std::pair<Expr, std::int64_t>> with_constant(Expr x, Op op) {
    const std::vector<Expr> operands = operands_of(x, op);
    if (operands.empty()) return {};
    if (const auto number = as_constant(operands[1])) return {{operands[0], number->as_int64()}};
    const auto mask = op == Op::bit_and ? as_constant(operands[0]) : std::nullopt;
    return mask ? std::optional(std::pair(operands[1], mask->as_int64())) : std::nullopt;
}

bool is_small_integer(DType dtype) { return is_integer(dtype) && itemsize(dtype) <= 4; }

// Follows masks, shifts and casts of such an integer back to the word that they cut it from.
BitField field_of(Expr x) {
    const int width = bit_width(x.dtype());
    const bool is_signed = is_signed_integer(x.dtype());
    if (const auto field = place_in_vector(x)) return *field;
    if (const auto masked = with_constant(x, Op::bit_and)) {
        const BitField whole = field_of(masked->first);
        const auto mask = static_cast<std::uint64_t>(masked->second);
        const int bits = std::countr_one(mask);
        if (mask > 0 && std::has_single_bit(mask + 1) && bits <= whole.bits)
            return {whole.word, whole.shift, bits, false};
    } else if (const auto lowered = with_constant(x, Op::shift_right)) {
        const auto raised = with_constant(lowered->first, Op::shift_left);
        const std::int64_t up = raised ? raised->second : 0;
        const std::int64_t down = lowered->second;
        const BitField whole = field_of(raised ? raised->first : lowered->first);
        if (!raised && down >= 0 && down < whole.bits)
            return {whole.word, whole.shift + static_cast<int>(down),
                    whole.bits - static_cast<int>(down), whole.is_signed};
        if (up >= 0 && up <= down && down < width && width - up <= whole.bits)
            return {whole.word, whole.shift + static_cast<int>(down - up),
                    width - static_cast<int>(down), is_signed};
    } else if (const auto given = operands_of(x, Op::cast);
               !given.empty() && is_small_integer(given[0].dtype())) {
        const BitField same = field_of(given[0]);
        if (same.bits < width && (is_signed || !same.is_signed)) return same;
    }
    return {cast(x, uint32), 0, width, is_signed};
}

// The field whose value is that of the integer `x`, if it is within a byte.
std::optional<BitField> small_field_of(Expr x) {
    if (!is_small_integer(x.dtype())) return {};
    const BitField field = field_of(x);
    return field.is_in_one_byte() ? std::optional(field) : std::nullopt;
}

bool are_same(Expr a, Expr b) {
    const ir::Instruction& x = definition(a);
    const ir::Instruction& y = definition(b);
    return a.id() == b.id() ||
           (x.kind == y.kind && (x.kind == Kind::extract_word || x.kind == Kind::apply) &&
            x.op == y.op && x.immediate == y.immediate && x.operands == y.operands);
}

/// Writes pairs of values of one 16-bit dtype as words.
class Pairer {
public:
    explicit Pairer(DType dtype) : dtype_(dtype) {}

    Expr pair(Expr low, Expr high, int depth = 0) const {
        // Operands that are used twice are paired twice, so deep formulas would take too long.
        constexpr int max_depth = 8;
        for (const Op op : {Op::add, Op::subtract, Op::multiply, Op::cast}) {
            const std::vector<Expr> a = operands_of(low, op);
            const std::vector<Expr> b = operands_of(high, op);
            if (a.empty() || b.empty() || depth == max_depth) continue;
            if (op == Op::cast) {
                if (const Replacement word = converted(a[0], b[0])) return *word;
                break;
            }
            const Expr x = pair(a[0], b[0], depth + 1);
            const Expr y = pair(a[1], b[1], depth + 1);
            return op == Op::add        ? fma(x, both(1), y)
                   : op == Op::subtract ? fma(y, both(-1), x)
                                        : fma(x, y, both(-0.0));
        }
        const auto a = place_in_vector(low);
        const auto b = place_in_vector(high);
        if (!a || !b) return pair_in_word(low, high);
        if (are_same(a->word, b->word) && a->shift < b->shift) return a->word;
        return on_words(Kind::permute_bytes, 0x5410 + 0x11 * a->byte() + 0x1100 * b->byte(),
                        {a->word, b->word});
    }

private:
    Expr both(double value) const { return Number::from(value, dtype_).bits * 0x10001; }
    Expr fma(Expr a, Expr b, Expr c) const {
        return on_words(Kind::fma_pairs, static_cast<std::uint64_t>(dtype_), {a, b, c});
    }

    Replacement converted(Expr low, Expr high) const {
        const auto a = small_field_of(low);
        const auto b = small_field_of(high);
        // From this power of two up, the dtype's last place is 1.
        const int power = dtype_ == float16 ? 1024 : 128;
        if (a && b && are_same(a->word, b->word) && a->shift % 8 == b->shift % 8 &&
            a->bits == b->bits && a->is_signed == b->is_signed && 1 << a->bits <= power) {
            const Expr raised =
                on_words(Kind::permute_bytes, 0x1414 + a->byte() + 0x100 * b->byte(),
                         {both(power), a->biased_bytes()});
            return fma(raised, both(1), both(-power - a->bias()));
        }
        if ((a || can_cast(low.dtype(), float32)) && (b || can_cast(high.dtype(), float32)))
            return round_pair(cast(low, float32), cast(high, float32), dtype_);
        return {};
    }

    DType dtype_;
};

class PairRewriter final : public lang::Copier {
public:
    using Copier::Copier;

private:
    void copy(ir::Id id) override {
        if (old()[id].kind != Kind::round_pair) return Copier::copy(id);
        const auto dtype = static_cast<DType>(old()[id].immediate);
        const std::vector<Expr> low = operands_of(operand_of(id, 0), Op::cast);
        const std::vector<Expr> high = operands_of(operand_of(id, 1), Op::cast);
        if (low.empty() || high.empty() || low[0].dtype() != dtype || high[0].dtype() != dtype)
            return Copier::copy(id);
        define(id, Pairer(dtype).pair(low[0], high[0]));
    }
};

Replacement convert_field(Op op, std::span<const Expr> x, DType result) {
    const auto field = op == Op::cast && result == float32 ? small_field_of(x[0]) : std::nullopt;
    if (!field) return {};
    // With the constant first, the choice of bytes is the instruction's immediate.
    constexpr float power = 0x1p23F;
    const Expr raised = on_words(Kind::permute_bytes, 0x3214 + field->byte(),
                                 {std::bit_cast<std::uint32_t>(power), field->biased_bytes()});
    return bitcast(raised, float32) - (power + static_cast<float>(field->bias()));
}

}  // namespace

ir::Kernel pair_half_floats(const ir::Kernel& kernel) {
    return remove_dead_code(rewrite(PairRewriter(kernel).run(), convert_field));
}

}  // namespace fusile::lower
