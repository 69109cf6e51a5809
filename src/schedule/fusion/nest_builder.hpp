// The legality check of fusion: whether some fusion roots fit in one loop nest.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "base/types/target.hpp"
#include "schedule/loops.hpp"

namespace fusile::schedule {

class OperandIndices;

struct NestRequest {
    const graph::Program& program;
    /// The operations of the fusion roots, in order.
    const std::vector<int>& roots;
    /// Those of their results that must be stored.
    const std::vector<graph::ValueId>& stored;
    /// Whether an operation's results come from another kernel, or are inputs.
    std::function<bool(int operation)> is_loaded;
    /// Whether a scatter has to apply each bin's updates in order.
    bool ordered_scatter = false;
    /// In a nest without reductions, this many neighbouring elements form a row.
    std::int64_t row_length = 1;
    /// The roots, in order, that are computed for each column of the other roots' rows.
    std::vector<int> column_roots = {};
    /// Whether a reduction that several rows share is computed again in each.
    bool repeats_rows = false;
    /// Whether all of a scatter's updates go in the parallel loop.
    bool flattens_scatter = false;
};

struct BuiltNest {
    Nest nest;
    std::vector<int> operations;  // all that it computes, in order
};

/// Why a merge was refused, in the words that `explain` prints.
using Refusal = std::string_view;

inline constexpr Refusal too_many_ops = "together they pass the limit on ops";
inline constexpr Refusal too_many_buffers = "together they pass the device's limit on buffers";

/// A request with a single root is never refused.
std::variant<BuiltNest, Refusal> build_nest(const NestRequest& request, const Target& target);

/// The same, for one of many nests of a program.
std::variant<BuiltNest, Refusal> build_nest(const NestRequest& request, const Target& target,
                                            OperandIndices& indices);

/// Divides the stored values evenly into rows, and builds a term for each element of a row that
/// they need, with every reduction unrolled. Returns nothing if that takes too many terms.
std::optional<Nest> build_unrolled_nest(const NestRequest& request, const Dim& rows);

}  // namespace fusile::schedule
