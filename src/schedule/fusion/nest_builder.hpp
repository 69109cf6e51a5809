// The legality of fusion: whether some anchors fit one loop nest.
#pragma once

#include <functional>
#include <string_view>
#include <variant>
#include <vector>

#include "base/types/target.hpp"
#include "schedule/fusion/nest.hpp"

namespace fusile::schedule {

struct NestRequest {
    const graph::Program& program;
    /// The anchors' operations, in order.
    const std::vector<int>& members;
    /// Their results that are wanted in memory.
    const std::vector<graph::ValueId>& stored;
    /// Whether an operation's results come from another kernel, or are inputs.
    std::function<bool(int operation)> is_loaded;
    /// Whether a scatter has to add each row's updates in order, and so needs no atomics.
    bool ordered_scatter = false;
    /// Where nothing is reduced: how many neighbouring elements make a row.
    std::int64_t row_length = 1;
    /// The members, in order, that belong to the columns of the others' rows.
    std::vector<int> folded = {};
    /// Whether a reduction that several rows share is computed again in each.
    bool repeats_rows = false;
};

struct BuiltNest {
    Nest nest;
    std::vector<int> operations;  // all that it computes, in order
};

/// Why not, in words for `explain`.
using Refusal = std::string_view;

/// One anchor alone is never refused.
std::variant<BuiltNest, Refusal> build_nest(const NestRequest& request, const Target& target);

}  // namespace fusile::schedule
