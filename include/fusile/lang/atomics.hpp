// Atomics on an element of a writable array: `fu::atomic_add(bins[key], 1)`. They take integers of
// 32 and 64 bits, and the sums floats too. Each gives the old value, and orders no other access.
#pragma once

#include <fusile/lang/arrays.hpp>

namespace fusile {

#define FUSILE_ATOMIC(name, op)                                                        \
    template <Numeric T, bool is_writable>                                             \
    Value<T> name(const detail::Place<T, is_writable>& element,                        \
                  const std::type_identity_t<Value<T>>& value) {                       \
        return Value<T>(detail::atomic(element.location(), ir::Op::op, {value.id()})); \
    }
FUSILE_ATOMIC(atomic_add, add)
FUSILE_ATOMIC(atomic_sub, subtract)
FUSILE_ATOMIC(atomic_min, minimum)
FUSILE_ATOMIC(atomic_max, maximum)
FUSILE_ATOMIC(atomic_and, bit_and)
FUSILE_ATOMIC(atomic_or, bit_or)
FUSILE_ATOMIC(atomic_xor, bit_xor)
FUSILE_ATOMIC(atomic_exchange, cast)
#undef FUSILE_ATOMIC

/// Writes `desired` if the element is `expected`.
template <Numeric T, bool is_writable>
Value<T> atomic_compare_exchange(const detail::Place<T, is_writable>& element,
                                 const std::type_identity_t<Value<T>>& expected,
                                 const std::type_identity_t<Value<T>>& desired) {
    return Value<T>(
        detail::atomic(element.location(), ir::Op::select, {expected.id(), desired.id()}));
}

template <Numeric T, bool is_writable>
Value<T> atomic_load(const detail::Place<T, is_writable>& element) {
    return atomic_or(element, 0);
}

template <Numeric T, bool is_writable>
void atomic_store(const detail::Place<T, is_writable>& element,
                  const std::type_identity_t<Value<T>>& value) {
    atomic_exchange(element, value);
}

}  // namespace fusile
