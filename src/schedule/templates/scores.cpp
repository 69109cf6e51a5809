#include "schedule/templates/scores.hpp"

#include <algorithm>

namespace fusile::schedule {

using lang::Expr;

AttentionSizes::AttentionSizes(const TemplateOp& op) {
    const Dims q = op.layout(0).shape;
    const Dims v = op.layout(2).shape;
    std::tie(batches, heads, queries, features) = std::tuple(q[0], q[1], q[2], q[3].value());
    std::tie(key_heads, keys, value_features) = std::tuple(v[1], v[2], v[3].value());
}

bool has_aligned_rows(const graph::Layout& layout, std::int64_t count) {
    const std::array edges = {layout.offset, layout.strides[0], layout.strides[1],
                              layout.strides[2], layout.shape[3]};
    return known_equal(layout.strides[3], 1) &&
           std::ranges::all_of(edges, [&](const Dim& edge) { return known_multiple(edge, count); });
}

Heads::Heads(const TemplateOp& op, const Bindings& bound, int operand, Loads loads)
    : array(bound.reads[operand]), offset_(bound.arguments.size(op.layout(operand).offset)) {
    const graph::Layout layout = op.layout(operand);
    for (const Dim& stride : std::span(layout.strides).first(3))
        strides_.push_back(bound.arguments.size(stride));
    strides_.push_back(known_equal(layout.strides[3], 1) ? Expr(1)
                                                         : bound.arguments.size(layout.strides[3]));
    const int widest =
        std::min(op.target().access_bytes / static_cast<int>(itemsize(array.dtype())), 4);
    if (loads == Loads::vectors && widest > 1 && has_aligned_rows(layout, widest)) width = widest;
}

Expr Heads::start_of(Expr batch, Expr head, Expr row) const {
    return offset_ + batch * strides_[0] + head * strides_[1] +
           cast(row, offset_.dtype()) * strides_[2];
}

std::vector<Expr> Heads::load(Expr start, Expr feature) const {
    return array.load_vector(start + cast(feature, start.dtype()) * strides_[3], width);
}

Expr Heads::at(Expr start, Expr feature) const {
    return array.load(start + cast(feature, start.dtype()) * strides_[3]);
}

HeadBlock::HeadBlock(const Bindings& bound, const Dim& heads, const Dim& rows, int block_rows,
                     const Dim& interleaved_heads) {
    const bool are_interleaved = !known_equal(interleaved_heads, 1);
    const Divisor blocks = bound.arguments.divisor(ceil_div(rows, block_rows));
    const Divisor in_batch = bound.arguments.divisor(heads);
    const Divisor minor = are_interleaved ? bound.arguments.divisor(interleaved_heads) : blocks;
    number = minor.quotient(bound.group());
    Expr from_end = minor.remainder(bound.group());
    if (are_interleaved) std::swap(number, from_end);
    batch = in_batch.quotient(number);
    head = in_batch.remainder(number);
    first_row = cast(blocks.size() - 1 - from_end, int32) * block_rows;
}

Scores::Scores(const TemplateOp& op, const Bindings& bound, const graph::Attention& attention)
    : queries(cast(bound.arguments.size(AttentionSizes(op).queries), int32)),
      keys(cast(bound.arguments.size(AttentionSizes(op).keys), int32)),
      attention_(attention) {
    if (attention.has_mask) mask_.emplace(op, bound, 3, Heads::Loads::scalars);
    if (attention.interleaves_heads) heads_ = bound.arguments.size(AttentionSizes(op).heads);
    const auto scalar = [&](int operand) {
        return cast(op.scalar(bound, operand), widened(bound.reads[0].dtype()));
    };
    using enum graph::Attention::Temperature;
    if (attention.temperature != none) {
        const Expr given = scalar(attention.temperature_operand());
        factor_ = attention.temperature == divides ? 1 / given : given;
    }
    if (attention.has_fill) fill_ = scalar(attention.fill_operand());
}

Expr Scores::scaled(Expr product, double unit) const {
    const double scale = attention_.scale * unit;
    return factor_ ? product * (*factor_ * scale) : product * scale;
}

Expr Scores::of(Expr product, Expr batch, Expr head, Expr query, Expr key, double unit) const {
    Expr score = scaled(product, unit);
    Expr is_seen = key < end_of_keys(query) && query < queries;
    if (mask_) {
        const Expr given = mask_->at(mask_->start_of(batch, head, minimum(query, queries - 1)),
                                     minimum(key, keys - 1));
        if (given.dtype() != bool_) {
            const Expr bias = cast(given, score.dtype());
            score = fill_ ? select(bias == masked_score, *fill_, score + bias) : score + bias;
        } else if (fill_) {
            score = select(given, score, *fill_);
        } else {
            is_seen = is_seen && given;
        }
    }
    return select(is_seen, score, masked_score);
}

Expr Scores::end_of_keys(Expr query) const {
    return attention_.is_causal ? minimum(query + (keys - queries + 1), keys) : keys;
}

Expr Scores::first_query(Expr key) const {
    return attention_.is_causal ? maximum(key - (keys - queries), 0) : lang::constant(0, int32);
}

Expr Scores::result_row(const HeadBlock& block, Expr query) const {
    const DType index = block.number.dtype();
    const Expr length = cast(queries, index);
    return heads_ ? (block.batch * length + cast(query, index)) * *heads_ + block.head
                  : block.number * length + cast(query, index);
}

Expr Scores::finish_softmax(Expr running_max, Expr total, const lang::Array& pairs, Expr row,
                            Expr stores) const {
    const Expr factor = 1 / (attention_.empty_rows_are_nan ? total : select(total == 0, 1, total));
    pairs.store(row * 2, offset_for(running_max), stores);
    pairs.store(row * 2 + 1, factor, stores);
    return factor;
}

}  // namespace fusile::schedule
