// Derivatives of functions of trees. They nest to any order, and with every other transform.
#pragma once

#include <array>
#include <cstdint>
#include <limits>

#include <fusile/transforms/flat.hpp>

namespace fusile {

/// Says that the function gives a pair, and only the first is differentiated.
struct HasAux {};
inline constexpr HasAux has_aux;

enum class DerivativeMode : std::uint8_t {
    automatic,  ///< forward, unless there are more arguments than results
    forward,
    reverse,
};

struct JacobianOptions {
    DerivativeMode mode = DerivativeMode::automatic;
};

namespace detail {

struct ResultsAnd {
    Tensors results;
    Tensors derivatives;
};

struct FlatVjp {
    Tensors results;
    FlatFunction pull_back;
};

ResultsAnd value_and_grad(const FlatFunction& f, const Tensors& arguments, CallSite site);
ResultsAnd jvp(const FlatFunction& f, const Tensors& primals, const Tensors& tangents,
               CallSite site);
FlatVjp vjp(const FlatFunction& f, const Tensors& primals);
/// For each result, for each argument.
Tensors jacobian(const FlatFunction& f, const Tensors& arguments, JacobianOptions options,
                 CallSite site);
Tensor detach(const Tensor& x, CallSite site);

/// Only tensors are differentiated, so a float among derivatives must not pass for one.
template <class Node>
void poison_floats(Node& node) {
    constexpr double nan = std::numeric_limits<double>::quiet_NaN();
    if constexpr (std::is_floating_point_v<Node>) {
        node = static_cast<Node>(nan);
    } else if constexpr (Element<Node> && !RealElement<Node>) {
        node = Node(std::complex(nan, nan));
    } else if constexpr (Branch<Node>) {
        for_each_child(node, [](const auto& /*key*/, auto& child) { poison_floats(child); });
    }
}

template <class T>
T derivatives_like(T tree, Tensors derivatives) {
    poison_floats(tree);
    return tree::with_leaves(std::move(tree), std::move(derivatives));
}

template <std::size_t place, std::size_t... chosen, class Replacements, class Argument>
const auto& replaced(const Replacements& replacements, const Argument& given) {
    constexpr std::size_t found = [] {
        std::size_t before = 0;
        (void)((chosen == place || (++before, false)) || ...);
        return before;
    }();
    if constexpr (found < sizeof...(chosen)) {
        return std::get<found>(replacements);
    } else {
        return given;
    }
}

/// The chosen arguments, and `f` as a function of them alone.
template <std::size_t... chosen, class F, class... Arguments>
auto choose(const F& f, const Arguments&... arguments) {
    if constexpr (sizeof...(chosen) == 0) {
        return choose<0>(f, arguments...);
    } else {
        static_assert(((chosen < sizeof...(Arguments)) && ...),
                      "the function has no such argument");
        const auto of_chosen = [&](const auto&... trees) {
            return [&]<std::size_t... places>(std::index_sequence<places...>) {
                return f(replaced<places, chosen...>(std::tie(trees...), arguments)...);
            }(std::index_sequence_for<Arguments...>());
        };
        return std::pair(std::make_tuple(std::get<chosen>(std::tie(arguments...))...), of_chosen);
    }
}

template <class F, class Tuple>
using AppliedTo =
    std::decay_t<decltype(std::apply(std::declval<const F&>(), std::declval<Tuple>()))>;

template <class T>
concept PairWithTensorFirst = PairLike<T> && std::is_same_v<std::tuple_element_t<0, T>, Tensor>;

template <bool is_with_aux, std::size_t... chosen, class F>
auto value_and_grad_of(F f, CallSite site) {
    return [f = std::move(f), site](const auto&... arguments) {
        const auto [trees, of_chosen] = choose<chosen...>(f, arguments...);
        using Result = AppliedTo<decltype(of_chosen), decltype(trees)>;
        if constexpr (is_with_aux) {
            static_assert(PairWithTensorFirst<Result>,
                          "with fu::has_aux the function returns a pair, whose first is a tensor");
        } else {
            static_assert(
                std::is_same_v<Result, Tensor>,
                "the function must return one tensor; pass fu::has_aux if it returns more");
        }
        std::optional<Result> result;
        auto [results, gradients] =
            value_and_grad(flat(of_chosen, trees, result), tree::leaves(trees), site);
        return std::pair(tree::with_leaves(std::move(*result), std::move(results)),
                         one_or_tuple(derivatives_like(trees, std::move(gradients))));
    };
}

template <class T>
std::tuple<T> as_arguments(const T& tree) {
    return std::tuple<T>(tree);
}
template <class... T>
std::tuple<T...> as_arguments(const std::tuple<T...>& trees) {
    return trees;
}

}  // namespace detail

/// A function that gives the pair of `f`'s result, a real tensor of shape `{}`, and its gradient.
/// That is with respect to the first argument, or to those named: `fu::value_and_grad<1, 2>(f)`,
/// whose gradients come as a tuple. A `float` or a `double` in the tree has no derivative, and is
/// NaN there.
template <std::size_t... argnums, class F>
auto value_and_grad(F f, CallSite site = CallSite::current()) {
    return detail::value_and_grad_of<false, argnums...>(std::move(f), site);
}

/// Gives `{{value, aux}, gradient}`.
template <std::size_t... argnums, class F>
auto value_and_grad(F f, HasAux /*tag*/, CallSite site = CallSite::current()) {
    return detail::value_and_grad_of<true, argnums...>(std::move(f), site);
}

/// The gradient alone.
template <std::size_t... argnums, class F>
auto grad(F f, CallSite site = CallSite::current()) {
    return [both = value_and_grad<argnums...>(std::move(f), site)](const auto&... arguments) {
        return both(arguments...).second;
    };
}

/// Gives `{gradient, aux}`.
template <std::size_t... argnums, class F>
auto grad(F f, HasAux tag, CallSite site = CallSite::current()) {
    return [both = value_and_grad<argnums...>(std::move(f), tag, site)](const auto&... arguments) {
        auto [result, gradient] = both(arguments...);
        return std::pair(std::move(gradient), std::get<1>(std::move(result)));
    };
}

/// `f`'s result, and a function from a cotangent of it to those of the arguments. That one may be
/// called many times.
template <class F, class... Primals>
auto vjp(const F& f, const Primals&... primals) {
    using Result = detail::ResultOf<F, Primals...>;
    const std::tuple<Primals...> trees(primals...);
    std::optional<Result> result;
    detail::FlatVjp flat = detail::vjp(detail::flat(f, trees, result), tree::leaves(trees));
    auto pull_back = [flat_vjp = std::move(flat.pull_back), pattern = detail::pattern_of(trees),
                      model = *result](const Result& cotangent) {
        detail::require_alike("vjp", "the result and its cotangent", model, cotangent);
        return detail::one_or_tuple(
            detail::derivatives_like(pattern, flat_vjp(tree::leaves(cotangent))));
    };
    return std::pair(tree::with_leaves(std::move(*result), std::move(flat.results)),
                     std::move(pull_back));
}

/// `f`'s result and its tangent. A `std::tuple` holds several arguments, and any other tree is one.
template <class F, class Primals>
auto jvp(const F& f, const Primals& primals, const std::type_identity_t<Primals>& tangents,
         CallSite site = CallSite::current()) {
    detail::require_alike("jvp", "the primals and their tangents", primals, tangents);
    const auto trees = detail::as_arguments(primals);
    std::optional<detail::AppliedTo<F, decltype(trees)>> result;
    auto [results, derivatives] = detail::jvp(detail::flat(f, trees, result), tree::leaves(trees),
                                              tree::leaves(tangents), site);
    return std::pair(tree::with_leaves(*result, std::move(results)),
                     detail::derivatives_like(*result, std::move(derivatives)));
}

/// A function that gives every derivative, with the result's axes and then the argument's. One of
/// the two may be a tree, and the derivatives then come in its form.
template <std::size_t argnum = 0, class F>
auto jacobian(F f, JacobianOptions options = {}, CallSite site = CallSite::current()) {
    return [f = std::move(f), options, site](const auto&... arguments) {
        const auto [trees, of_chosen] = detail::choose<argnum>(f, arguments...);
        using Result = detail::AppliedTo<decltype(of_chosen), decltype(trees)>;
        std::optional<Result> result;
        auto blocks = detail::jacobian(detail::flat(of_chosen, trees, result), tree::leaves(trees),
                                       options, site);
        if constexpr (std::is_same_v<Result, Tensor>) {
            return detail::derivatives_like(std::get<0>(trees), std::move(blocks));
        } else {
            static_assert(TensorLike<std::tuple_element_t<0, decltype(trees)>>,
                          "either the argument or the result must be one tensor");
            return detail::derivatives_like(std::move(*result), std::move(blocks));
        }
    };
}

/// The second derivatives with respect to a tensor, by forward mode over reverse.
template <std::size_t argnum = 0, class F>
auto hessian(F f, CallSite site = CallSite::current()) {
    return jacobian<argnum>(jacobian<argnum>(std::move(f), {DerivativeMode::reverse}, site),
                            {DerivativeMode::forward}, site);
}

/// The same values, which derivatives take for constants.
template <class T>
T detach(T tensors, CallSite site = CallSite::current()) {
    return tree::map([&](const Tensor& x) { return detail::detach(x, site); }, std::move(tensors));
}

}  // namespace fusile
