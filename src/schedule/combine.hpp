// Joining the tuples of a reduction: within an invocation, and across a team.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "core/target.hpp"
#include "graph/program.hpp"
#include "lang/memory.hpp"
#include "schedule/tiling.hpp"

namespace fusile::schedule {

using Tuple = std::vector<lang::Expr>;

Tuple identity_of(const graph::Combiner& combiner);
Tuple combine(const graph::Combiner& combiner, const Tuple& a, const Tuple& b);
/// In a balanced tree, which is both more accurate and more parallel than a chain.
Tuple combine_all(const graph::Combiner& combiner, std::vector<Tuple> tuples);

/// A group's invocations, as teams that each reduce together.
class Team {
public:
    Team(const Tiling& tiling, const Target& target, DType index_dtype);

    /// This invocation's place in its team, and its team's place in the group.
    lang::Expr member() const { return local_ / stride_ % size_; }
    lang::Expr number() const { return lanes_cross_teams_ ? local_ % stride_ : local_ / size_; }

    /// Gives every member the combination of all the members' tuples.
    Tuple reduce(const graph::Combiner& combiner, Tuple tuple);

private:
    Tuple reduce_across_subgroups(const graph::Combiner& combiner, const Tuple& tuple);

    int size_;
    bool lanes_cross_teams_;
    int stride_;  // between the local ids of neighbouring members
    int group_size_;
    int subgroup_size_;
    lang::Expr local_;
    std::map<std::pair<std::size_t, DType>, lang::Array> scratch_;  // by place in the tuple
};

}  // namespace fusile::schedule
