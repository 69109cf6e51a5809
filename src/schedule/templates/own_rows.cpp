#include "schedule/templates/own_rows.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "loops/lower/gemm.hpp"
#include "loops/lower/shared_buffer.hpp"

namespace fusile::schedule {
namespace {

using lang::Expr;

constexpr int max_threads_per_row = 4;
constexpr int min_share = 4;  // features for each thread, which fill the widest access

}  // namespace

RowsTiling::RowsTiling(const TemplateOp& op, std::int64_t features)
    : dtype(widened(op.operands()[0].dtype)) {
    const Target& target = op.target();
    const std::int64_t fitting =
        (shared_buffer_budget(target) - 4 * shared_alignment) / (features * bytes_of(dtype));
    const AttentionSizes sizes(op);
    const bool has_shuffles = !op.is_on_cpu() && target.features.subgroup_ops;
    while (has_shuffles &&
           threads_per_row < std::min(max_threads_per_row, target.subgroup_size / 2) &&
           std::gcd(sizes.features, sizes.value_features) % (2 * threads_per_row * min_share) == 0)
        threads_per_row *= 2;
    const int rows_at_once = static_cast<int>(std::bit_floor<std::uint64_t>(
        std::min<std::int64_t>(target.subgroup_size / threads_per_row, fitting)));
    if (rows_at_once * threads_per_row < target.subgroup_size) threads_per_row = 1;
    group_size = rows_at_once * threads_per_row;
    owned = static_cast<int>(std::bit_floor<std::uint64_t>(
        std::min<std::int64_t>(fitting / rows_at_once, threads_per_row > 1 ? 4 : 2)));
    others = op.is_on_cpu() && target.subgroup_size < 16 ? 4 : 8;
}

OwnRows::OwnRows(const RowsTiling& tiling, std::int64_t features)
    : OwnRows(tiling, features, nullptr) {
    for_each_element([&](Expr feature, int row) { shared_.store(place(feature, row), 0); });
}

OwnRows::OwnRows(const RowsTiling& tiling, std::int64_t features, const Heads& source,
                 const Exprs& starts)
    : OwnRows(tiling, features, nullptr) {
    for_each_element([&](Expr feature, int row) {
        shared_.store(place(feature, row),
                      cast(source.at(starts[row], in_row(feature)), tiling.dtype));
    });
}

OwnRows::Grid OwnRows::times(const Heads& others, const Exprs& starts) const {
    const AccumulatorBlock sums(tiling_.owned, tiling_.others, tiling_.dtype);
    for_each_feature(others, starts, [&](Expr feature, const Exprs& values) {
        Exprs own;
        for (int row = 0; row < tiling_.owned; ++row)
            own.push_back(shared_.load(place(feature, row)));
        sums.add_outer_product(own, values);
    });
    Grid products(tiling_.owned);
    for (int row = 0; row < tiling_.owned; ++row) {
        for (int other = 0; other < tiling_.others; ++other) {
            Expr sum = sums.at(row, other);
            for (int bit = 1; bit < tiling_.threads_per_row; bit *= 2)
                sum = sum + lang::shuffle_xor(sum, bit);
            products[row].push_back(sum);
        }
    }
    return products;
}

void OwnRows::add(const Grid& weights, const Heads& others, const Exprs& starts,
                  const Exprs& factors) const {
    for_each_feature(others, starts, [&](Expr feature, const Exprs& values) {
        for (int row = 0; row < tiling_.owned; ++row) {
            Expr sum = weights[row][0] * values[0];
            for (int other = 1; other < tiling_.others; ++other)
                sum = fma(weights[row][other], values[other], sum);
            const Expr old = shared_.load(place(feature, row));
            shared_.store(place(feature, row),
                          factors.empty() ? old + sum : fma(old, factors[row], sum));
        }
    });
}

void OwnRows::write(const lang::Array& result, const Exprs& rows, const Exprs& exist,
                    const Exprs& factors) const {
    for_each_element([&](Expr feature, int row) {
        const Expr value = shared_.load(place(feature, row)) * factors[row];
        result.store(rows[row] * features_ + cast(in_row(feature), rows[row].dtype()),
                     cast(value, result.dtype()), exist[row]);
    });
}

OwnRows::OwnRows(const RowsTiling& tiling, std::int64_t features, std::nullptr_t /*is_unfilled*/)
    : tiling_(tiling),
      features_(features),
      share_(features / tiling.threads_per_row),
      shared_(lang::shared_array(tiling.dtype, features * tiling.block_rows())) {}

Expr OwnRows::place(Expr feature, int row) const {
    return (feature * tiling_.owned + row) * tiling_.group_size + lang::local_id(feature.dtype());
}

Expr OwnRows::in_row(Expr feature) const {
    return tiling_.thread_in_row(feature.dtype()) * share_ + feature;
}

void OwnRows::for_each_element(const std::function<void(Expr feature, int row)>& visit) const {
    lang::loop(lang::constant(0, int32), share_, 1, [&](Expr feature) {
        for (int row = 0; row < tiling_.owned; ++row) visit(feature, row);
    });
}

void OwnRows::for_each_feature(const Heads& others, const Exprs& starts,
                               const std::function<void(Expr, const Exprs&)>& visit) const {
    lang::loop(lang::constant(0, starts[0].dtype()), share_, others.width, [&](Expr first) {
        Grid values(others.width);
        for (const Expr start : starts) {
            for (auto next = values.begin(); const Expr value : others.load(start, in_row(first)))
                next++->push_back(cast(value, tiling_.dtype));
        }
        for (int i = 0; i < others.width; ++i) visit(first + i, values[i]);
    });
}

}  // namespace fusile::schedule
