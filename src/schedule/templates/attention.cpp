// Flash attention and its VJP, without tensor cores. Only one block of scores exists at a time. The
// VJP recomputes the scores, once for the queries and once for the keys, so it needs no atomics.

#include "schedule/templates/core_tiles.hpp"
#include "schedule/templates/own_rows.hpp"

namespace fusile::schedule {
namespace {

using lang::Expr;
using Exprs = OwnRows::Exprs;
using Grid = OwnRows::Grid;

class AttentionWriter {
public:
    AttentionWriter(const TemplateOp& op, const graph::Attention& attention,
                    const RowsTiling& tiling, const Bindings& bound, bool owns_keys)
        : op_(op),
          attention_(attention),
          tiling_(tiling),
          bound_(bound),
          sizes_(op),
          q_(op, bound, 0),
          k_(op, bound, 1),
          v_(op, bound, 2),
          scores_(op, bound, attention),
          block_(bound, owns_keys ? sizes_.key_heads : sizes_.heads,
                 owns_keys ? sizes_.keys : sizes_.queries, tiling.block_rows(),
                 {.starts_at_end = !owns_keys}),
          sharing_(bound.arguments.divisor(sizes_.heads / sizes_.key_heads)) {
        const Expr length = owns_keys ? scores_.keys : scores_.queries;
        const DType index = block_.number.dtype();
        for (int row = 0; row < tiling.owned; ++row) {
            own_.push_back(block_.first_row + lang::local_id(int32) / tiling.threads_per_row +
                           row * tiling.rows_at_once());
            exist_.push_back(own_.back() < length);
            result_rows_.push_back(owns_keys ? block_.number * cast(length, index) +
                                                   cast(own_.back(), index)
                                             : scores_.result_row(block_, own_.back()));
        }
    }

    void write_forward() const {
        const OwnRows queries(tiling_, sizes_.features, q_,
                              starts(q_, block_.head, own_, scores_.queries));
        const OwnRows sums(tiling_, sizes_.value_features);
        std::vector<lang::Variable> running_maxes;
        std::vector<lang::Variable> totals;
        for (int row = 0; row < tiling_.owned; ++row) {
            running_maxes.emplace_back(lang::constant(masked_score, tiling_.dtype));
            totals.emplace_back(lang::constant(0, tiling_.dtype));
        }
        for_each_key_block(
            [&](const Exprs& keys, const Exprs& key_starts, const Exprs& value_starts) {
                Grid weights = queries.times(k_, key_starts);
                Exprs decays;
                for (int row = 0; row < tiling_.owned; ++row) {
                    Expr running_max = running_maxes[row].get();
                    for (auto key = keys.begin(); Expr & score : weights[row]) {
                        score = scores_.of(score, {block_.batch, block_.head, own_[row], *key++});
                        running_max = maximum(running_max, score);
                    }
                    Expr total = lang::constant(0, tiling_.dtype);
                    for (Expr& weight : weights[row]) {
                        weight = exp(weight - offset_for(running_max));
                        total = total + weight;
                    }
                    decays.push_back(exp(running_maxes[row].get() - offset_for(running_max)));
                    totals[row].set(fma(totals[row].get(), decays.back(), total));
                    running_maxes[row].set(running_max);
                }
                sums.add(weights, v_, value_starts, decays);
            });
        Exprs factors;
        for (int row = 0; row < tiling_.owned; ++row) {
            factors.push_back(scores_.finish_softmax(
                running_maxes[row].get(), totals[row].get(), bound_.writes[1], result_rows_[row],
                exist_[row] && tiling_.thread_in_row(int32) == 0));
        }
        sums.write(bound_.writes[0], result_rows_, exist_, factors);
    }

