#pragma once

#include "graph/passes/formula.hpp"

namespace fusile::graph {

/// What the passes have asked about the scalars, whose values are no part of a signature. A plan
/// serves the scalars that would get the same answers, so it never depends on what ran before.
///
/// Each answer may cost another plan. So a pass asks once all else has matched, and asks one
/// question where it can.
class ScalarGuards {
public:
    /// Whether all the conditions are true. Symbolic sizes in them are guarded too. A general plan
    /// cannot afford that, and gets "no".
    bool ask(std::vector<Formula> conditions);

    bool hold(std::span<const std::uint64_t> scalars) const;

private:
    struct Guard {
        std::vector<Formula> conditions;
        bool answer;
        /// The scalars that they read. Most runs have the same, and need no evaluating.
        std::vector<std::pair<int, std::uint64_t>> examples;
    };

    std::vector<Guard> guards_;
};

}  // namespace fusile::graph
