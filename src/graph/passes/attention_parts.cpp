#include "graph/passes/attention_parts.hpp"

namespace fusile::graph {

ValueId AttentionParts::input(Builder& out, int place) const {
    const Element& x = inputs[place];
    ValueId matrices = with_views(out, *program, x, out.cast(out[x.value], result.dtype));
    if (has_keys_first && place < 2) matrices = out.permute(matrices, {0, 2, 1});
    const Dim batches = all_heads / heads;
    const Dims shape = out.type(matrices).shape;
    if (place == 0) return out.reshape(matrices, {batches, heads, queries, shape[2]});
    const ValueId repeated =
        out.reshape(matrices, {batches, heads / group, group / stack, shape[1], shape[2]});
    const ValueId distinct =
        out.reshape(out.crop(repeated, {batches, heads / group, 1, shape[1], shape[2]}),
                    {batches, heads / group, shape[1], shape[2]});
    return place == 1 ? out.permute(distinct, {0, 1, 3, 2}) : distinct;
}

// With an extent of 1 on each axis that it does not vary along.
ValueId AttentionParts::compact(Builder& out, const Element& mask) const {
    Dims shape = {all_heads / heads, heads, queries, keys};
    const ValueId whole = out.reshape(with_views(out, *program, mask, out[mask.value]), shape);
    const Index at =
        mask.at.substitute(head_variable, Index::variable(batch_variable, shape[0]) * heads +
                                              Index::variable(head_variable, heads));
    for (int axis = 0;
         const int x : {batch_variable, head_variable, row_variable, column_variable}) {
        if (!has_variable(at, x)) shape[axis] = 1;
        ++axis;
    }
    return out.crop(whole, shape);
}

ValueId AttentionParts::scaled(Builder& out, ValueId x, std::span<const Factor> factors) const {
    const DType wide = widened(result.dtype);
    for (const auto& [factor, divides] : factors)
        x = out.apply(divides ? ir::Op::divide : ir::Op::multiply,
                      {out.cast(x, wide), out.cast(out.scalar(out[factor.value]), wide)});
    return x;
}

std::optional<ValueId> AttentionParts::joined_masks(Builder& out) const {
    const DType wide = widened(result.dtype);
    std::optional<ValueId> is_seen;
    for (const auto& [element, is_negated] : flags) {
        ValueId x = compact(out, element);
        if (is_negated) x = out.apply(ir::Op::bit_not, {x});
        is_seen = is_seen ? out.apply(ir::Op::bit_and, {*is_seen, x}) : x;
    }
    std::optional<ValueId> sum;
    for (const Masking& bias : biases) {
        ValueId x = scaled(out, compact(out, bias.mask), bias.scales);
        if (bias.is_negated) x = out.apply(ir::Op::negative, {x});
        sum = sum ? out.apply(ir::Op::add, {out.cast(*sum, wide), out.cast(x, wide)}) : x;
    }
    if (!is_seen || !sum) return sum ? sum : is_seen;
    return out.apply(ir::Op::select,
                     {*is_seen, *sum, out.constant(minus_infinity, out.type(*sum).dtype)});
}

ValueId AttentionParts::add_to(Builder& out) const {
    Origin origin = out.origin();
    origin.op = "attention";
    out.set_origin(origin);

    Attention op = attention;
    std::vector<ValueId> operands = {input(out, 0), input(out, 1), input(out, 2)};
    if (const std::optional<ValueId> mask = joined_masks(out)) {
        op.has_mask = true;
        operands.push_back(out.expand(*mask, {all_heads / heads, heads, queries, keys}));
    }
    if (scales.size() == 1) {
        op.temperature = scales[0].divides ? Attention::Temperature::divides
                                           : Attention::Temperature::multiplies;
        operands.push_back(out.scalar(out[scales[0].element.value]));
    } else if (!scales.empty()) {
        op.temperature = Attention::Temperature::multiplies;
        operands.push_back(scaled(out, out.constant(1, widened(result.dtype)), scales));
    }
    // With a bias, the fill keeps a hidden score out of the result even if it is NaN.
    op.has_fill = fill || fills_with_lowest || (!flags.empty() && !biases.empty());
    if (op.has_fill) {
        const double lowest = result.dtype == float64 ? std::numeric_limits<double>::lowest()
                                                      : std::numeric_limits<float>::lowest();
        operands.push_back(fill ? out.scalar(out[fill->value])
                                : out.constant(fills_with_lowest ? lowest : minus_infinity,
                                               widened(result.dtype)));
    }
    for (const auto& [x, is_scalar] : function_operands)
        operands.push_back(
            is_scalar ? out.scalar(out[x.value])
                      : out.expand(compact(out, x), {all_heads / heads, heads, queries, keys}));
    const auto for_each_query = [&](DType dtype, const Dim& count) {
        return TensorType{dtype, {all_heads / heads, heads, queries, count}};
    };
    return out.reshape(out.add_all(op, std::move(operands),
                                   {for_each_query(result.dtype, result.shape[2]),
                                    for_each_query(widened(result.dtype), 2)}),
                       result.shape);
}

}  // namespace fusile::graph
