// One generic lambda of scalars: on the host, on tensors, as a reduction's combine function, and as
// source text. It returns a value, or several as a tuple, a pair or an array.
#pragma once

#include <array>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include <fusile/lang/scalar_ops.hpp>
#include <fusile/reductions.hpp>

namespace fusile {

namespace ir {
struct Function;
}

enum class Language : std::uint8_t { c, cuda, opencl, wgsl };

struct SourceOptions {
    std::string name = "f";
    /// By default `x`, or `x0`, `x1` and so on.
    std::vector<std::string> parameters = {};
};

namespace detail {

using FunctionPtr = std::shared_ptr<const ir::Function>;

FunctionPtr trace_function(std::vector<DType> parameters,
                           Callback<std::vector<Id>(const Id*)> body);
void evaluate(const ir::Function& function, std::initializer_list<Scalar> arguments,
              std::initializer_list<void*> results);
std::string to_source(const ir::Function& function, Language language,
                      const SourceOptions& options);

std::vector<Tensor> map(const FunctionPtr& function, const std::vector<const Operand*>& operands);
std::vector<Tensor> reduce(const FunctionPtr& combine, std::span<const Scalar> identity,
                           const std::vector<const Operand*>& operands, const Axes& axes,
                           ReduceOptions options);
std::vector<Tensor> associative_scan(const FunctionPtr& combine, std::span<const Scalar> identity,
                                     const std::vector<const Operand*>& operands, Axis axis);

inline std::vector<const Operand*> addresses_of(std::span<const Operand> operands) {
    std::vector<const Operand*> addresses;
    for (const Operand& operand : operands) addresses.push_back(&operand);
    return addresses;
}

template <class Result>
auto as_tuple(const Result& result) {
    if constexpr (ScalarOperand<Result>) {
        return std::tuple<Value<ElementOf<Result>>>(result);
    } else {
        return std::apply(
            []<class... R>(const R&... each) {
                return std::tuple<Value<ElementOf<R>>...>(each...);
            },
            result);
    }
}

/// A tuple of the `Value`s that the lambda gives.
template <class Lambda, class... T>
using ResultsOf = decltype(as_tuple(std::declval<const Lambda&>()(std::declval<Value<T>>()...)));

template <class... T, class Lambda>
FunctionPtr trace_lambda(const Lambda& lambda) {
    return [&]<std::size_t... places>(std::index_sequence<places...>) {
        return trace_function({dtype_for<T>...}, [&](const Id* parameters) {
            return std::apply([](const auto&... result) { return std::vector<Id>{result.id()...}; },
                              as_tuple(lambda(Value<T>(parameters[places])...)));
        });
    }(std::index_sequence_for<T...>());
}

template <std::size_t count>
auto one_or_several(std::vector<Tensor> tensors) {
    if constexpr (count == 1) {
        return std::move(tensors[0]);
    } else {
        std::array<Tensor, count> several;
        std::move(tensors.begin(), tensors.end(), several.begin());
        return several;
    }
}

template <class T, class Type>
struct OneFor {
    using Same = Type;
};

}  // namespace detail

/// Runs the lambda on the host with exactly a device's meaning, branches and loops included.
/// Several results come as a tuple.
template <class Lambda, RealElement... T>
auto evaluate(const Lambda& lambda, T... arguments) {
    return [&]<class... R>(std::type_identity<std::tuple<Value<R>...>>) {
        static_assert((RealElement<R> && ...),
                      "the host has no 16-bit floats; return fu::cast<float>(x)");
        std::tuple<R...> results;
        const detail::FunctionPtr function = detail::trace_lambda<T...>(lambda);
        std::apply(
            [&](R&... result) {
                detail::evaluate(*function, {Scalar(arguments)...}, {&result...});
            },
            results);
        if constexpr (sizeof...(R) == 1) {
            return std::get<0>(results);
        } else {
            return results;
        }
    }(std::type_identity<detail::ResultsOf<Lambda, T...>>());
}

/// The lambda of each element: `fu::map<float, int>(f, x, n)`. The operands broadcast, and each
/// must fit its type exactly. Several results come as an array. What the lambda captures is part of
/// the kernel, so pass a number that changes as an operand.
template <ValueType... T, class Lambda>
auto map(const Lambda& lambda, const typename detail::OneFor<T, Operand>::Same&... operands) {
    return detail::one_or_several<std::tuple_size_v<detail::ResultsOf<Lambda, T...>>>(
        detail::map(detail::trace_lambda<T...>(lambda), {&operands...}));
}

/// Joins the elements by `combine(a, b)`, in any order and any grouping. `identity` changes nothing
/// that it is joined to.
template <ValueType T, class Lambda>
Tensor reduce(const Lambda& combine, Scalar identity, const Operand& x, const Axes& axes = {},
              ReduceOptions options = {}) {
    return detail::reduce(detail::trace_lambda<T, T>(combine), {&identity, 1}, {&x}, axes,
                          options)[0];
}

/// Of tuples: `combine(a0, a1, b0, b1)` gives two values. The operands broadcast.
template <ValueType... T, class Lambda>
    requires(sizeof...(T) > 1)
std::array<Tensor, sizeof...(T)> reduce(const Lambda& combine,
                                        const Scalar (&identity)[sizeof...(T)],
                                        const Operand (&operands)[sizeof...(T)],
                                        const Axes& axes = {}, ReduceOptions options = {}) {
    return detail::one_or_several<sizeof...(T)>(
        detail::reduce(detail::trace_lambda<T..., T...>(combine), identity,
                       detail::addresses_of(operands), axes, options));
}

/// The running combinations along an axis. The grouping is any, but `a` is always the earlier.
template <ValueType T, class Lambda>
Tensor associative_scan(const Lambda& combine, Scalar identity, const Operand& x, Axis axis = 0) {
    return detail::associative_scan(detail::trace_lambda<T, T>(combine), {&identity, 1}, {&x},
                                    axis)[0];
}

template <ValueType... T, class Lambda>
    requires(sizeof...(T) > 1)
std::array<Tensor, sizeof...(T)> associative_scan(const Lambda& combine,
                                                  const Scalar (&identity)[sizeof...(T)],
                                                  const Operand (&operands)[sizeof...(T)],
                                                  Axis axis = 0) {
    return detail::one_or_several<sizeof...(T)>(detail::associative_scan(
        detail::trace_lambda<T..., T...>(combine), identity, detail::addresses_of(operands), axis));
}

/// The lambda as a function to paste into another program. It calls the language's own math
/// functions. Several results go through pointers.
template <RealElement... T, class Lambda>
std::string to_source(const Lambda& lambda, Language language, const SourceOptions& options = {}) {
    return detail::to_source(*detail::trace_lambda<T...>(lambda), language, options);
}

/// `astype`, so that a lambda which casts takes tensors too.
template <ValueType T>
Tensor cast(const Tensor& x, CallSite site = CallSite::current()) {
    return x.astype(detail::dtype_for<T>, site);
}

}  // namespace fusile
