// Branches and loops that depend on tensors. Each body is traced once, and never unrolled.
#pragma once

#include <cstdint>

#include <fusile/random.hpp>
#include <fusile/transforms/flat.hpp>
#include <fusile/views.hpp>

namespace fusile {

struct ScanOptions {
    /// Go from the last position to the first. The outputs stay beside their inputs.
    bool reverse = false;
    /// Let reverse mode hold about 2 sqrt(T) states in place of T, for one more forward pass.
    bool checkpoint = false;
};

namespace detail {

Tensors cond(const Operand& condition, const FlatFunction& if_true, const FlatFunction& if_false);
Tensors while_loop(const FlatFunction& test, const FlatFunction& body, const Tensors& initial,
                   CallSite site);
/// The body takes and gives the state first. So does this.
Tensors scan(const FlatFunction& body, const Tensors& initial, const Tensors& inputs,
             ScanOptions options, CallSite site);
Tensor step_numbers(const Dim& steps, const Tensors& state, CallSite site);
/// The body takes the state and then the counter.
Tensors fori_loop(const Position& lower, const Position& upper, const FlatFunction& body,
                  const Tensors& initial, CallSite site);

/// Says in one line why `Body` does not fit a scan, if it does not.
template <class Body, class State, class Inputs>
consteval bool fits_scan() {
    if constexpr (RealElement<State>) {
        static_assert(sizeof(Body*) == 0,
                      "scan's state is made of tensors; start from fu::full({}, number)");
    } else if constexpr (!std::is_invocable_v<const Body&, State, Inputs>) {
        static_assert(sizeof(Body*) == 0,
                      "scan calls body(state, x), where x is a row of the inputs or the step's "
                      "number as a fu::Tensor; take both by value, and do not be mutable");
    } else {
        using Result = ResultOf<Body, State, Inputs>;
        constexpr bool gives_state =
            std::is_convertible_v<Result, State> || (PairLike<Result> && requires(Result next) {
                { std::get<0>(next) } -> std::convertible_to<State>;
            });
        static_assert(gives_state,
                      "scan's body returns the next state, or the pair of that and an output");
        return gives_state;
    }
    return false;
}

template <class Body, class State, class Inputs>
auto scan_trees(const Body& body, const State& initial, const Inputs& inputs, ScanOptions options,
                CallSite site) {
    using Result = ResultOf<Body, State, Inputs>;
    const auto checked = [&](State state, Inputs input) {
        Result next = body(std::move(state), std::move(input));
        const auto require_state = [&](const State& given) {
            require_alike<Settings::compared>("scan", "the state and the next", initial, given);
        };
        if constexpr (std::is_convertible_v<Result, State>) {
            require_state(next);
        } else {
            require_state(std::get<0>(next));
        }
        return next;
    };
    const std::tuple<State, Inputs> trees(initial, inputs);
    std::optional<Result> result;
    auto results = detail::scan(flat(checked, trees, result), tree::leaves(initial),
                                tree::leaves(inputs), options, site);
    return tree::with_leaves(std::move(*result), std::move(results));
}

}  // namespace detail

/// `if_true(arguments...)` if the one element of `condition` is not zero, and else the other. Only
/// that one runs. Both must give the same shapes and dtypes.
template <class IfTrue, class IfFalse, class... Arguments>
auto cond(const Operand& condition, const IfTrue& if_true, const IfFalse& if_false,
          const Arguments&... arguments) {
    using Result = detail::ResultOf<IfTrue, const Arguments&...>;
    const std::tuple<> none;
    const auto first = [&] { return if_true(arguments...); };
    const auto second = [&]() -> Result { return if_false(arguments...); };
    std::optional<Result> result;
    std::optional<Result> other;
    auto results = detail::cond(condition, detail::flat(first, none, result),
                                detail::flat(second, none, other));
    detail::require_alike<detail::Settings::compared>("cond", "the branches' results", *result,
                                                      *other);
    return tree::with_leaves(std::move(*result), std::move(results));
}

/// `while (test(state)) state = body(state);`. It has forward derivatives, but no reverse ones.
template <class Test, class Body, class State>
State while_loop(const Test& test, const Body& body, const State& initial,
                 CallSite site = CallSite::current()) {
    const auto flat_test = [&](const detail::Tensors& leaves) {
        return detail::Tensors{test(tree::with_leaves(initial, leaves))};
    };
    const auto flat_body = [&](const detail::Tensors& leaves) {
        const State next = body(tree::with_leaves(initial, leaves));
        detail::require_alike<detail::Settings::compared>("while_loop", "the state and the next",
                                                          initial, next);
        return tree::leaves(next);
    };
    return tree::with_leaves(initial,
                             detail::while_loop(flat_test, flat_body, tree::leaves(initial), site));
}

/// `state = body(state, x)` for each `x` along the first axis of the tensors in `inputs`. If the
/// body gives the pair of the next state and an output, this gives the pair of the last state and
/// the stacked outputs.
template <class Body, class State, class Inputs>
    requires(!std::is_arithmetic_v<Inputs> && !std::same_as<Inputs, Dim>)
auto scan(const Body& body, const State& initial, const Inputs& inputs, ScanOptions options = {},
          CallSite site = CallSite::current()) {
    if constexpr (detail::fits_scan<Body, State, Inputs>()) {
        return detail::scan_trees(body, initial, inputs, options, site);
    } else {
        return initial;  // so that the assertion is the only error
    }
}

/// With one key for each step.
template <class Body, class State>
auto scan(const Body& body, const State& initial, const random::Keys& keys,
          ScanOptions options = {}, CallSite site = CallSite::current()) {
    return scan(body, initial, keys.stacked(), options, site);
}

/// For so many steps. `x` is the step's number, as int64.
template <class Body, class State>
auto scan(const Body& body, const State& initial, const Dim& steps, ScanOptions options = {},
          CallSite site = CallSite::current()) {
    return scan(body, initial, detail::step_numbers(steps, tree::leaves(initial), site), options,
                site);
}

/// `for (i = lower; i < upper; ++i) state = body(i, state);`, with `i` as int64. Between integers
/// or Dims it is a `scan`. If a bound is a tensor it is a `while_loop`, and has no reverse
/// derivative.
template <class Body, class State>
State fori_loop(const Position& lower, const Position& upper, const Body& body,
                const State& initial, CallSite site = CallSite::current()) {
    const auto flat_body = [&](detail::Tensors leaves) {
        const Tensor counter = leaves.back();
        leaves.pop_back();
        const State next = body(counter, tree::with_leaves(initial, leaves));
        detail::require_alike<detail::Settings::compared>("fori_loop", "the state and the next",
                                                          initial, next);
        return tree::leaves(next);
    };
    return tree::with_leaves(
        initial, detail::fori_loop(lower, upper, flat_body, tree::leaves(initial), site));
}

}  // namespace fusile
