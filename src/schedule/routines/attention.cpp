// An invocation owns a few rows, of queries or else of keys, and keeps them and their sums in
// shared memory. The whole group goes through the other side's rows together, a few at a time, so
// each of those elements is one load for all. On a GPU a few invocations share a row's features,
// since shared memory has too few rows to occupy it otherwise. Only that block of scores ever
// exists. The pullback computes them again, once for the queries and once for the keys, and so
// needs no atomics.

#include <algorithm>
#include <bit>
#include <numeric>

#include "schedule/routines/product.hpp"
#include "schedule/routines/scores.hpp"
#include "schedule/shelf.hpp"

namespace fusile::schedule {
namespace {

using lang::Expr;
using Exprs = std::vector<Expr>;
using Grid = std::vector<Exprs>;  // by own row, and then by the other side's

constexpr int max_team = 4;
constexpr int min_share = 4;  // of the features: the widest access

struct RowsTiling {
    /// `features` is the sum over all that an invocation keeps of one row.
    RowsTiling(const Routine& routine, std::int64_t features)
        : dtype(widened(routine.operands()[0].dtype)) {
        const Target& target = routine.target();
        const std::int64_t fitting =
            (shelf_bytes(target) - 4 * shared_alignment) / (features * bytes_of(dtype));
        const AttentionSizes sizes(routine);
        const bool has_shuffles = !routine.is_on_cpu() && target.features.subgroup_ops;
        while (has_shuffles && team < std::min(max_team, target.subgroup_size / 2) &&
               std::gcd(sizes.features, sizes.value_features) % (2 * team * min_share) == 0)
            team *= 2;
        const int teams = static_cast<int>(std::bit_floor<std::uint64_t>(
            std::min<std::int64_t>(target.subgroup_size / team, fitting)));
        if (teams * team < target.subgroup_size) team = 1;
        group_size = teams * team;
        owned = static_cast<int>(std::bit_floor<std::uint64_t>(
            std::min<std::int64_t>(fitting / teams, team > 1 ? 4 : 2)));
        others = routine.is_on_cpu() && target.subgroup_size < 16 ? 4 : 8;
    }

    int teams() const { return group_size / team; }
    int block_rows() const { return teams() * owned; }
    Expr member(DType index) const { return lang::local_id(index) & (team - 1); }

    DType dtype;
    int team = 1;  // the invocations that share a row
    int group_size;
    int owned;
    int others;
};

/// The invocation's rows of one tensor.
class OwnRows {
public:
    /// Zeros.
    OwnRows(const RowsTiling& tiling, std::int64_t features) : OwnRows(tiling, features, nullptr) {
        for_each_element([&](Expr feature, int row) { shared_.store(place(feature, row), 0); });
    }
    OwnRows(const RowsTiling& tiling, std::int64_t features, const Heads& source,
            const Exprs& starts)
        : OwnRows(tiling, features, nullptr) {
        for_each_element([&](Expr feature, int row) {
            shared_.store(place(feature, row),
                          cast(source.at(starts[row], in_row(feature)), tiling.dtype));
        });
    }

    /// Each row's product with each of the others.
    Grid times(const Heads& others, const Exprs& starts) const {
        const SumBlock sums(tiling_.owned, tiling_.others,
                            [&](int, int) { return lang::constant(0, tiling_.dtype); });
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
                for (int bit = 1; bit < tiling_.team; bit *= 2)
                    sum = sum + lang::shuffle_xor(sum, bit);
                products[row].push_back(sum);
            }
        }
        return products;
    }

