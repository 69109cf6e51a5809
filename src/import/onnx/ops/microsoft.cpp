// The ops that ONNX Runtime's optimiser and quantiser put in transformers.

#include <fusile/nn.hpp>

#include "import/onnx/ops/pieces.hpp"

namespace fusile::onnx {
namespace {

// Refuses the inputs from `first` on, which select forms of an op that Fusile lacks.
void require_none_from(const NodeCall& x, std::size_t first) {
    for (std::size_t input = first; input < x.inputs.size(); ++input) {
        if (x.has(input)) fail<ValueError>("Fusile lacks its input {}", input + 1);
    }
}

void require_unset(const NodeCall& x, std::initializer_list<const char*> flags) {
    for (const char* name : flags) {
        if (x.integer(name, 0) > 0) fail<ValueError>("Fusile lacks its option '{}'", name);
    }
}

Tensor plus_input(const NodeCall& x, const Tensor& y, std::size_t input) {
    return x.has(input) ? y + x[input] : y;
}

Results fused_mat_mul_node(const NodeCall& x) {
    require_unset(x, {"transBatchA", "transBatchB"});
    const auto operand = [&](int input, const char* flag) {
        return x.flag(flag) && x.value(input).ndim() > 1 ? matrix_transpose(x[input]) : x[input];
    };
    return matmul(operand(0, "transA"), operand(1, "transB")) * x.real("alpha", 1);
}

template <bool is_rms>
Results skip_norm_node(const NodeCall& x) {
    const Tensor total = plus_input(x, x[0] + x[1], is_rms ? 3 : 4);
    const double epsilon = x.real("epsilon", 1e-12);
    // The second and third outputs are for training, and ONNX Runtime gives none either.
    return {is_rms ? rms_normalised(total, -1, x[2], epsilon)
                   : layer_normalised(total, -1, x[2], x.optional(3), epsilon),
            Value(), Value(), total};
}

Results embed_layer_norm_node(const NodeCall& x) {
    const Tensor ids = x.with_ndim(0, 2);
    Tensor total =
        take(x[2], ids, 0) + (x.has(8) ? take(x[3], x[8], 0) : narrow(x[3], 0, 0, ids.dim(1)));
    if (x.has(1)) total += take(x[4], x[1], 0);
    const Tensor lengths =
        x.has(7) ? astype(count_nonzero(x[7], 1), int32) : zeros({ids.dim(0)}, int32);
    return {layer_normalised(total, -1, x[5], x[6], x.real("epsilon", 1e-12)), lengths, total};
}

// A mask has each sequence's length, or says for each key, or each pair, whether it counts.
Tensor attended(const NodeCall& x, Attention attention, std::size_t mask, std::size_t bias) {
    if (x.real("scale", 0) != 0) attention.scale = x.real("scale", 0);
    attention.is_causal = x.flag("unidirectional");
    attention.mask = x.optional(bias);
    if (x.has(mask)) {
        const Tensor given = x[mask];
        if (given.ndim() > 3 || (given.ndim() == 1 && given.count() != attention.keys.dim(0)))
            fail<ValueError>("Fusile lacks its mask of shape {}", format_shape(given.dims()));
        const Tensor counts =
            given.ndim() == 1 ? arange(attention.keys.dim(2)) < along(given, 0, 4)
                              : expand_dims(given != 0, given.ndim() == 2 ? Axes{1, 2} : Axes{1});
        const Tensor penalty = astype(where(counts, 0.0, x.real("mask_filter_value", -10000)),
                                      attention.queries.dtype());
        attention.mask = attention.mask ? *attention.mask + penalty : penalty;
    }
    return join_heads(attention.result());
}

Results fused_attention_node(const NodeCall& x) {
    require_none_from(x, 6);
    require_unset(x, {"do_rotary", "past_present_share_buffer"});
    const Tensor projected = plus_input(x, matmul(x[0], x[1]), 2);
    const Shape widths = x.integers("qkv_hidden_sizes", 3, 0);
    const std::vector<Tensor> parts =
        widths[0] == 0 ? split(projected, 3, -1)
                       : split(projected, {widths[0], widths[0] + widths[1]}, -1);
    const std::int64_t heads = x.positive("num_heads");
    Attention attention{split_heads(parts[0], heads), split_heads(parts[1], heads),
                        split_heads(parts[2], heads)};
    if (x.has(4)) {
        const std::vector<Tensor> past = split(x.with_ndim(4, 5), 2);
        attention.keys = concat({squeeze(past[0], 0), attention.keys}, 2);
        attention.values = concat({squeeze(past[1], 0), attention.values}, 2);
    }
    Results results = attended(x, attention, 3, 5);
    if (x.wants(1)) results.emplace_back(stack({attention.keys, attention.values}));
    return results;
}

Results multi_head_attention_node(const NodeCall& x) {
    require_none_from(x, 8);
    const std::int64_t heads = x.positive("num_heads");
    Dim start = 0;
    // Keys and values that have their heads apart already have their bias too.
    const auto operand = [&](int input) {
        Tensor given = x[input];
        if (input > 0 && given.ndim() == 4) return given;
        const Dim first = std::exchange(start, start + given.dim(-1));
        return split_heads(x.has(3) ? given + narrow(x[3], 0, first, given.dim(-1)) : given, heads);
    };
    Attention attention{operand(0), operand(1), operand(2)};
    if (x.has(6)) {
        attention.keys = concat({x[6], attention.keys}, 2);
        attention.values = concat({x[7], attention.values}, 2);
    }
    return {attended(x, attention, 4, 5), attention.keys, attention.values};
}

// One position is that of the first token.
Results fused_rotary_node(const NodeCall& x) {
    require_unset(x, {"is_packed_batching"});
    const Tensor given = x[0];
    const bool has_count = x.integer("num_heads", 0) > 0;
    const Tensor heads = given.ndim() == 4
                             ? given
                             : split_heads(given, has_count ? x.integer("num_heads")
                                                            : given.dim(-1) / (2 * x[2].dim(-1)));
    const Tensor positions =
        x.value(1).ndim() == 2 ? x[1] : reshape(x[1], {1, 1}) + arange(heads.dim(2));
    const Dim pairs = x.integer("rotary_embedding_dim", 0) > 0
                          ? x.integer("rotary_embedding_dim") / 2
                          : heads.dim(3) / 2;
    const auto table = [&](int input) {
        return narrow(take(x[input], positions, 0), -1, 0, pairs);
    };
    const Tensor y = rotated(heads, table(2), table(3), x.flag("interleaved"));
    return given.ndim() == 4 ? y : join_heads(y);
}

// Each sequence's new keys go right after those that it has, in a cache that grows by their number.
Results group_query_attention_node(const NodeCall& x) {
    require_none_from(x, 9);
    require_unset(x, {"smooth_softmax", "qk_output"});
    const std::int64_t heads = x.positive("num_heads");
    const std::int64_t shared = x.positive("kv_num_heads");
    std::vector<Tensor> parts =
        x.has(1) ? std::vector{split_heads(x[0], heads), split_heads(x[1], shared),
                               split_heads(x[2], shared)}
                 : split(split_heads(x[0], heads + 2 * shared), {heads, heads + shared}, 1);
    const Dim count = parts[0].dim(2);
    const Tensor lengths = along(astype(x[5], int64), 0, 2) + 1;
    const Tensor positions = maximum(lengths - count, 0) + arange(count);
    for (int i = 0; i < 2 && x.flag("do_rotary"); ++i)
        parts[i] = rotated(parts[i], take(x[7], positions, 0), take(x[8], positions, 0),
                           x.flag("rotary_interleaved"));
    const Tensor query = expand_dims(positions, {1, 3});
    for (int i = 1; i < 3 && x.has(3); ++i)
        parts[i] =
            scatter(pad(x.with_ndim(i + 2, 4), {{}, {}, {0, count}, {}}), query, parts[i], 2);

    Attention attention{parts[0], parts[1], parts[2]};
    if (x.real("scale", 0) != 0) attention.scale = x.real("scale", 0);
    attention.softcap = x.real("softcap", 0);
    const Tensor key = arange(parts[1].dim(2));
    attention.restrict(key <= query && key < along(lengths, 0, 4));
    if (x.integer("local_window_size", -1) >= 0)
        attention.restrict(query - key < x.integer("local_window_size"));
    return {join_heads(attention.result()), parts[1], parts[2]};
}

// The codes in the bytes of each row, the lowest bits first.
Tensor unpacked(const Tensor& bytes, const Dim& rows, std::int64_t bits) {
    const Tensor shifts = astype(arange(8 / bits) * bits, uint8);
    return reshape((reshape(bytes, {rows, -1, 1}) >> shifts) & ((1 << bits) - 1), {rows, -1});
}

Results mat_mul_n_bits_node(const NodeCall& x) {
    const std::int64_t bits = x.positive("bits", 4);
    if (8 % bits != 0 || x.has(4))
        throw ValueError("Fusile has it for 1, 2, 4 and 8 bits, in blocks that are in order");
    const std::int64_t rows = x.positive("N");
    const std::int64_t block = x.positive("block_size");
    const std::int64_t blocks = ceil_div(x.positive("K"), block);
    const DType dtype = x.value(0).dtype();
    Tensor zero = full({}, 1 << (bits - 1), dtype);
    if (x.has(3)) {
        zero =
            x.value(3).dtype() == uint8 ? narrow(unpacked(x[3], rows, bits), 1, 0, blocks) : x[3];
        zero = reshape(astype(zero, dtype), {rows, blocks, 1});
    }
    const Tensor codes = reshape(astype(unpacked(x[1], rows, bits), dtype), {rows, blocks, block});
    const Tensor weights =
        reshape((codes - zero) * reshape(x[2], {rows, blocks, 1}), {rows, blocks * block});
    return nn::linear(x[0], narrow(weights, 1, 0, x.positive("K")), x.optional(5));
}

Results integer_to_float_node(const NodeCall& x) {
    const Tensor sums = integer_product(x[0], x[1], x.optional(4), x.optional(5));
    return plus_input(x, astype(astype(sums, float32) * (x[2] * x[3]), x[2].dtype()), 6);
}

Results dynamic_quantize_mat_mul_node(const NodeCall& x) {
    const auto [values, scale, zero] = quantised_to_range(x[0]);
    return plus_input(
        x, astype(integer_product(values, x[1], zero, x.optional(3)), float32) * (scale * x[2]), 4);
}

}  // namespace

Ops microsoft_ops() {
    using X = const NodeCall&;
    return {
        {"com.microsoft.Attention", fused_attention_node,
         "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes scale "
         "unidirectional"},
        {"com.microsoft.BiasGelu", [](X x) -> Results { return nn::gelu(x[0] + x[1]); }},
        {"com.microsoft.DynamicQuantizeMatMul", dynamic_quantize_mat_mul_node},
        {"com.microsoft.EmbedLayerNormalization", embed_layer_norm_node, "epsilon mask_index_type"},
        {"com.microsoft.FastGelu",
         [](X x) -> Results { return nn::gelu(plus_input(x, x[0], 1), {true}); }},
        {"com.microsoft.FusedMatMul", fused_mat_mul_node,
         "alpha transA transB transBatchA transBatchB"},
        {"com.microsoft.Gelu", [](X x) -> Results { return nn::gelu(x[0]); }},
        {"com.microsoft.GroupQueryAttention", group_query_attention_node,
         "do_rotary kv_num_heads local_window_size num_heads qk_output rotary_interleaved scale "
         "smooth_softmax softcap"},
        {"com.microsoft.MatMulIntegerToFloat", integer_to_float_node},
        {"com.microsoft.MatMulNBits", mat_mul_n_bits_node, "K N accuracy_level bits block_size"},
        {"com.microsoft.MultiHeadAttention", multi_head_attention_node,
         "mask_filter_value num_heads scale unidirectional"},
        {"com.microsoft.QuickGelu",
         [](X x) -> Results { return x[0] * sigmoid(x[0] * x.real("alpha", 1.702)); }, "alpha"},
        {"com.microsoft.RotaryEmbedding", fused_rotary_node,
         "interleaved is_packed_batching num_heads rotary_embedding_dim"},
        {"com.microsoft.SkipLayerNormalization", skip_norm_node<false>, "epsilon"},
        {"com.microsoft.SkipSimplifiedLayerNormalization", skip_norm_node<true>, "epsilon"},
    };
}

}  // namespace fusile::onnx
