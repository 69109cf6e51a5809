// Combines the tuples of a reduction, both within a thread and across threads.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "base/types/target.hpp"
#include "graph/ir/program.hpp"
#include "kernel/dsl/memory.hpp"
#include "loops/schedule.hpp"

namespace fusile::loops {

using Tuple = std::vector<lang::Expr>;

Tuple identity_of(const graph::Combiner& combiner);
Tuple combine(const graph::Combiner& combiner, const Tuple& a, const Tuple& b);
/// Combines in a balanced tree, which is both more accurate and more parallel than a chain.
Tuple combine_all(const graph::Combiner& combiner, std::vector<Tuple> tuples);

/// Transposes a square in registers: lane `i` of vector `j` becomes lane `j` of vector `i`. There
/// must be as many vectors as lanes.
Tuple transposed(Tuple vectors, lang::Expr lane);

/// The most shared memory that a CrossThreadReducer takes, unless a single tuple needs more.
inline std::int64_t reducer_scratch_bytes(const Target& target) { return target.shared_bytes / 4; }

/// Reduces across the threads that share a row, by shuffles and then through shared memory. A group
/// may work on several rows at once.
class CrossThreadReducer {
public:
    CrossThreadReducer(const Schedule& schedule, const Target& target, DType index_dtype);

    /// This thread's number among the threads of its row, and that row's number within the group.
    lang::Expr thread() const { return local_ / stride_ % threads_; }
    lang::Expr row() const { return lanes_cross_rows_ ? local_ % stride_ : local_ / threads_; }

    struct Partial {
        const graph::Combiner* combiner;
        Tuple* tuple;
    };

    /// Replaces each tuple by its combination over all the threads of the row. Reducing several in
    /// one call saves barriers.
    void reduce(const std::vector<Partial>& partials);

private:
    void reduce_across_subgroups(std::span<const Partial> partials);
    std::int64_t scratch_length() const {
        return std::int64_t{group_size_} / subgroup_size_ * stride_;
    }
    lang::Array take_scratch(DType dtype);

    int threads_;
    bool lanes_cross_rows_;
    int stride_;  // between the local ids of consecutive threads of a row
    int group_size_;
    int subgroup_size_;  // or the stride if that is longer, since no two of those threads combine
    lang::Expr local_;
    bool has_shuffles_;
    std::int64_t scratch_limit_;
    std::int64_t scratch_taken_ = 0;
    std::multimap<DType, lang::Array> scratch_in_use_;
    std::multimap<DType, lang::Array> spare_scratch_;
};

}  // namespace fusile::loops