    /// Adds the others, weighted, to each row, after multiplying it by its factor if there are any.
    void add(const Grid& weights, const Heads& others, const Exprs& starts,
             const Exprs& factors = {}) const {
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

    /// To those rows of a row-major result that exist.
    void write(const lang::Array& result, const Exprs& rows, const Exprs& exist,
               const Exprs& factors) const {
        for_each_element([&](Expr feature, int row) {
            const Expr value = shared_.load(place(feature, row)) * factors[row];
            result.store(rows[row] * features_ + cast(in_row(feature), rows[row].dtype()),
                         cast(value, result.dtype()), exist[row]);
        });
    }

private:
    OwnRows(const RowsTiling& tiling, std::int64_t features, std::nullptr_t /*is_unfilled*/)
        : tiling_(tiling),
          features_(features),
          share_(features / tiling.team),
          shared_(lang::shared_array(tiling.dtype, features * tiling.block_rows())) {}

    Expr place(Expr feature, int row) const {
        return (feature * tiling_.owned + row) * tiling_.group_size +
               lang::local_id(feature.dtype());
    }

    Expr in_row(Expr feature) const { return tiling_.member(feature.dtype()) * share_ + feature; }

    void for_each_element(const std::function<void(Expr feature, int row)>& visit) const {
        lang::loop(lang::constant(0, int32), share_, 1, [&](Expr feature) {
            for (int row = 0; row < tiling_.owned; ++row) visit(feature, row);
        });
    }

    void for_each_feature(const Heads& others, const Exprs& starts,
                          const std::function<void(Expr, const Exprs&)>& visit) const {
        lang::loop(lang::constant(0, starts[0].dtype()), share_, others.width, [&](Expr first) {
            Grid values(others.width);
            for (const Expr start : starts) {
                for (auto next = values.begin();
                     const Expr value : others.load(start, in_row(first)))
                    next++->push_back(cast(value, tiling_.dtype));
            }
            for (int i = 0; i < others.width; ++i) visit(first + i, values[i]);
        });
    }

    const RowsTiling& tiling_;
    std::int64_t features_;
    std::int64_t share_;  // of one invocation
    lang::Array shared_;
};

class AttentionWriter {
public:
    AttentionWriter(const Routine& routine, const graph::Attention& attention,
                    const RowsTiling& tiling, const Bindings& bound, bool owns_keys)
        : routine_(routine),
          attention_(attention),
          tiling_(tiling),
          bound_(bound),
          sizes_(routine),
          q_(routine, bound, 0),
          k_(routine, bound, 1),
          v_(routine, bound, 2),
          scores_(routine, bound, attention),
          block_(bound, owns_keys ? sizes_.key_heads : sizes_.heads,
                 owns_keys ? sizes_.keys : sizes_.queries, tiling.block_rows()),
          sharing_(bound.arguments.divisor(sizes_.heads / sizes_.key_heads)) {
        const Expr length = owns_keys ? scores_.keys : scores_.queries;
        const DType index = block_.number.dtype();
        for (int row = 0; row < tiling.owned; ++row) {
            own_.push_back(block_.first_row + lang::local_id(int32) / tiling.team +
                           row * tiling.teams());
            exist_.push_back(own_.back() < length);
            result_rows_.push_back(block_.number * cast(length, index) + cast(own_.back(), index));
        }
    }

    void write_forward() const {
        const OwnRows queries(tiling_, sizes_.features, q_,
                              starts(q_, block_.head, own_, scores_.queries));
        const OwnRows sums(tiling_, sizes_.value_features);
        std::vector<lang::Variable> peaks;
        std::vector<lang::Variable> totals;
        for (int row = 0; row < tiling_.owned; ++row) {
            peaks.emplace_back(lang::constant(hidden_score, tiling_.dtype));
            totals.emplace_back(lang::constant(0, tiling_.dtype));
        }
        for_each_key_block(
            [&](const Exprs& keys, const Exprs& key_starts, const Exprs& value_starts) {
                Grid weights = queries.times(k_, key_starts);
                Exprs decays;
                for (int row = 0; row < tiling_.owned; ++row) {
                    Expr peak = peaks[row].get();
                    for (auto key = keys.begin(); Expr & score : weights[row]) {
                        score = scores_.of(score, block_.batch, block_.head, own_[row], *key++);
                        peak = maximum(peak, score);
                    }
                    Expr total = lang::constant(0, tiling_.dtype);
                    for (Expr& weight : weights[row]) {
                        weight = exp(weight - offset_for(peak));
                        total = total + weight;
                    }
                    decays.push_back(exp(peaks[row].get() - offset_for(peak)));
                    totals[row].set(fma(totals[row].get(), decays.back(), total));
                    peaks[row].set(peak);
                }
                sums.add(weights, v_, value_starts, decays);
            });
        Exprs factors;
        for (int row = 0; row < tiling_.owned; ++row) {
            const auto [factor, logsumexp] = finish_softmax(peaks[row].get(), totals[row].get());
            factors.push_back(factor);
            bound_.writes[1].store(result_rows_[row], logsumexp,
                                   exist_[row] && tiling_.member(int32) == 0);
        }
        sums.write(bound_.writes[0], result_rows_, exist_, factors);
    }

