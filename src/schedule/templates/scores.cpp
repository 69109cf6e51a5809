#include "schedule/templates/scores.hpp"

#include <algorithm>

#include "kernel/dsl/function.hpp"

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
    : array(op.array(bound, operand)), offset_(bound.arguments.size(op.layout(operand).offset)) {
    const graph::Layout layout = op.layout(operand);
    // An operand that repeats along an axis is then loaded once for it.
    for (const Dim& stride : layout.strides) {
        const bool is_unit = &stride == &layout.strides.back() && known_equal(stride, 1);
        const bool repeats = loads == Loads::scalars && known_equal(stride, 0);
        strides_.push_back(is_unit ? Expr(1) : repeats ? Expr(0) : bound.arguments.size(stride));
    }
    const int widest =
        std::min(op.target().access_bytes / static_cast<int>(itemsize(array.dtype())), 4);
    if (loads == Loads::vectors && widest > 1 && has_aligned_rows(layout, widest)) width = widest;
}

Expr Heads::start_of(Expr batch, Expr head, Expr row) const {
    return offset_ + batch * strides_[0] + head * strides_[1] +
           cast(row, offset_.dtype()) * strides_[2];
}

std::vector<Expr> Heads::load(Expr start, Expr feature) const {
    return array.load_vector(index_of(start, feature), width);
}

Expr Heads::index_of(Expr start, Expr feature) const {
    return start + cast(feature, start.dtype()) * strides_[3];
}

Expr Heads::at(Expr start, Expr feature) const { return array.load(index_of(start, feature)); }

HeadBlock::HeadBlock(const Bindings& bound, const Dim& heads, const Dim& rows, int block_rows,
                     const Order& order, Expr place) {
    const Dim& interleaved_heads = order.interleaved_heads;
    const bool are_interleaved = !known_equal(interleaved_heads, 1);
    const Divisor blocks = bound.arguments.divisor(ceil_div(rows, block_rows));
    const Divisor in_batch = bound.arguments.divisor(heads);
    const Divisor minor = are_interleaved ? bound.arguments.divisor(interleaved_heads) : blocks;
    number = minor.quotient(place);
    Expr turn = minor.remainder(place);
    if (are_interleaved) std::swap(number, turn);
    batch = in_batch.quotient(number);
    head = in_batch.remainder(number);
    if (order.alternates_ends)
        turn = select((turn & 1) == 0, turn >> 1, blocks.size() - 1 - (turn >> 1));
    first_row = cast(order.starts_at_end ? blocks.size() - 1 - turn : turn, int32) * block_rows;
}

Scores::Scores(const TemplateOp& op, const Bindings& bound, const graph::Attention& attention)
    : queries(cast(bound.arguments.size(AttentionSizes(op).queries), int32)),
      keys(cast(bound.arguments.size(AttentionSizes(op).keys), int32)),
      attention_(attention),
      spans_(MaskSpans::find(op, bound)) {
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
    for (int operand = attention.first_function_operand(); operand < attention.operand_count();
         ++operand) {
        if (op.layout(operand).shape.empty()) {
            function_operands_.emplace_back(op.scalar(bound, operand));
        } else {
            function_operands_.emplace_back(Heads(op, bound, operand, Heads::Loads::scalars));
        }
    }
    defers_scale_ =
        attention.scale > 0 && !factor_ && !fill_ && (!mask_ || mask_->array.dtype() == bool_);
}

Expr Scores::element_of(const Heads& operand, const Pair& pair) const {
    return operand.at(operand.start_of(pair.batch, pair.head, minimum(pair.query, queries - 1)),
                      minimum(pair.key, keys - 1));
}

Expr Scores::changed(Expr product, const Pair& pair) const {
    if (!attention_.score_function) return product;
    std::vector<Expr> arguments = {product};
    for (const auto& operand : function_operands_) {
        const auto* array = std::get_if<Heads>(&operand);
        arguments.push_back(array != nullptr ? element_of(*array, pair) : std::get<Expr>(operand));
    }
    return lang::call(*attention_.score_function, arguments)[0];
}

Expr Scores::with_mask(Expr score, const Pair& pair) const {
    if (!mask_) return score;
    const Expr given = element_of(*mask_, pair);
    if (given.dtype() == bool_) return select(given, score, fill_.value_or(masked_score));
    const Expr bias = cast(given, score.dtype());
    return fill_ ? select(bias == masked_score, *fill_, score + bias) : score + bias;
}

Expr Scores::unmasked(Expr product, const Pair& pair) const {
    const Expr scale = factor_ ? *factor_ * attention_.scale : Expr(attention_.scale);
    return with_mask(changed(product, pair) * scale, pair);
}

Expr Scores::before_deferred_scale(Expr product, const Pair& pair) const {
    return defers_scale_ ? with_mask(changed(product, pair), pair) : unmasked(product, pair);
}

Expr Scores::is_visible(const Pair& pair) const {
    return pair.key < end_of_keys(pair.query) && pair.query < queries;
}

Expr Scores::end_of_keys(Expr query) const {
    return attention_.is_causal ? minimum(query + (keys - queries + 1), keys) : keys;
}

RowRange Scores::keys_of(const HeadBlock& block, int block_rows, int step) const {
    const Expr causal_end = end_of_keys(block.first_row + (block_rows - 1));
    if (!spans_) return {lang::constant(0, int32), maximum(causal_end, 1)};
    const RowRange seen = spans_->keys_seen_by(block.batch, block.first_row, block_rows);
    const Expr end = maximum(minimum(seen.end, causal_end), 1);
    return {minimum(seen.begin, end - 1) / step * step, end};
}

RowRange Scores::queries_of(const HeadBlock& block, int block_rows) const {
    const Expr causal_begin = attention_.is_causal ? maximum(block.first_row - (keys - queries), 0)
                                                   : lang::constant(0, int32);
    if (!spans_) return {causal_begin, queries};
    const RowRange seeing = spans_->queries_that_see(block.batch, block.first_row, block_rows);
    const Expr end = maximum(seeing.end, 1);
    return {minimum(maximum(seeing.begin, causal_begin), end - 1), end};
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
