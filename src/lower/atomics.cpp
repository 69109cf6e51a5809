// Atomic sums that a device lacks, from its integer atomics. They are right once every invocation
// is done, but do not give the old value.

#include "core/error.hpp"
#include "lower/passes.hpp"
#include "lower/translator.hpp"

namespace fusile::lower {
namespace {

using lang::Expr;

// Takes what the element holds, leaving 0, and puts the sum back. If another invocation has left a
// sum there meanwhile, this one adds that next. Each round merges contenders, where a loop of
// compare-and-swap lets one through and so takes quadratic time.
void add_by_exchange(const lang::Array& words, Expr index, Expr value, Expr enabled) {
    const lang::Variable in_hand(value);
    const lang::Variable running(enabled);
    lang::repeat(running, [&] {
        const Expr sum = bitcast(words.atomic_exchange(index, 0), value.dtype()) + in_hand.get();
        const Expr displaced = words.atomic_exchange(index, bitcast(sum, words.dtype()));
        in_hand.set(bitcast(displaced, value.dtype()));
        running.set(displaced != 0);
    });
}

void add_with_carry(const lang::Array& words, Expr index, Expr value, Expr enabled) {
    const Expr low = cast(value, uint32);
    const Expr carry = words.atomic_add(index * 2, low, enabled) + low < low;
    const Expr high = cast(value >> 32, uint32) + cast(carry, uint32);
    words.atomic_add(index * 2 + 1, high, enabled && high != 0);
}

class Atomics final : public Translator {
public:
    Atomics(const ir::Kernel& kernel, const Features& features)
        : Translator(kernel), features_(features) {}

private:
    ir::Array array(std::uint64_t number) override {
        const ir::Array array = old().arrays[number];
        if (!use_of(old(), number).has_atomics) return array;
        if (is_float(array.dtype) && !features_.float_atomics)
            return {unsigned_like(array.dtype), array.space, array.length};
        if (itemsize(array.dtype) == 8 && !features_.wide_atomics)
            return {uint32, array.space, 2 * array.length};
        return array;
    }

    Elements access(const Access& access) override {
        const lang::Array& words = new_array(access.array);
        if (words.dtype() == access.dtype) return Translator::access(access);
        expect(access.kind == ir::Kind::atomic_add,
               "an array of emulated sums is accessed in another way");
        const Expr value = access.values[0][0];
        (is_float(access.dtype) ? add_by_exchange : add_with_carry)(words, access.index, value,
                                                                    access.enabled);
        return {{lang::constant(0, access.dtype)}};
    }

    Features features_;
};

}  // namespace

ir::Kernel expand_atomics(const ir::Kernel& kernel, const Features& features) {
    return Atomics(kernel, features).run();
}

}  // namespace fusile::lower
