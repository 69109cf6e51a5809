// The ops of <fusile/elementwise.hpp> and <fusile/math.hpp>, on traced values and on C++ numbers.
#pragma once

#include <numbers>

#include <fusile/lang/control.hpp>
#include <fusile/lang/operators.hpp>

namespace fusile {

#define FUSILE_OP_BY_KIND(name, arity, rule, for_floats, for_others)                               \
    template <detail::ScalarOperand... A>                                                          \
        requires(sizeof...(A) == (arity))                                                          \
    auto name(const A&... x) {                                                                     \
        return detail::apply_op<detail::Rule::rule>(ir::Op::for_floats, ir::Op::for_others, x...); \
    }
#define FUSILE_DEFINE(name, arity, domain, rule, ...) \
    FUSILE_OP_BY_KIND(name, arity, rule, name, name)

FUSILE_SCALAR_OP_LIST(FUSILE_DEFINE)
FUSILE_OP_BY_KIND(abs, 1, same, abs, abs)
FUSILE_OP_BY_KIND(round, 1, rounding, rint, rint)
FUSILE_OP_BY_KIND(pow, 2, same, pow, integer_power)
FUSILE_OP_BY_KIND(bitwise_and, 2, same, bit_and, bit_and)
FUSILE_OP_BY_KIND(bitwise_or, 2, same, bit_or, bit_or)
FUSILE_OP_BY_KIND(bitwise_xor, 2, same, bit_xor, bit_xor)
FUSILE_OP_BY_KIND(bitwise_invert, 1, same, bit_not, bit_not)
FUSILE_OP_BY_KIND(bitwise_left_shift, 2, shift, shift_left, shift_left)
FUSILE_OP_BY_KIND(bitwise_right_shift, 2, shift, shift_right, shift_right)
#undef FUSILE_DEFINE
#undef FUSILE_OP_BY_KIND

auto square(const detail::ScalarOperand auto& x) { return multiply(x, x); }
auto reciprocal(const detail::ScalarOperand auto& x) { return divide(1, x); }
auto isfinite(const detail::ScalarOperand auto& x) { return !(isnan(x) || isinf(x)); }
auto logical_not(const detail::ScalarOperand auto& x) { return !x; }

template <detail::ScalarOperand A, detail::ScalarOperand B>
auto logical_and(const A& a, const B& b) {
    return bitwise_and(cast<bool>(a), cast<bool>(b));
}
template <detail::ScalarOperand A, detail::ScalarOperand B>
auto logical_or(const A& a, const B& b) {
    return bitwise_or(cast<bool>(a), cast<bool>(b));
}
template <detail::ScalarOperand A, detail::ScalarOperand B>
auto logical_xor(const A& a, const B& b) {
    return bitwise_xor(cast<bool>(a), cast<bool>(b));
}
template <detail::ScalarOperand A, detail::ScalarOperand B>
auto greater(const A& a, const B& b) {
    return less(b, a);
}
template <detail::ScalarOperand A, detail::ScalarOperand B>
auto greater_equal(const A& a, const B& b) {
    return less_equal(b, a);
}

template <detail::ScalarOperand A, detail::ScalarOperand Low, detail::ScalarOperand High>
auto clip(const A& x, const Low& low, const High& high) {
    return minimum(maximum(x, low), high);
}

/// Both sides are always computed, loads too. `fu::when` computes one.
template <detail::ScalarOperand Condition, detail::ScalarOperand A, detail::ScalarOperand B>
auto where(const Condition& condition, const A& if_true, const B& if_false) {
    using T = detail::ElementOf<A, B>;
    if constexpr (RealElement<Condition> && RealElement<A> && RealElement<B>) {
        return condition ? static_cast<T>(if_true) : static_cast<T>(if_false);
    } else {
        const auto choose = [](const Value<bool>& test, const Value<T>& a, const Value<T>& b) {
            return Value<T>(detail::apply_traced(ir::Op::select, {test.id(), a.id(), b.id()},
                                                 detail::dtype_for<T>));
        };
        return detail::on_each(choose, cast<bool>(condition), if_true, if_false);
    }
}

namespace detail {

/// What a composite computes in: float for a 16-bit float, and double for the host's integers.
template <class A>
using WideFloat = std::conditional_t<!RealElement<ElementOf<A>>, float,
                                     std::conditional_t<Float<ElementOf<A>>, ElementOf<A>, double>>;

template <class A>
auto scaled(const A& x, double factor) {
    static_assert(RealElement<A> || Float<ElementOf<A>>,
                  "this op takes floats; use fu::cast<T>(x)");
    using Result = std::conditional_t<RealElement<A>, WideFloat<A>, ElementOf<A>>;
    return cast<Result>(cast<WideFloat<A>>(x) * static_cast<WideFloat<A>>(factor));
}

}  // namespace detail

auto degrees(const detail::ScalarOperand auto& x) {
    return detail::scaled(x, 180 / std::numbers::pi);
}
auto radians(const detail::ScalarOperand auto& x) {
    return detail::scaled(x, std::numbers::pi / 180);
}

template <detail::ScalarOperand A, detail::ScalarOperand Exponent>
    requires Int<detail::ElementOf<Exponent>>
auto powi(const A& base, const Exponent& exponent) {
    if constexpr (Int<detail::ElementOf<A>>) {
        return pow(base, exponent);
    } else {
        // The low bits are a factor of their own where a float would lose them.
        using Wide = detail::WideFloat<A>;
        const auto count = cast<std::int64_t>(exponent);
        const auto low = where(quotient(count, 1 << 24) == 0, 0, count % 256);
        const auto raise = [](const auto& x, const auto& high_part, const auto& low_part) {
            auto power = pow(cast<Wide>(x), cast<Wide>(high_part));
            when(low_part != 0, [&] { power *= pow(cast<Wide>(x), cast<Wide>(low_part)); });
            return cast<detail::ElementOf<A>>(power);
        };
        return detail::on_each(raise, base, count - low, low);
    }
}

// Across the places of a vector.
#define FUSILE_ACROSS(name, op)                                       \
    template <class T, int N>                                         \
    Value<T> name(const Vec<T, N>& x) {                               \
        Value<T> result = x[0];                                       \
        for (int i = 1; i < x.size(); ++i) result = op(result, x[i]); \
        return result;                                                \
    }
FUSILE_ACROSS(sum, add)
FUSILE_ACROSS(prod, multiply)
FUSILE_ACROSS(min, minimum)
FUSILE_ACROSS(max, maximum)
FUSILE_ACROSS(all, logical_and)
FUSILE_ACROSS(any, logical_or)
#undef FUSILE_ACROSS

}  // namespace fusile
