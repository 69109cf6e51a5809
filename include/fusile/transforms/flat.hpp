// The library transforms functions of lists of tensors. This makes one of a function of trees.
#pragma once

#include <functional>

#include <fusile/tree.hpp>

namespace fusile::detail {

using FlatFunction = std::function<Tensors(const Tensors&)>;

/// Whether it depends on the parameters of a transform, and so has no buffer.
bool is_traced(const Tensor& x);

/// A weak tensor stands for a plain number: it takes the dtype of what it meets, and arithmetic
/// among such is done in 64 bits.
Tensor weak_tensor(Scalar number, Device device);
/// Likewise for a size, which may be symbolic.
Tensor weak_size(const Dim& size, Device device);
bool is_weak(const Tensor& x);
/// The number, if the tensor is weak and the host has its value.
std::optional<Scalar> number_of(const Tensor& x);

template <class F, class... Arguments>
using ResultOf = std::decay_t<std::invoke_result_t<const F&, Arguments...>>;

/// `f` of trees like `arguments`. It leaves the pattern of its result in `result`.
template <class F, class Arguments, class Result>
FlatFunction flat(const F& f, const Arguments& arguments, std::optional<Result>& result) {
    return [&](const Tensors& leaves) {
        Tensors taken;
        take_tensors(result.emplace(std::apply(f, tree::with_leaves(arguments, leaves))), taken);
        return taken;
    };
}

/// One tree stands for itself, and several are a tuple.
template <class... T>
auto one_or_tuple(std::tuple<T...> trees) {
    if constexpr (sizeof...(T) == 1) {
        return std::get<0>(std::move(trees));
    } else {
        return trees;
    }
}

}  // namespace fusile::detail
