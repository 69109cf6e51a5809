// A loop whose body is a few small kernels, as one kernel that stays resident for many passes. Each
// of the body's kernels becomes a phase, whose groups the resident ones take in turn, and barriers
// take the place of launches. A phase computes what its kernel does, so the bits are the same.
#pragma once

#include <optional>
#include <string>

#include "schedule/plan_writer.hpp"

namespace fusile::schedule {

/// How a loop is made resident. Any positive values give the right result.
struct Residency {
    /// Otherwise there is one group, which needs no grid barrier.
    bool spans_grid = false;
    /// The device runs fewer if so many do not fit it at once.
    Dim groups = 1;
    std::int64_t passes_per_launch = 1;
    /// A tensor of at most this size stays in shared memory, if every group can compute all of it.
    std::int64_t max_shared_tensor_bytes = 0;
    /// For that, every group repeats a phase of one group, if it reads at most this much.
    double max_replicated_bytes = 0;
};

/// A loop with its planned body, whose first inputs and results are the carried values.
struct PlannedLoop {
    std::string name;
    const Draft& body;
    std::optional<Dim> count;    // if it has none, the first carried value is its condition
    std::optional<int> counter;  // the scalar that counts its passes
};

/// A body that runs up to `passes_per_launch` passes, and updates the carried values in place. Its
/// counter, which is `LoopStep::unnamed_counter` unless the loop has one, counts those launches.
/// Returns nothing if the loop cannot be resident on this target.
std::optional<Draft> make_resident(const PlannedLoop& loop, const Residency& residency,
                                   const Target& target);

}  // namespace fusile::schedule
