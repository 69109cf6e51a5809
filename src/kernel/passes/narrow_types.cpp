// Lowers narrow types for a device that has only 32-bit words. A narrow value is zero- or
// sign-extended to a word. A buffer packs several into a word, in the same bytes as on any other
// device.

#include <bit>

#include "kernel/passes/passes.hpp"
#include "kernel/passes/translator.hpp"

namespace fusile::lower {
namespace {

using ir::Op;
using lang::Expr;

bool is_narrow(DType dtype) { return itemsize(dtype) < 4; }

DType carrier_of(DType dtype) {
    if (dtype == bool_ || !is_narrow(dtype)) return dtype;
    return is_signed_integer(dtype) ? int32 : uint32;
}

std::uint32_t field_mask(DType dtype) { return (1U << bit_width(dtype)) - 1; }

// Extracts the value in the low bits of a word, and ignores the other bits.
Expr from_field(Expr word, DType dtype) {
    const int unused = 32 - bit_width(dtype);
    if (is_signed_integer(dtype)) return bitcast(word << unused, int32) >> unused;
    const Expr field = bitcast(word, uint32) & field_mask(dtype);
    return dtype == bool_ ? field != 0 : field;
}

Expr to_field(Expr value, DType dtype) {
    return is_signed_integer(dtype) ? bitcast(value, uint32) & field_mask(dtype)
                                    : cast(value, uint32);
}

class NarrowTypes final : public Translator {
public:
    using Translator::Translator;

private:
    bool changes(DType dtype) const override { return carrier_of(dtype) != dtype; }

    ir::Array array(std::uint64_t number) override {
        ir::Array array = old().arrays[number];
        if (is_narrow(array.dtype)) array.dtype = uint32;
        return array;
    }

    Parts constant(Number number) override {
        if (!changes(number.dtype)) return Translator::constant(number);
        return {lang::constant(number.as_int64(), carrier_of(number.dtype))};
    }

    Elements argument(std::uint64_t number, DType dtype, int width) override {
        if (!is_narrow(dtype)) return Translator::argument(number, dtype, width);
        return {{from_field(Translator::argument(number, uint32, 1)[0][0], dtype)}};
    }

    Parts apply(Op op, std::span<const Parts> x, DType operand, DType result) override {
        if (!changes(result) || op == Op::select)
            return Translator::apply(op, x, operand, carrier_of(result));
        if (op == Op::mul_hi) return {(x[0][0] * x[1][0]) >> bit_width(result)};
        return {from_field(Translator::apply(op, x, operand, carrier_of(result))[0], result)};
    }

    Elements access(const Access& access) override {
        if (!is_narrow(access.dtype)) return Translator::access(access);
        // Only buffers are packed. Other arrays have no layout to keep, and packing them would need
        // atomics.
        const bool is_packed = is_buffer(old().arrays[access.array].space);
        const int per_word = is_packed ? 32 / bit_width(access.dtype) : 1;
        if (access.width < per_word) return access_part_of_word(access, per_word);

        const lang::Array& array = new_array(access.array);
        const Expr first_word = access.index >> std::countr_zero<unsigned>(per_word);
        const auto shift_of = [&](int element) {
            return element % per_word * bit_width(access.dtype);
        };
        Elements loaded;
        if (access.kind == ir::Kind::load) {
            const std::vector<Expr> words =
                array.load_vector(first_word, access.width / per_word, access.enabled);
            for (int i = 0; i < access.width; ++i)
                loaded.push_back({from_field(words[i / per_word] >> shift_of(i), access.dtype)});
        } else {
            std::vector<Expr> words(access.width / per_word, 0);
            for (int i = 0; i < access.width; ++i) {
                words[i / per_word] = words[i / per_word] |
                                      to_field(access.values[i][0], access.dtype) << shift_of(i);
            }
            array.store_vector(first_word, words, access.enabled);
        }
        return loaded;
    }

    // Neighbours may be writing the rest of the word. Adding the difference between the new field
    // and the old changes no other bit, whatever they do meanwhile.
    Elements access_part_of_word(const Access& access, int per_word) {
        const lang::Array& array = new_array(access.array);
        const int bits = bit_width(access.dtype);
        const Expr word_index = access.index >> std::countr_zero<unsigned>(per_word);
        const Expr shift = cast(access.index & (per_word - 1), uint32) * bits;
        const bool is_input = old().arrays[access.array].space == ir::Space::input;
        const Expr fields = (is_input ? array.load(word_index, access.enabled)
                                      : array.atomic_add(word_index, 0, access.enabled)) >>
                            shift;

        Elements loaded;
        if (access.kind == ir::Kind::load) {
            for (int i = 0; i < access.width; ++i)
                loaded.push_back({from_field(fields >> i * bits, access.dtype)});
        } else {
            Expr change = -(fields & ((1U << access.width * bits) - 1));
            for (int i = 0; i < access.width; ++i)
                change = change + (to_field(access.values[i][0], access.dtype) << i * bits);
            array.atomic_add(word_index, change << shift, access.enabled);
        }
        return loaded;
    }
};

}  // namespace

ir::Kernel widen_narrow_types(const ir::Kernel& kernel) { return NarrowTypes(kernel).run(); }

}  // namespace fusile::lower
