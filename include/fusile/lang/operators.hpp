// C++'s operators on traced values, and how every scalar op takes its operands.
#pragma once

#include <algorithm>

#include <fusile/lang/value.hpp>

namespace fusile {
namespace detail {

template <class A>
inline constexpr int width_of = -1;
template <TracedVec A>
inline constexpr int width_of<A> = A::width;

template <class A>
const auto& element_at(const A& x, [[maybe_unused]] int place) {
    if constexpr (TracedVec<A>) {
        return x[place];
    } else {
        return x;
    }
}

/// `function` of the scalars, or of each place of the vectors.
template <class Function, class... A>
auto on_each(const Function& function, const A&... x) {
    if constexpr ((TracedVec<A> || ...)) {
        constexpr int width = std::max({width_of<A>...});
        static_assert(((!TracedVec<A> || width_of<A> == width) && ...),
                      "these vectors differ in width");
        Vec<typename decltype(function(element_at(x, 0)...))::Element, width> result;
        for (int i = 0; i < result.size(); ++i) result[i] = function(element_at(x, i)...);
        return result;
    } else {
        return function(x...);
    }
}

template <class T, Rule rule, class A>
Id operand_id(const A& x) {
    constexpr bool takes_any_integer = rule == Rule::shift || rule == Rule::comparison;
    if constexpr (takes_any_integer && TracedScalar<A> && Int<T> && Int<ElementOf<A>>) {
        return x.id();
    } else {
        return Value<T>(x).id();
    }
}

template <Rule rule, class... A>
auto apply_to_scalars(ir::Op for_floats, ir::Op for_others, const A&... x) {
    using Given = ElementOf<A...>;
    constexpr bool is_traced = (TracedScalar<A> || ...);
    constexpr bool wants_floats = rule == Rule::inexact || rule == Rule::float_test;
    using T = std::conditional_t<wants_floats && !is_traced && !Float<Given>, double, Given>;
    using Result = std::conditional_t<(rule >= Rule::test), bool, T>;
    const ir::Op op = Float<T> ? for_floats : rule == Rule::rounding ? ir::Op::cast : for_others;
    if constexpr (is_traced) {
        return Value<Result>(apply_traced(op, {operand_id<T, rule>(x)...}, dtype_for<Result>));
    } else {
        Result result{};
        apply_on_host(op, {Scalar(x)...}, dtype_of<T>, dtype_of<Result>, &result);
        return result;
    }
}

template <Rule rule, class... A>
auto apply_op(ir::Op for_floats, ir::Op for_others, const A&... x) {
    return on_each(
        [&](const auto&... each) {
            return apply_to_scalars<rule>(for_floats, for_others, each...);
        },
        x...);
}

template <class A, class B>
concept TracedOperands =
    ScalarOperand<A> && ScalarOperand<B> && (TracedOperand<A> || TracedOperand<B>);

template <class T, class A>
auto convert(ir::Op op, const A& x) {
    return on_each(
        [&]<class From>(const From& each) {
            if constexpr (TracedScalar<From>) {
                return Value<T>(apply_traced(op, {each.id()}, dtype_for<T>));
            } else if constexpr (RealElement<T>) {
                T result{};
                apply_on_host(op, {Scalar(each)}, dtype_of<From>, dtype_of<T>, &result);
                return result;
            } else {
                return convert<T>(op, Value<From>(each));
            }
        },
        x);
}

}  // namespace detail

/// As `astype`: a float goes to an integer by truncating and saturating, and NaN gives 0.
template <ValueType T, detail::ScalarOperand A>
auto cast(const A& x) {
    return detail::convert<T>(ir::Op::cast, x);
}

/// The same bits as an integer or a float of the same width.
template <Numeric T, detail::ScalarOperand A>
auto bitcast(const A& x) {
    return detail::convert<T>(ir::Op::bitcast, x);
}

#define FUSILE_OPERATOR(sign, rule, for_floats, for_others)                                        \
    template <class A, class B>                                                                    \
        requires detail::TracedOperands<A, B>                                                      \
    auto operator sign(const A& a, const B& b) {                                                   \
        return detail::apply_op<detail::Rule::rule>(ir::Op::for_floats, ir::Op::for_others, a, b); \
    }
#define FUSILE_OPERATOR_AND_ASSIGNMENT(sign, rule, for_floats, for_others) \
    FUSILE_OPERATOR(sign, rule, for_floats, for_others)                    \
    template <class A, detail::ScalarOperand B>                            \
        requires detail::TracedOperand<std::remove_cvref_t<A>>             \
    void operator sign##=(A&& a, const B& b) {                             \
        const auto result = a sign b;                                      \
        std::forward<A>(a) = result;                                       \
    }

// As in C++, but integers wrap and an integer divided by 0 gives 0.
FUSILE_OPERATOR_AND_ASSIGNMENT(+, same, add, add)
FUSILE_OPERATOR_AND_ASSIGNMENT(-, same, subtract, subtract)
FUSILE_OPERATOR_AND_ASSIGNMENT(*, same, multiply, multiply)
FUSILE_OPERATOR_AND_ASSIGNMENT(/, same, divide, quotient)
FUSILE_OPERATOR_AND_ASSIGNMENT(%, same, fmod, fmod)
FUSILE_OPERATOR_AND_ASSIGNMENT(&, same, bit_and, bit_and)
FUSILE_OPERATOR_AND_ASSIGNMENT(|, same, bit_or, bit_or)
FUSILE_OPERATOR_AND_ASSIGNMENT(^, same, bit_xor, bit_xor)
FUSILE_OPERATOR_AND_ASSIGNMENT(<<, shift, shift_left, shift_left)
FUSILE_OPERATOR_AND_ASSIGNMENT(>>, shift, shift_right, shift_right)
FUSILE_OPERATOR(==, comparison, equal, equal)
FUSILE_OPERATOR(!=, comparison, not_equal, not_equal)
FUSILE_OPERATOR(<, comparison, less, less)
FUSILE_OPERATOR(<=, comparison, less_equal, less_equal)
#undef FUSILE_OPERATOR_AND_ASSIGNMENT
#undef FUSILE_OPERATOR

template <class A, class B>
    requires detail::TracedOperands<A, B>
auto operator>(const A& a, const B& b) {
    return b < a;
}
template <class A, class B>
    requires detail::TracedOperands<A, B>
auto operator>=(const A& a, const B& b) {
    return b <= a;
}

/// Both sides are always computed, loads too.
template <class A, class B>
    requires detail::TracedOperands<A, B>
auto operator&&(const A& a, const B& b) {
    return cast<bool>(a) & cast<bool>(b);
}
template <class A, class B>
    requires detail::TracedOperands<A, B>
auto operator||(const A& a, const B& b) {
    return cast<bool>(a) | cast<bool>(b);
}

template <detail::TracedOperand A>
auto operator-(const A& x) {
    return detail::apply_op<detail::Rule::same>(ir::Op::negative, ir::Op::negative, x);
}
template <detail::TracedOperand A>
auto operator~(const A& x) {
    return detail::apply_op<detail::Rule::same>(ir::Op::bit_not, ir::Op::bit_not, x);
}
template <detail::TracedOperand A>
auto operator!(const A& x) {
    return ~cast<bool>(x);
}

template <class A>
    requires detail::TracedOperand<std::remove_cvref_t<A>>
void operator++(A&& x) {
    std::forward<A>(x) += 1;
}
template <class A>
    requires detail::TracedOperand<std::remove_cvref_t<A>>
void operator--(A&& x) {
    std::forward<A>(x) -= 1;
}

}  // namespace fusile
