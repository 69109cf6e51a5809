// Which way a nest's memory lies.
#pragma once

#include <optional>

#include "schedule/fusion/nest.hpp"

namespace fusile::schedule {

/// A loop's counter as `(outer / divisor * inner + i) * divisor + outer % divisor`, for `i` below
/// `inner`. Neighbouring values of `i` are neighbours in memory wherever that can be had.
struct Cut {
    Dim divisor = 1;
    Dim inner = 1;
    Dim outer = 1;
    Estimate contiguous_bytes = 0;  // how much of the nest's traffic runs along `i`

    bool has_outer() const { return !known_equal(outer, 1); }
};

/// An inner part shorter than `min_inner` is given up for the whole loop, whose accesses then
/// divide.
Cut choose_cut(const Nest& nest, Loop loop, std::int64_t min_inner);

/// The nest with each loop's variable replaced by its outer part, and `inner_variable` beside it.
Nest apply_cuts(Nest nest, const PerLoop<Cut>& cuts);

/// For each term of a nest with its cuts applied, the loops on whose inner part it depends.
std::vector<Loops> inner_dependence(const Nest& nest);

/// Whether some memory lies along the outer part of the parallel loop, as a transposed operand's
/// does.
bool has_crosswise_access(const Nest& nest, const PerLoop<Cut>& cuts);

/// The bytes accessed so far apart along the parallel loop that no two share a cache line.
Estimate scattered_bytes(const Nest& nest, const PerLoop<Cut>& cuts);

/// Whether `lanes` values of the parallel loop's outer part, from a multiple of that on, are always
/// neighbours in what this term loads, while those of the inner part are not.
bool loads_crosswise(const Term& term, int lanes);

/// Whether an access moves one element for each step of the loop's inner part, and is at a multiple
/// of `alignment` whenever that part plus `phase` is.
bool is_aligned_run(const Nest& nest, const std::vector<Loops>& inner_loops, const Term& access,
                    Loop loop, std::int64_t alignment, const graph::Index& phase = graph::Index());

/// Where an access that is a run along the loop starts, if that is known on entering the loop.
std::optional<graph::Index> start_of_run(const Nest& nest, const Term& access, Loop loop);

}  // namespace fusile::schedule