    void write_for_queries() const {
        const Heads given(op_, bound_, attention_.cotangent_operand());
        const Heads triples(op_, bound_, attention_.cotangent_operand() + 1);
        const OwnRows queries(tiling_, sizes_.features, q_,
                              starts(q_, block_.head, own_, scores_.queries));
        const OwnRows cotangents(tiling_, sizes_.value_features, given,
                                 starts(given, block_.head, own_, scores_.queries));
        const OwnRows sums(tiling_, sizes_.features);
        const std::vector<Statistics> statistics = statistics_of(triples, block_.head, own_);
        for_each_key_block([&](const Exprs& keys, const Exprs& key_starts,
                               const Exprs& value_starts) {
            Grid weights = queries.times(k_, key_starts);
            for_each_pair([&](int row, int other) {
                Expr& weight = weights[row][other];
                weight =
                    exp(scores_.of(weight, {block_.batch, block_.head, own_[row], keys[other]}) -
                        statistics[row].offset);
            });
            const Grid weight_grads = cotangents.times(v_, value_starts);
            for_each_pair([&](int row, int other) {
                weights[row][other] = weights[row][other] *
                                      (weight_grads[row][other] - statistics[row].mean_weight_grad);
            });
            sums.add(weights, k_, key_starts);
        });
        Exprs factors;
        for (const Statistics& query : statistics)
            factors.push_back(query.factor * attention_.scale);
        sums.write(bound_.writes[0], result_rows_, exist_, factors);
    }

    void write_for_keys() const {
        const Heads given(op_, bound_, attention_.cotangent_operand());
        const Heads triples(op_, bound_, attention_.cotangent_operand() + 1);
        const OwnRows keys(tiling_, sizes_.features, k_,
                           starts(k_, block_.head, own_, scores_.keys));
        const OwnRows values(tiling_, sizes_.value_features, v_,
                             starts(v_, block_.head, own_, scores_.keys));
        const OwnRows key_sums(tiling_, sizes_.features);
        const OwnRows value_sums(tiling_, sizes_.value_features);
        const Expr first_head = block_.head * sharing_.size();
        const RowRange seeing = scores_.queries_of(block_, tiling_.block_rows());
        lang::loop(first_head, first_head + sharing_.size(), 1, [&](Expr head) {
            lang::loop(seeing.begin, seeing.end, tiling_.others, [&](Expr first) {
                const Exprs queries = others_from(first);
                const Exprs query_starts = starts(q_, head, queries, scores_.queries);
                const Exprs given_starts = starts(given, head, queries, scores_.queries);
                Grid weights = keys.times(q_, query_starts);
                const std::vector<Statistics> statistics = statistics_of(triples, head, queries);
                for_each_pair([&](int row, int other) {
                    Expr& weight = weights[row][other];
                    weight =
                        exp(scores_.of(weight, {block_.batch, head, queries[other], own_[row]}) -
                            statistics[other].offset) *
                        statistics[other].factor;
                });
                value_sums.add(weights, given, given_starts);
                const Grid weight_grads = values.times(given, given_starts);
                for_each_pair([&](int row, int other) {
                    weights[row][other] =
                        weights[row][other] *
                        (weight_grads[row][other] - statistics[other].mean_weight_grad);
                });
                key_sums.add(weights, q_, query_starts);
            });
        });
        key_sums.write(bound_.writes[0], result_rows_, exist_,
                       Exprs(tiling_.owned, attention_.scale));
        value_sums.write(bound_.writes[1], result_rows_, exist_, Exprs(tiling_.owned, 1));
    }

private:
    /// What the VJP needs to know of a query's softmax. The gradient of a weight is the dot product
    /// of its key's value with the query's cotangent, and the mean of those is weighted by the
    /// softmax.
    struct Statistics {
        Expr offset;
        Expr factor;
        Expr mean_weight_grad;
    };

    // Rows past the end repeat the last. Their scores are masked, or their results are never
    // stored.
    Exprs starts(const Heads& operand, Expr head, Exprs rows, Expr length) const {
        for (Expr& row : rows) row = operand.start_of(block_.batch, head, minimum(row, length - 1));
        return rows;
    }

