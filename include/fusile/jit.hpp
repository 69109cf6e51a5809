#pragma once

#include <memory>

#include <fusile/explain.hpp>
#include <fusile/lang/trace.hpp>
#include <fusile/transforms/flat.hpp>

namespace fusile {

struct JitOptions {
    /// How many signatures keep their plans. The one that was used longest ago goes first.
    int max_signatures = 64;
};

template <class T>
struct StaticArg {
    T value;
};

/// An argument that a `jit` function gets as it is. Each value is traced anew.
template <class T>
StaticArg<T> static_arg(T value) {
    return {std::move(value)};
}
inline StaticArg<std::string> static_arg(const char* text) { return {text}; }

namespace detail {

class JitCache;
std::shared_ptr<JitCache> make_jit_cache(JitOptions options, CallSite site);

struct JitCall {
    Tensors tensors;
    std::vector<Scalar> numbers;
    std::string outline;
    /// Gets the pattern of the results. It may let go of tensors, whose buffers are then donated.
    std::function<void(const void*)> before_replay;
    Tensors results;
};

/// Takes tensors for the call's tensors and for its numbers. Gives the results and their pattern.
using JitTrace = Callback<std::shared_ptr<const void>(Tensors&, Tensors&, Tensors& results)>;

/// Returns the pattern of the results.
std::shared_ptr<const void> run_jitted(JitCache& cache, JitCall& call, JitTrace trace);
Explanation explain_jitted(JitCache& cache, JitCall& call, JitTrace trace);

template <class T>
inline constexpr bool is_static_arg = false;
template <class T>
inline constexpr bool is_static_arg<StaticArg<T>> = true;

/// Whether a forwarding reference of this type holds a tree that the caller donates.
template <class Argument>
concept Donated = std::is_same_v<Argument, std::decay_t<Argument>> && !is_static_arg<Argument>;

template <class Argument>
void add_argument(JitCall& call, Argument&& argument) {
    using T = std::decay_t<Argument>;
    if constexpr (RealElement<T>) {
        call.numbers.emplace_back(argument);
    } else if constexpr (is_static_arg<T>) {
        outline<Settings::compared>(argument.value, call.outline);
        for_each_tensor(argument.value, [](const auto& leaf) {
            static_assert(sizeof leaf == 0, "a static_arg cannot hold a tensor");
        });
    } else {
        outline<Settings::compared>(argument, call.outline);
        if constexpr (Donated<Argument>) {
            take_tensors(argument, call.tensors);
        } else {
            for_each_tensor(std::as_const(argument),
                            [&](const Tensor& leaf) { call.tensors.push_back(leaf); });
        }
    }
}

template <class Argument, class T>
void restore_argument(T& argument, Tensors::iterator& next) {
    if constexpr (Donated<Argument>) {
        put_tensors(argument, next);
    } else if constexpr (!is_static_arg<std::remove_const_t<T>>) {
        for_each_tensor(argument, [&](const Tensor&) { ++next; });
    }
}

/// What the function gets for an argument.
template <class T>
auto traced_argument(const T& argument, Tensors::iterator& tensor, Tensors::iterator& number) {
    if constexpr (RealElement<T>) {
        return *number++;
    } else if constexpr (is_static_arg<T>) {
        return argument.value;
    } else {
        T tree = argument;
        put_tensors(tree, tensor);
        return tree;
    }
}

template <class T>
using TracedArgument =
    decltype(traced_argument(std::declval<const T&>(), std::declval<Tensors::iterator&>(),
                             std::declval<Tensors::iterator&>()));

template <class F, class... Arguments>
using JitResult = ResultOf<F, TracedArgument<std::decay_t<Arguments>>...>;

/// Says in one line why `f` does not fit a call, if it does not.
template <class F, class... Arguments>
consteval bool fits_jit() {
    constexpr auto takes = []<class G>(std::type_identity<G>) {
        return std::is_invocable_v<G&, TracedArgument<std::decay_t<Arguments>>...>;
    };
    if constexpr (takes(std::type_identity<const F>())) {
        constexpr bool returns = !std::is_void_v<JitResult<F, Arguments...>>;
        static_assert(returns, "a jit function must return what it computes");
        return returns;
    } else if constexpr (takes(std::type_identity<F>())) {
        static_assert(sizeof(F*) == 0,
                      "a jit function runs only to be traced, so it cannot be mutable; pass its "
                      "state as an argument, and return the next");
    } else if constexpr ((RealElement<std::decay_t<Arguments>> || ...) &&
                         std::is_invocable_v<const F&, Arguments...>) {
        static_assert(sizeof(F*) == 0,
                      "a number reaches a jit function as a fu::Tensor; declare the parameter so, "
                      "or pass fu::static_arg(number)");
    } else {
        static_assert(sizeof(F*) == 0,
                      "the jit function does not take these arguments; give it a parameter for "
                      "each, by value or const reference, and a fu::Tensor for each number");
    }
    return false;
}

template <class F, class... Arguments>
auto tracer_of(const F& f, const Arguments&... arguments) {
    using Passed = std::tuple<TracedArgument<std::decay_t<const Arguments>>...>;
    using Result = JitResult<F, const Arguments...>;
    return
        [&](Tensors& tensors, Tensors& numbers, Tensors& results) -> std::shared_ptr<const void> {
            [[maybe_unused]] auto tensor = tensors.begin();
            [[maybe_unused]] auto number = numbers.begin();
            auto result = std::make_shared<Result>(
                std::apply(f, Passed{traced_argument(arguments, tensor, number)...}));
            take_tensors(*result, results);
            return result;
        };
}

/// Takes the tensors out of the arguments that are donated.
template <class... Arguments>
JitCall call_with(Arguments&&... arguments) {
    JitCall call;
    call.tensors.reserve(sizeof...(Arguments));
    outline<Settings::compared>(
        reinterpret_cast<std::uintptr_t>(&type_tag<std::decay_t<Arguments>...>), call.outline);
    (add_argument(call, std::forward<Arguments>(arguments)), ...);
    return call;
}

template <class... Arguments>
void restore_arguments(JitCall& call, std::remove_reference_t<Arguments>&... arguments) {
    [[maybe_unused]] auto next = call.tensors.begin();
    (restore_argument<Arguments>(arguments, next), ...);
}

}  // namespace detail

/// What `jit` returns.
template <class F>
class JitFunction {
public:
    JitFunction(F f, JitOptions options, CallSite site)
        : f_(std::move(f)), cache_(detail::make_jit_cache(options, site)) {}

