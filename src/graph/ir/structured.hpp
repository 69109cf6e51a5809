// The primitives that exist only while a function is traced for a transform. They keep what its
// rules need to know, and are lowered before anything is planned.
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <memory>

#include <fusile/dim.hpp>

namespace fusile::detail {
struct CustomRules;
}

namespace fusile::graph {

/// A traced function. Its inputs are its parameters, and then the tensors that it captured.
struct Subgraph;
using SubgraphPtr = std::shared_ptr<const Subgraph>;

/// An argument of a traced function. If its value can be read, that value is its operand.
struct Parameter {};

/// The operand, with no derivative.
struct Detach {};

/// A function that transforms treat as a whole.
struct Custom {
    enum class Kind : std::uint8_t {
        with_rules,
        checkpoint,     // its VJP recomputes it
        recomputation,  // the same, and nothing is fused with it or runs in its midst
    };

    Kind kind;
    SubgraphPtr body;
    int arguments = 0;  // the operands that the rules take
    std::shared_ptr<const detail::CustomRules> rules = nullptr;
};

/// (condition, captured...).
struct Cond {
    std::array<SubgraphPtr, 2> branches;  // if it is true, and if not
};

/// (carried..., captured...).
struct While {
    SubgraphPtr test;
    SubgraphPtr body;
    /// Whether the first carried tensor says which positions go on. The test is then that any
    /// does, and the body changes nothing else.
    bool is_masked = false;
};

/// `fu::scan`: (carried..., scanned..., captured...) to (carried..., stacked...).
struct ScanLoop {
    SubgraphPtr body;
    int carried = 0;
    int scanned = 0;
    Dim length = 0;
    bool is_reversed = false;
};

template <class Kind>
concept Structured = std::same_as<Kind, Custom> || std::same_as<Kind, Cond> ||
                     std::same_as<Kind, While> || std::same_as<Kind, ScanLoop>;

}  // namespace fusile::graph