    std::vector<Statistics> statistics_of(const Heads& triples, Expr head,
                                          const Exprs& queries) const {
        std::vector<Statistics> all;
        for (const Expr start : starts(triples, head, queries, scores_.queries))
            all.push_back({triples.at(start, lang::constant(0, int32)),
                           triples.at(start, lang::constant(1, int32)),
                           triples.at(start, lang::constant(2, int32))});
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
        const RowRange seen = scores_.keys_of(block_, tiling_.block_rows(), tiling_.others);
        lang::loop(seen.begin, seen.end, tiling_.others, [&](Expr first) {
            const Exprs keys = others_from(first);
            body(keys, starts(k_, head, keys, scores_.keys), starts(v_, head, keys, scores_.keys));
        });
    }

    const TemplateOp& op_;
    const graph::Attention& attention_;
    const RowsTiling& tiling_;
    const Bindings& bound_;
    AttentionSizes sizes_;
    Heads q_;
    Heads k_;
    Heads v_;
    Scores scores_;
    HeadBlock block_;
    Divisor sharing_;  // query heads for each key head
    Exprs own_;
    Exprs exist_;
    Exprs result_rows_;
};

std::vector<Storage> operands_and_spans(const TemplateOp& op, const graph::Attention& attention) {
    std::vector<Storage> reads = op.operands();
    if (const auto spans = MaskSpans::plan(op, attention)) reads.push_back(*spans);
    return reads;
}

TemplateKernel attention_kernel(const TemplateOp& op, std::string name, std::vector<Storage> reads,
                                std::vector<Storage> writes) {
    const AttentionSizes sizes(op);
    return {.name = std::move(name),
            .schedule = {},
            .work = sizes.pairs() * static_cast<double>(sizes.features + sizes.value_features),
            .reads = std::move(reads),
            .writes = std::move(writes),
            .prefers_wide_indices = op.is_on_cpu()};
}

void launch_in_rows(const TemplateOp& op, const graph::Attention& attention, TemplateKernel kernel,
                    std::int64_t kept_features, void (AttentionWriter::*write)() const) {
    const AttentionSizes sizes(op);
    const RowsTiling tiling(op, kept_features);
    const bool owns_keys = write == &AttentionWriter::write_for_keys;
    kernel.schedule =
        fmt::format("scores in blocks of {} x {}", tiling.block_rows(), tiling.others);
    if (tiling.threads_per_row > 1)
        kernel.schedule += fmt::format(", {} threads to a row", tiling.threads_per_row);
    kernel.group_size = tiling.group_size;
    kernel.groups =
        sizes.batches * (owns_keys ? sizes.key_heads * ceil_div(sizes.keys, tiling.block_rows())
                                   : sizes.heads * ceil_div(sizes.queries, tiling.block_rows()));
    op.launch(kernel, [&](const Bindings& bound) {
        (AttentionWriter(op, attention, tiling, bound, owns_keys).*write)();
    });
}

}  // namespace

void plan_attention(const TemplateOp& op, const graph::Attention& attention) {
    const AttentionSizes sizes(op);
    const TemplateKernel kernel =
        attention_kernel(op, "attention", operands_and_spans(op, attention), op.results());
    if (try_tensor_cores(op, attention, kernel)) return;
    launch_in_rows(op, attention, kernel, sizes.features + sizes.value_features,
                   &AttentionWriter::write_forward);
}

void plan_attention_vjp(const TemplateOp& op, const graph::Attention& attention) {
    const AttentionSizes sizes(op);
    const std::vector<Storage> results = op.results();
    const std::vector<Storage> reads = operands_and_spans(op, attention);
    const TemplateKernel for_queries =
        attention_kernel(op, "attention_queries", reads, {results[0]});
    const TemplateKernel for_keys =
        attention_kernel(op, "attention_keys", reads, {results[1], results[2]});
    if (try_tensor_cores_for_vjp(op, attention, for_queries, for_keys)) return;
    launch_in_rows(op, attention, for_queries, 2 * sizes.features + sizes.value_features,
                   &AttentionWriter::write_for_queries);
    launch_in_rows(op, attention, for_keys, 2 * (sizes.features + sizes.value_features),
                   &AttentionWriter::write_for_keys);
}

}  // namespace fusile::schedule
