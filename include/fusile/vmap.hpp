#pragma once

#include <initializer_list>

#include <fusile/random.hpp>
#include <fusile/transforms/flat.hpp>

namespace fusile {

/// In place of an axis: an argument that the whole batch shares, or a result that it does.
inline constexpr std::nullopt_t unmapped = std::nullopt;

/// Where the batch lies: one axis for all the tensors, or one for each argument or for each element
/// of a returned tuple, as `{0, fu::unmapped}`.
struct BatchAxes {
    BatchAxes(int axis) : axes{axis} {}
    BatchAxes(std::nullopt_t none) : axes{none} {}
    BatchAxes(std::initializer_list<std::optional<int>> each) : axes(each) {}
    BatchAxes(std::vector<std::optional<int>> each) : axes(std::move(each)) {}

    std::vector<std::optional<int>> axes;
};

namespace detail {

/// How many tensors each element of a tuple has. Another tree counts as one element.
template <class T>
std::vector<std::size_t> leaf_counts(const T& trees) {
    if constexpr (TupleLike<T>) {
        return std::apply(
            [](const auto&... each) {
                return std::vector<std::size_t>{tree::leaves(each).size()...};
            },
            trees);
    } else {
        return {tree::leaves(trees).size()};
    }
}

/// `result_counts` is called once `f` has been.
Tensors vmap(const FlatFunction& f, const Tensors& arguments,
             const std::vector<std::size_t>& argument_counts,
             const std::function<std::vector<std::size_t>()>& result_counts,
             const BatchAxes& in_axes, const BatchAxes& out_axes, CallSite site);

/// What is mapped in place of an argument: a list of keys is one tensor of them.
template <class T>
decltype(auto) as_sequence(const T& argument) {
    if constexpr (std::is_same_v<T, random::Keys>) {
        return argument.stacked();
    } else {
        return (argument);
    }
}

template <class T>
using AsSequence = std::decay_t<decltype(as_sequence(std::declval<const T&>()))>;

template <class F, class... Arguments>
auto map_trees(const F& f, const BatchAxes& in_axes, const BatchAxes& out_axes, CallSite site,
               const Arguments&... arguments) {
    const std::tuple<Arguments...> trees(arguments...);
    std::optional<ResultOf<F, Arguments...>> result;
    auto results = detail::vmap(
        flat(f, trees, result), tree::leaves(trees), leaf_counts(trees),
        [&] { return leaf_counts(*result); }, in_axes, out_axes, site);
    return tree::with_leaves(std::move(*result), std::move(results));
}

}  // namespace detail

/// A function that does what `f` does to each position of an axis, with whole-batch ops.
template <class F>
auto vmap(F f, BatchAxes in_axes = 0, BatchAxes out_axes = 0, CallSite site = CallSite::current()) {
    return [f = std::move(f), in = std::move(in_axes), out = std::move(out_axes),
            site]<class... Arguments>(const Arguments&... arguments) {
        if constexpr (std::is_invocable_v<const F&, detail::AsSequence<Arguments>...>) {
            return detail::map_trees(f, in, out, site, detail::as_sequence(arguments)...);
        } else {
            return detail::map_trees(f, in, out, site, arguments...);
        }
    };
}

}  // namespace fusile
