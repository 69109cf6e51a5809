// Joining the tuples of a reduction: within an invocation, and across a team.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "base/types/target.hpp"
#include "graph/ir/program.hpp"
#include "kernel/dsl/memory.hpp"
#include "schedule/policy/tiling.hpp"

namespace fusile::schedule {

using Tuple = std::vector<lang::Expr>;

Tuple identity_of(const graph::Combiner& combiner);
Tuple combine(const graph::Combiner& combiner, const Tuple& a, const Tuple& b);
/// In a balanced tree, which is both more accurate and more parallel than a chain.
Tuple combine_all(const graph::Combiner& combiner, std::vector<Tuple> tuples);

/// Lane `i` of vector `j` becomes lane `j` of vector `i`. There is a vector for each lane.
Tuple turned(Tuple vectors, lang::Expr lane);

/// The most shared memory that a Team takes, unless a single tuple needs more.
inline std::int64_t team_scratch_bytes(const Target& target) { return target.shared_bytes / 4; }

/// A group's invocations, as teams that each reduce together.
class Team {
public:
    Team(const Tiling& tiling, const Target& target, DType index_dtype);

    /// This invocation's place in its team, and its team's place in the group.
    lang::Expr member() const { return local_ / stride_ % size_; }
    lang::Expr number() const { return lanes_cross_teams_ ? local_ % stride_ : local_ / size_; }

    struct Share {
        const graph::Combiner* combiner;
        Tuple* tuple;
    };

    /// Replaces each tuple by the combination of all the members'. Doing many at once saves
    /// barriers.
    void reduce(const std::vector<Share>& shares);

private:
    void reduce_across_subgroups(std::span<const Share> shares);
    std::int64_t scratch_length() const {
        return std::int64_t{group_size_} / subgroup_size_ * stride_;
    }
    lang::Array take_scratch(DType dtype);

    int size_;
    bool lanes_cross_teams_;
    int stride_;  // between the local ids of neighbouring members
    int group_size_;
    int subgroup_size_;
    lang::Expr local_;
    bool has_shuffles_;
    std::int64_t scratch_limit_;
    std::int64_t scratch_taken_ = 0;
    std::multimap<DType, lang::Array> scratch_in_use_;
    std::multimap<DType, lang::Array> spare_scratch_;
};

}  // namespace fusile::schedule
