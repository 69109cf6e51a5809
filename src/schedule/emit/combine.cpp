#include "schedule/emit/combine.hpp"

#include <utility>

#include "kernel/dsl/control.hpp"
#include "kernel/dsl/function.hpp"
#include "kernel/dsl/trace.hpp"

namespace fusile::schedule {

using lang::Expr;

namespace {

// Of the lanes that differ only in the bits from `low` up to `end`.
Tuple combine_lanes(const graph::Combiner& combiner, Tuple tuple, int low, int end) {
    for (int bit = low; bit < end; bit *= 2) {
        Tuple other;
        for (const Expr value : tuple) other.push_back(lang::shuffle_xor(value, bit));
        tuple = combine(combiner, tuple, other);
    }
    return tuple;
}

}  // namespace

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

// Each round swaps one bit of the lane's number with that of the vector's.
Tuple turned(Tuple vectors, Expr lane) {
    const DType dtype = vectors[0].dtype();
    const DType carrier = is_half(dtype) ? uint16 : dtype;
    for (Expr& x : vectors) x = carrier == dtype ? x : bitcast(x, carrier);
    for (int bit = 1; bit < std::ssize(vectors); bit *= 2) {
        const Expr is_high = (lane & bit) != 0;
        for (int i = 0; i < std::ssize(vectors); ++i) {
            if ((i & bit) != 0) continue;
            const Expr low = vectors[i];
            const Expr high = vectors[i + bit];
            vectors[i] = select(is_high, lang::shuffle_xor(high, bit), low);
            vectors[i + bit] = select(is_high, high, lang::shuffle_xor(low, bit));
        }
    }
    for (Expr& x : vectors) x = carrier == dtype ? x : bitcast(x, dtype);
    return vectors;
}

Team::Team(const Tiling& tiling, const Target& target, DType index_dtype)
    : size_(tiling.team()),
      lanes_cross_teams_(tiling.lanes == parallel),
      stride_(lanes_cross_teams_ ? tiling.walks[parallel].members : 1),
      group_size_(tiling.group_size()),
      subgroup_size_(target.subgroup_size),
      local_(lang::local_id(index_dtype)),
      has_shuffles_(target.features.subgroup_ops && target.features.subgroup_ops_on_any_type),
      scratch_limit_(team_scratch_bytes(target)) {}

void Team::reduce(const std::vector<Share>& shares) {
    if (size_ == 1) return;
    const int span = stride_ * size_;
    for (const auto& [combiner, tuple] : shares) {
        *tuple = combine_lanes(*combiner, *tuple, stride_, std::min(span, subgroup_size_));
        if (size_ != group_size_ || span > subgroup_size_) continue;
        // It changes no value, but a CPU can then keep the result in a scalar register.
        for (Expr& value : *tuple) value = lang::broadcast_first(value);
    }
    if (span <= subgroup_size_ || shares.empty()) return;

    // In a loop, the last iteration's use has to end first.
    if (scratch_in_use_.empty() && lang::builder().loop_depth() > 0) lang::barrier();
    auto first = shares.begin();
    for (auto share = first; share != shares.end(); ++share) {
        std::int64_t bytes = 0;
        for (const Expr value : *share->tuple)
            bytes += round_up(scratch_length() * bytes_of(value.dtype()), shared_alignment);
        if (scratch_taken_ > 0 && scratch_taken_ + bytes > scratch_limit_) {
            reduce_across_subgroups({std::exchange(first, share), share});
            lang::barrier();
            spare_scratch_.merge(scratch_in_use_);
            scratch_taken_ = 0;
        }
        scratch_taken_ += bytes;
    }
    reduce_across_subgroups({first, shares.end()});
}

lang::Array Team::take_scratch(DType dtype) {
    if (!spare_scratch_.contains(dtype))
        spare_scratch_.emplace(dtype, lang::shared_array(dtype, scratch_length()));
    return scratch_in_use_.insert(spare_scratch_.extract(dtype))->second;
}

// Each subgroup leaves one tuple for each team that it holds, and every member reads its team's.
void Team::reduce_across_subgroups(std::span<const Share> shares) {
    if (shares.empty()) return;
    const int subgroups = stride_ * size_ / subgroup_size_;
    const Expr subgroup = local_ / subgroup_size_;
    const Expr column = local_ % stride_;
    std::vector<std::vector<lang::Array>> scratch;
    for (const Share& share : shares) {
        std::vector<lang::Array>& arrays = scratch.emplace_back();
        for (const Expr value : *share.tuple) {
            arrays.push_back(take_scratch(value.dtype()));
            arrays.back().store(subgroup * stride_ + column, value,
                                local_ % subgroup_size_ < stride_);
        }
    }
    lang::barrier();

    const Expr first = subgroup / subgroups * (subgroups * stride_) + column;
    const bool takes_one_each =
        has_shuffles_ && stride_ == 1 && subgroups > 8 && subgroups <= subgroup_size_;
    for (auto arrays = scratch.begin(); const auto& [combiner, tuple] : shares) {
        std::vector<Tuple> parts(takes_one_each ? 1 : subgroups);
        for (int part = 0; part < std::ssize(parts); ++part) {
            for (const lang::Array& array : *arrays)
                parts[part].push_back(
                    array.load(first + (takes_one_each ? local_ % subgroups : part * stride_)));
        }
        *tuple = takes_one_each ? combine_lanes(*combiner, parts[0], 1, subgroups)
                                : combine_all(*combiner, std::move(parts));
        ++arrays;
    }
}

}  // namespace fusile::schedule
