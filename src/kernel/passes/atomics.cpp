// Emulates the atomic additions that a device lacks with its integer atomics.

#include <algorithm>

#include "base/types/error.hpp"
#include "kernel/passes/passes.hpp"
#include "kernel/passes/translator.hpp"

namespace fusile::lower {
namespace {

using lang::Expr;

// Swaps the element for 0, adds to what it held, and swaps the sum back. If another invocation has
// left a sum there meanwhile, this one adds that next. Each round merges contending values, whereas
// a compare-and-swap loop lets only one through and so takes quadratic time.
void add_by_exchange(const lang::Array& words, Expr index, Expr value, Expr enabled) {
    const lang::Variable pending(value);
    const lang::Variable running(enabled);
    lang::repeat(running, [&] {
        const Expr sum = bitcast(words.atomic_exchange(index, 0), value.dtype()) + pending.get();
        const Expr displaced = words.atomic_exchange(index, bitcast(sum, words.dtype()));
        pending.set(bitcast(displaced, value.dtype()));
        running.set(displaced != 0);
    });
}

Expr add_by_comparing(const lang::Array& words, Expr index, Expr value, Expr enabled) {
    const lang::Variable seen(lang::constant(0, words.dtype()));
    const lang::Variable running(enabled);
    lang::repeat(running, [&] {
        const Expr expected = seen.get();
        const Expr sum = bitcast(expected, value.dtype()) + value;
        seen.set(words.compare_exchange(index, expected, bitcast(sum, words.dtype())));
        running.set(seen.get() != expected);
    });
    return bitcast(seen.get(), value.dtype());
}

// Whether the kernel uses the previous value that some atomic on the array returns.
bool reads_old_values(const ir::Kernel& kernel, std::uint64_t array) {
    return std::ranges::any_of(kernel.instructions, [&](const ir::Instruction& user) {
        return std::ranges::any_of(user.operands, [&](ir::Id id) {
            return is_atomic(kernel[id].kind) && kernel[id].immediate == array;
        });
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
        if (access.kind != ir::Kind::atomic) return access_bits(access, words.dtype());
        const Expr value = access.values[0][0];
        if (is_float(access.dtype) && reads_old_values(old(), access.array))
            return {{add_by_comparing(words, access.index, value, access.enabled)}};
        // These two give the right sum once every invocation is done, but no previous value.
        (is_float(access.dtype) ? add_by_exchange : add_with_carry)(words, access.index, value,
                                                                    access.enabled);
        return {{lang::constant(0, access.dtype)}};
    }

    Elements access_bits(Access access, DType word) {
        expect(is_float(access.dtype), "an array of sums with carries is accessed in another way");
        for (Parts& value : access.values) value[0] = bitcast(value[0], word);
        Elements loaded = Translator::access(access);
        for (Parts& value : loaded) value[0] = bitcast(value[0], access.dtype);
        return loaded;
    }

    Features features_;
};

}  // namespace

ir::Kernel expand_atomics(const ir::Kernel& kernel, const Features& features) {
    return Atomics(kernel, features).run();
}

}  // namespace fusile::lower