    void write_for_queries() const {
        const Heads given(routine_, bound_, cotangent_operand());
        const Heads pairs(routine_, bound_, cotangent_operand() + 1);
        const OwnRows queries(tiling_, sizes_.features, q_,
                              starts(q_, block_.head, own_, scores_.queries));
        const OwnRows cotangents(tiling_, sizes_.value_features, given,
                                 starts(given, block_.head, own_, scores_.queries));
        const OwnRows sums(tiling_, sizes_.features);
        const std::vector<Statistics> statistics = statistics_of(pairs, block_.head, own_);
        for_each_key_block([&](const Exprs& keys, const Exprs& key_starts,
                               const Exprs& value_starts) {
            Grid weights = queries.times(k_, key_starts);
            for_each_pair([&](int row, int other) {
                Expr& weight = weights[row][other];
                weight = exp(scores_.of(weight, block_.batch, block_.head, own_[row], keys[other]) -
                             statistics[row].logsumexp);
            });
            const Grid pulls = cotangents.times(v_, value_starts);
            for_each_pair([&](int row, int other) {
                weights[row][other] =
                    weights[row][other] * (pulls[row][other] - statistics[row].mean_pull);
            });
            sums.add(weights, k_, key_starts);
        });
        sums.write(bound_.writes[0], result_rows_, exist_, Exprs(tiling_.owned, attention_.scale));
    }

    void write_for_keys() const {
        const Heads given(routine_, bound_, cotangent_operand());
        const Heads pairs(routine_, bound_, cotangent_operand() + 1);
        const OwnRows keys(tiling_, sizes_.features, k_,
                           starts(k_, block_.head, own_, scores_.keys));
        const OwnRows values(tiling_, sizes_.value_features, v_,
                             starts(v_, block_.head, own_, scores_.keys));
        const OwnRows key_sums(tiling_, sizes_.features);
        const OwnRows value_sums(tiling_, sizes_.value_features);
        const Expr first_head = block_.head * sharing_.size();
        lang::loop(first_head, first_head + sharing_.size(), 1, [&](Expr head) {
            lang::loop(
                scores_.first_query(block_.first_row), scores_.queries, tiling_.others,
                [&](Expr first) {
                    const Exprs queries = others_from(first);
                    const Exprs query_starts = starts(q_, head, queries, scores_.queries);
                    const Exprs given_starts = starts(given, head, queries, scores_.queries);
                    Grid weights = keys.times(q_, query_starts);
                    const std::vector<Statistics> statistics = statistics_of(pairs, head, queries);
                    for_each_pair([&](int row, int other) {
                        Expr& weight = weights[row][other];
                        weight =
                            exp(scores_.of(weight, block_.batch, head, queries[other], own_[row]) -
                                statistics[other].logsumexp);
                    });
                    value_sums.add(weights, given, given_starts);
                    const Grid pulls = values.times(given, given_starts);
                    for_each_pair([&](int row, int other) {
                        weights[row][other] =
                            weights[row][other] * (pulls[row][other] - statistics[other].mean_pull);
                    });
                    key_sums.add(weights, q_, query_starts);
                });
        });
        key_sums.write(bound_.writes[0], result_rows_, exist_,
                       Exprs(tiling_.owned, attention_.scale));
        value_sums.write(bound_.writes[1], result_rows_, exist_, Exprs(tiling_.owned, 1));
    }

private:
    /// Of a query. A key's pull is its value times the cotangent.
    struct Statistics {
        Expr logsumexp;
        Expr mean_pull;
    };

    int cotangent_operand() const { return attention_.has_mask ? 4 : 3; }

    // Rows past the end repeat the last. Their scores are hidden, or their results never stored.
    Exprs starts(const Heads& operand, Expr head, Exprs rows, Expr length) const {
        for (Expr& row : rows) row = operand.start_of(block_.batch, head, minimum(row, length - 1));
        return rows;
    }

