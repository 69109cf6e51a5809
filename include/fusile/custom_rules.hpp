// Functions that tell the transforms how to treat them. A rule may run after the call has returned,
// so it takes what it needs as arguments and captures no tensor that is being traced.
#pragma once

#include <memory>

#include <fusile/transforms/flat.hpp>

namespace fusile {

namespace detail {

struct CustomRules {
    /// Of the arguments, the results, and the tangents or cotangents.
    using Derivative = std::function<Tensors(const Tensors&, const Tensors&, const Tensors&)>;

    Derivative jvp = {};
    Derivative vjp = {};
    FlatFunction vmap = {};
};

Tensors call_with_rules(const FlatFunction& f, const Tensors& arguments, CustomRules rules,
                        CallSite site);
Tensors checkpoint(const FlatFunction& f, CallSite site);

/// `make_rules` gets the patterns of the arguments and of the result, which is known later.
template <class F, class MakeRules>
auto with_rules(F f, MakeRules make_rules, CallSite site) {
    return [f = std::move(f), make_rules, site]<class... Arguments>(const Arguments&... arguments) {
        const std::tuple<Arguments...> trees(arguments...);
        const auto result = std::make_shared<std::optional<ResultOf<F, Arguments...>>>();
        auto results = call_with_rules(flat(f, trees, *result), tree::leaves(trees),
                                       make_rules(pattern_of(trees), result), site);
        return tree::with_leaves(**result, std::move(results));
    };
}

}  // namespace detail

/// `f`, whose derivatives come from `rule(arguments..., result, cotangent)`. That gives the
/// argument's cotangent, or a tuple of them; `fu::Tensor()` stands for zeros. Forward mode
/// transposes the rule.
template <class F, class Rule>
auto custom_vjp(F f, Rule rule, CallSite site = CallSite::current()) {
    const auto make_rules = [rule = std::move(rule)](const auto& trees, const auto& result) {
        return detail::CustomRules{.vjp = [=](const auto& arguments, const auto& results,
                                              const auto& cotangents) {
            return tree::leaves(std::apply(
                rule, std::tuple_cat(tree::with_leaves(trees, arguments),
                                     std::make_tuple(tree::with_leaves(**result, results),
                                                     tree::with_leaves(**result, cotangents)))));
        }};
    };
    return detail::with_rules(std::move(f), make_rules, site);
}

/// `f`, whose derivatives come from `rule(arguments..., result, tangents...)`. That gives the
/// result's tangent, and is linear in the tangents. Reverse mode transposes it.
template <class F, class Rule>
auto custom_jvp(F f, Rule rule, CallSite site = CallSite::current()) {
    const auto make_rules = [rule = std::move(rule)](const auto& trees, const auto& result) {
        return detail::CustomRules{
            .jvp = [=](const auto& arguments, const auto& results, const auto& tangents) {
                return tree::leaves(std::apply(
                    rule, std::tuple_cat(tree::with_leaves(trees, arguments),
                                         std::make_tuple(tree::with_leaves(**result, results)),
                                         tree::with_leaves(trees, tangents))));
            }};
    };
    return detail::with_rules(std::move(f), make_rules, site);
}

/// `f`, which `vmap` replaces by `rule`. Its arguments and its results all have the batch as their
/// first axis.
template <class F, class Rule>
auto custom_vmap(F f, Rule rule, CallSite site = CallSite::current()) {
    const auto make_rules = [rule = std::move(rule)](const auto& trees, const auto& /*result*/) {
        return detail::CustomRules{.vmap = [=](const detail::Tensors& arguments) {
            return tree::leaves(std::apply(rule, tree::with_leaves(trees, arguments)));
        }};
    };
    return detail::with_rules(std::move(f), make_rules, site);
}

/// `f`, of which reverse mode keeps only the arguments. It computes the rest again when it needs
/// it.
template <class F>
auto checkpoint(F f, CallSite site = CallSite::current()) {
    return [f = std::move(f), site]<class... Arguments>(const Arguments&... arguments) {
        const std::tuple<> none;
        const auto call = [&] { return f(arguments...); };
        std::optional<detail::ResultOf<F, const Arguments&...>> result;
        auto results = detail::checkpoint(detail::flat(call, none, result), site);
        return tree::with_leaves(std::move(*result), std::move(results));
    };
}

}  // namespace fusile
