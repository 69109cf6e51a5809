// The rules that users give to custom_jvp, custom_vjp and custom_vmap. They are closures, so a
// Graph traces them when it needs them for other sizes, or for a file.
#pragma once

#include <array>

#include <fusile/custom_rules.hpp>

#include "transforms/closure.hpp"

namespace fusile::transforms {

/// The user's rule as a function of the tangents or the cotangents alone. It gives zeros for what
/// has no derivative.
FlatFunction as_linear(const Call& call, const detail::CustomRules::Derivative& rule,
                       bool is_reverse, const Tensors& arguments, const Tensors& results);

enum class RuleKind : std::uint8_t { jvp, vjp, vmap };
inline constexpr std::array all_rule_kinds = {RuleKind::jvp, RuleKind::vjp, RuleKind::vmap};

bool has_rule(const detail::CustomRules& rules, RuleKind kind);
/// `rule` takes a RuleSignature's parameters.
void set_rule(detail::CustomRules& rules, RuleKind kind, FlatFunction rule);

/// The size of the batch that a vmap rule is traced for. Rules that nest take different numbers.
Dim batch_symbol(int number);

struct RuleSignature {
    /// Of the function with rules.
    static RuleSignature of(const graph::Custom& custom, RuleKind kind, Dim batch);

    /// The arguments, the results, and the tangents or cotangents. For vmap, batches of arguments.
    Types parameters() const;
    Types outputs() const;

    RuleKind kind;
    Types arguments;
    Types results;
    Dim batch;
};

/// For no device, as a Graph is. `rule` takes the signature's parameters.
Closure trace_rule(const Call& call, const RuleSignature& signature, const FlatFunction& rule);
Closure trace_rule(const Call& call, const RuleSignature& signature,
                   const detail::CustomRules& rules);

}  // namespace fusile::transforms