    std::vector<Statistics> statistics_of(const Heads& pairs, Expr head,
                                          const Exprs& queries) const {
        std::vector<Statistics> all;
        for (const Expr start : starts(pairs, head, queries, scores_.queries))
            all.push_back({pairs.at(start, lang::constant(0, int32)),
                           pairs.at(start, lang::constant(1, int32))});
        return all;
    }

    Exprs others_from(Expr first) const {
        Exprs rows;
        for (int other = 0; other < tiling_.others; ++other) rows.push_back(first + other);
        return rows;
    }

    void for_each_pair(const std::function<void(int row, int other)>& visit) const {
        for (int row = 0; row < tiling_.owned; ++row) {
            for (int other = 0; other < tiling_.others; ++other) visit(row, other);
        }
    }

    void for_each_key_block(const std::function<void(const Exprs& keys, const Exprs& key_starts,
                                                     const Exprs& value_starts)>& body) const {
        const Expr head = sharing_.quotient(block_.head);
        lang::loop(0, scores_.end_of_keys(block_.first_row + (tiling_.block_rows() - 1)),
                   tiling_.others, [&](Expr first) {
                       const Exprs keys = others_from(first);
                       body(keys, starts(k_, head, keys, scores_.keys),
                            starts(v_, head, keys, scores_.keys));
                   });
    }

    const Routine& routine_;
    const graph::Attention& attention_;
    const RowsTiling& tiling_;
    const Bindings& bound_;
    AttentionSizes sizes_;
    Heads q_;
    Heads k_;
    Heads v_;
    Scores scores_;
    HeadBlock block_;
    Divisor sharing_;  // the queries' heads for each of the keys'
    Exprs own_;
    Exprs exist_;
    Exprs result_rows_;
};

RoutineKernel attention_kernel(const Routine& routine, std::string name,
                               std::vector<Storage> writes) {
    const AttentionSizes sizes(routine);
    return {.name = std::move(name),
            .schedule = {},
            .work = sizes.pairs() * static_cast<double>(sizes.features + sizes.value_features),
            .reads = routine.operands(),
            .writes = std::move(writes),
            .prefers_wide_indices = routine.is_on_cpu()};
}

void launch_in_rows(const Routine& routine, const graph::Attention& attention, RoutineKernel kernel,
                    std::int64_t kept_features, void (AttentionWriter::*write)() const) {
    const AttentionSizes sizes(routine);
    const RowsTiling tiling(routine, kept_features);
    const bool owns_keys = write == &AttentionWriter::write_for_keys;
    kernel.schedule =
        fmt::format("scores in blocks of {} x {}", tiling.block_rows(), tiling.others);
    kernel.group_size = tiling.group_size;
    kernel.groups =
        sizes.batches * (owns_keys ? sizes.key_heads * ceil_div(sizes.keys, tiling.block_rows())
                                   : sizes.heads * ceil_div(sizes.queries, tiling.block_rows()));
    routine.launch(kernel, [&](const Bindings& bound) {
        (AttentionWriter(routine, attention, tiling, bound, owns_keys).*write)();
    });
}

}  // namespace

void plan_attention(const Routine& routine, const graph::Attention& attention) {
    const AttentionSizes sizes(routine);
    const RoutineKernel kernel = attention_kernel(routine, "attention", routine.results());
    if (try_tensor_cores(routine, attention, kernel)) return;
    launch_in_rows(routine, attention, kernel, sizes.features + sizes.value_features,
                   &AttentionWriter::write_forward);
}

void plan_attention_pullback(const Routine& routine, const graph::Attention& attention) {
    const AttentionSizes sizes(routine);
    const std::vector<Storage> results = routine.results();
    launch_in_rows(routine, attention, attention_kernel(routine, "attention_queries", {results[0]}),
                   2 * sizes.features + sizes.value_features, &AttentionWriter::write_for_queries);
    launch_in_rows(routine, attention,
                   attention_kernel(routine, "attention_keys", {results[1], results[2]}),
                   2 * (sizes.features + sizes.value_features), &AttentionWriter::write_for_keys);
}

}  // namespace fusile::schedule
