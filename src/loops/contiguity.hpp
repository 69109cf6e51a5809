// Contiguity analysis: along which loops a nest's accesses are contiguous, aligned or strided.
#pragma once

#include <optional>

#include "loops/nest.hpp"

namespace fusile::loops {

/// Splits a loop into an outer and an inner part, as Halide's `split` does. The loop's counter is
/// `(outer / divisor * inner + i) * divisor + outer % divisor`, for `i` below `inner`. The split is
/// chosen so that consecutive values of `i` access consecutive addresses where possible.
struct LoopSplit {
    Dim divisor = 1;
    Dim inner = 1;
    Dim outer = 1;
    Estimate contiguous_bytes = 0;  // the bytes that the nest accesses contiguously along `i`

    bool has_outer() const { return !known_equal(outer, 1); }
};

/// If the inner part would be shorter than `min_inner`, the loop stays whole and its indices use
/// divisions instead.
LoopSplit choose_loop_split(const Nest& nest, Loop loop, std::int64_t min_inner);

/// Rewrites the indices so that each loop's variable stands for its outer part, and
/// `inner_variable` for its inner part.
Nest apply_loop_splits(Nest nest, const PerLoop<LoopSplit>& loop_splits);

/// For each term of a nest whose loops are split, returns the loops on whose inner part it depends.
std::vector<Loops> inner_dependence(const Nest& nest);

/// Whether some access is strided along the inner part of the parallel loop but contiguous along
/// the outer part, as that of a transposed operand is.
bool has_strided_access(const Nest& nest, const PerLoop<LoopSplit>& loop_splits);

/// Whether this term is a load that is strided along the inner part of the parallel loop, but
/// contiguous over each aligned run of `lanes` values of the outer part.
bool is_strided_load(const Term& term, int lanes);

/// Whether an access is contiguous along the loop's inner part, and its index is a multiple of
/// `alignment` whenever the inner part plus `alignment_offset` is. No mask may split such a pack.
bool is_aligned_run(const Nest& nest, const std::vector<Loops>& inner_loops, const Term& access,
                    Loop loop, std::int64_t alignment,
                    const graph::Index& alignment_offset = graph::Index());

/// The first index of an access that is contiguous along the loop, if that index is known on
/// entering the loop.
std::optional<graph::Index> start_of_run(const Nest& nest, const Term& access, Loop loop);

}  // namespace fusile::loops
