#include "loops/lower/combine.hpp"

#include <utility>

#include "kernel/dsl/control.hpp"
#include "kernel/dsl/function.hpp"
#include "kernel/dsl/trace.hpp"

namespace fusile::loops {

using lang::Expr;

namespace {

// A butterfly reduction over the lanes whose numbers differ only in the bits from `low` up to
// `end`.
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
Tuple transposed(Tuple vectors, Expr lane) {
    const DType dtype = vectors[0].dtype();
    const DType carrier = is_narrow_float(dtype) ? unsigned_like(dtype) : dtype;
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

CrossThreadReducer::CrossThreadReducer(const Schedule& schedule, const Target& target,
                                       DType index_dtype)
    : threads_(schedule.threads_per_reduction()),
      lanes_cross_rows_(schedule.lanes() == parallel),
      stride_(lanes_cross_rows_ ? schedule[parallel].threads : 1),
      group_size_(schedule.group_size()),
      subgroup_size_(std::max(target.subgroup_size, stride_)),
      local_(lang::local_id(index_dtype)),
      has_shuffles_(target.features.subgroup_ops && target.features.subgroup_ops_on_any_type),
      scratch_limit_(reducer_scratch_bytes(target)) {}

void CrossThreadReducer::reduce(const std::vector<Partial>& partials) {
    if (threads_ == 1) return;
    const int span = stride_ * threads_;
    for (const auto& [combiner, tuple] : partials) {
        *tuple = combine_lanes(*combiner, *tuple, stride_, std::min(span, subgroup_size_));
        if (threads_ != group_size_ || span > subgroup_size_) continue;
        // It changes no value, but a CPU can then keep the result in a scalar register.
        for (Expr& value : *tuple) value = lang::broadcast_first(value);
    }
    if (span <= subgroup_size_ || partials.empty()) return;

    // In a loop, the previous iteration must finish reading the scratch arrays first.
    if (scratch_in_use_.empty() && lang::builder().loop_depth() > 0) lang::barrier();
    auto first = partials.begin();
    for (auto partial = first; partial != partials.end(); ++partial) {
        std::int64_t bytes = 0;
        for (const Expr value : *partial->tuple)
            bytes += round_up(scratch_length() * bytes_of(value.dtype()), shared_alignment);
        if (scratch_taken_ > 0 && scratch_taken_ + bytes > scratch_limit_) {
            reduce_across_subgroups({std::exchange(first, partial), partial});
            lang::barrier();
            spare_scratch_.merge(scratch_in_use_);
            scratch_taken_ = 0;
        }
        scratch_taken_ += bytes;
    }
    reduce_across_subgroups({first, partials.end()});
}

lang::Array CrossThreadReducer::take_scratch(DType dtype) {
    if (!spare_scratch_.contains(dtype))
        spare_scratch_.emplace(dtype, lang::shared_array(dtype, scratch_length()));
    return scratch_in_use_.insert(spare_scratch_.extract(dtype))->second;
}

// Each subgroup stores one tuple for each row that it works on. Every thread then combines the
// tuples of its own row.
void CrossThreadReducer::reduce_across_subgroups(std::span<const Partial> partials) {
    if (partials.empty()) return;
    const int subgroups = stride_ * threads_ / subgroup_size_;
    const Expr subgroup = local_ / subgroup_size_;
    const Expr column = local_ % stride_;
    std::vector<std::vector<lang::Array>> scratch;
    for (const Partial& partial : partials) {
        std::vector<lang::Array>& arrays = scratch.emplace_back();
        for (const Expr value : *partial.tuple) {
            arrays.push_back(take_scratch(value.dtype()));
            arrays.back().store(subgroup * stride_ + column, value,
                                local_ % subgroup_size_ < stride_);
        }
    }
    lang::barrier();

    const Expr first = subgroup / subgroups * (subgroups * stride_) + column;
    const bool takes_one_each =
        has_shuffles_ && stride_ == 1 && subgroups > 8 && subgroups <= subgroup_size_;
    for (auto arrays = scratch.begin(); const auto& [combiner, tuple] : partials) {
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

}  // namespace fusile::loops