    template <class... Arguments>
    auto operator()(Arguments&&... arguments) const {
        if constexpr (detail::fits_jit<F, Arguments...>()) {
            return run(std::forward<Arguments>(arguments)...);
        } else {
            return Tensor();  // so that the assertion is the only error
        }
    }

private:
    template <class G, class... Arguments>
    friend Explanation explain(const JitFunction<G>& f, Arguments&&... arguments);

    template <class... Arguments>
    auto run(Arguments&&... arguments) const {
        using Result = detail::JitResult<F, Arguments...>;
        const auto trace = detail::tracer_of(f_, arguments...);
        detail::JitCall call = detail::call_with(std::forward<Arguments>(arguments)...);
        try {
            Result result = *static_cast<const Result*>(run_jitted(*cache_, call, trace).get());
            auto next = call.results.begin();
            detail::put_tensors(result, next);
            return result;
        } catch (...) {
            detail::restore_arguments<Arguments...>(call, arguments...);
            throw;
        }
    }

    F f_;
    std::shared_ptr<detail::JitCache> cache_;
};

/// A function that traces `f` once for each signature of shapes, dtypes and devices, and from then
/// on replays its plan. A tensor that `f` captures is a constant of the plan. A number reaches `f`
/// as a tensor that takes the dtype of what it meets, and arithmetic among numbers is done in 64
/// bits. A tensor passed as an rvalue donates its buffer. Copies of the function share their
/// plans, and any number of threads may call them.
template <class F>
JitFunction<F> jit(F f, JitOptions options = {}, CallSite site = CallSite::current()) {
    return {std::move(f), options, site};
}

/// The kernels that `f(arguments...)` would launch. It traces `f` if that call would, and runs
/// none of them. An rvalue counts as donated, but keeps its value.
template <class F, class... Arguments>
Explanation explain(const JitFunction<F>& f, Arguments&&... arguments) {
    if constexpr (detail::fits_jit<F, Arguments...>()) {
        const auto trace = detail::tracer_of(f.f_, arguments...);
        detail::JitCall call = detail::call_with(std::forward<Arguments>(arguments)...);
        try {
            Explanation explanation = explain_jitted(*f.cache_, call, trace);
            detail::restore_arguments<Arguments...>(call, arguments...);
            return explanation;
        } catch (...) {
            detail::restore_arguments<Arguments...>(call, arguments...);
            throw;
        }
    } else {
        return {};
    }
}

}  // namespace fusile
