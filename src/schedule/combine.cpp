#include "schedule/combine.hpp"

#include "lang/control.hpp"
#include "lang/function.hpp"
#include "lang/trace.hpp"

namespace fusile::schedule {

using lang::Expr;

Tuple identity_of(const graph::Combiner& combiner) {
    Tuple tuple;
    for (const Number number : combiner.identity) tuple.push_back(lang::constant(number));
    return tuple;
}

Tuple combine(const graph::Combiner& combiner, const Tuple& a, const Tuple& b) {
    Tuple both = a;
    both.insert(both.end(), b.begin(), b.end());
    return lang::call(*combiner.function, both);
}

Tuple combine_all(const graph::Combiner& combiner, std::vector<Tuple> tuples) {
    for (std::size_t gap = 1; gap < tuples.size(); gap *= 2) {
        for (std::size_t i = 0; i + gap < tuples.size(); i += 2 * gap) {
            tuples[i] = combine(combiner, tuples[i], tuples[i + gap]);
        }
    }
    return tuples.front();
}

Team::Team(const Tiling& tiling, const Target& target, DType index_dtype)
    : size_(tiling.team()),
      lanes_cross_teams_(tiling.lanes == parallel),
      stride_(lanes_cross_teams_ ? tiling.walks[parallel].members : 1),
      group_size_(tiling.group_size()),
      subgroup_size_(target.subgroup_size),
      local_(lang::local_id(index_dtype)) {}

Tuple Team::reduce(const graph::Combiner& combiner, Tuple tuple) {
    const int span = stride_ * size_;
    for (int bit = stride_; bit < std::min(span, subgroup_size_); bit *= 2) {
        Tuple other;
        for (const Expr value : tuple) other.push_back(lang::shuffle_xor(value, bit));
        tuple = combine(combiner, tuple, other);
    }
    if (size_ > 1 && span > subgroup_size_) return reduce_across_subgroups(combiner, tuple);
    if (size_ > 1 && size_ == group_size_) {
        // It changes no value, but a CPU can then keep the result in a scalar register.
        for (Expr& value : tuple) value = lang::broadcast_first(value);
    }
    return tuple;
}

// Each subgroup leaves one tuple for each team that it holds, and every member reads its team's.
Tuple Team::reduce_across_subgroups(const graph::Combiner& combiner, const Tuple& tuple) {
    const int subgroups = stride_ * size_ / subgroup_size_;
    const Expr subgroup = local_ / subgroup_size_;
    const Expr column = local_ % stride_;
    if (!scratch_.empty() || lang::builder().loop_depth() > 0)
        lang::barrier();  // the last use has ended

    std::vector<lang::Array> arrays;
    for (const Expr value : tuple) {
        const std::pair key(arrays.size(), value.dtype());
        if (!scratch_.contains(key)) {
            scratch_.emplace(key, lang::shared_array(value.dtype(), std::int64_t{group_size_} /
                                                                        subgroup_size_ * stride_));
        }
        arrays.push_back(scratch_.at(key));
        arrays.back().store(subgroup * stride_ + column, value, local_ % subgroup_size_ < stride_);
    }
    lang::barrier();

    std::vector<Tuple> parts(subgroups);
    const Expr first = subgroup / subgroups * (subgroups * stride_) + column;
    for (int part = 0; part < subgroups; ++part) {
        for (const lang::Array& array : arrays)
            parts[part].push_back(array.load(first + part * stride_));
    }
    return combine_all(combiner, std::move(parts));
}

}  // namespace fusile::schedule
