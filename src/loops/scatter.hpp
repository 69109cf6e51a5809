// A scatter is a nest whose last term is an `accumulate`. Its reduced loop goes along the indexed
// axis and its parallel loop over the others, so no two rows update the same element. The elements
// that one row may update are its bins.
#pragma once

#include <utility>

#include "loops/schedule.hpp"

namespace fusile::loops {

inline bool is_scatter(const Nest& nest) {
    return !nest.terms.empty() && nest.terms.back().kind == Term::Kind::accumulate;
}

/// The scalar op of any merge but `replace`.
ir::Op op_of(graph::Merge merge);

/// The number of the term that says which bin each update goes to. The scatter that merges private
/// bins has none, since each of its rows has one bin.
std::optional<int> position_of(const Nest& scatter);

/// How many bins one row has.
Dim bins_of(const Nest& scatter);

/// Whether the updates are merged by atomic exchanges of words, for want of a fitting atomic.
bool merges_by_exchange(const Nest& scatter, const Schedule& schedule);

/// Whether neighbouring lanes may update the same element without `Atomic`, as a CPU's lanes can
/// by taking turns.
bool lanes_take_turns(const Schedule& schedule);

/// Divides a scatter with `Privatise` into two. The first updates the private copies, in a
/// temporary with the number `next_value`, and the second merges them into the base in order.
std::pair<Nest, Nest> privatise(const Nest& scatter, const Schedule& schedule,
                                graph::ValueId& next_value);

}  // namespace fusile::loops
