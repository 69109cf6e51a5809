#include <cmath>

#include <fusile/control_flow.hpp>
#include <fusile/nn.hpp>

#include "import/onnx/ops/pieces.hpp"

namespace fusile::onnx {
namespace {

Tensor with_heads(const NodeCall& x, std::size_t input, const char* count) {
    return x.value(input).ndim() == 3 ? split_heads(x[input], x.positive(count))
                                      : x.with_ndim(input, 4);
}

// Each head of `x` serves so many neighbouring ones that there are `heads`.
Tensor for_heads(const Tensor& x, const Dim& heads) { return repeat(x, heads / x.dim(1), 1); }

// The causal rule, the window and each sequence's length, by the queries' places among the keys.
void restrict_by_position(const NodeCall& x, const Dim& past, Attention& attention) {
    const Dim queries = attention.queries.dim(2);
    const Tensor key = arange(attention.keys.dim(2));
    Tensor query = expand_dims(arange(queries), 1) + past;
    if (x.has(6)) {
        const Tensor lengths = along(x[6], 0, 4);
        attention.restrict(key < lengths);
        query = query + (lengths - queries);
    }
    if (x.flag("is_causal")) {
        attention.is_causal = !x.has(6) && always_equal(past + queries, key.count());
        if (!attention.is_causal) attention.restrict(key <= query);
    }
    if (const auto left = x.integer("left_window_size", -1); left >= 0)
        attention.restrict(query - key <= left);
    if (const auto right = x.integer("right_window_size", -1); right >= 0)
        attention.restrict(key - query <= right);
}

Results attention_node(const NodeCall& x) {
    Attention attention{with_heads(x, 0, "q_num_heads"), with_heads(x, 1, "kv_num_heads"),
                        with_heads(x, 2, "kv_num_heads")};
    if (x.has(4)) {
        attention.keys = concat({x[4], attention.keys}, 2);
        attention.values = concat({x[5], attention.values}, 2);
    }
    if (x.has("scale")) attention.scale = x.real("scale", 1);
    attention.softcap = x.real("softcap", 0);
    if (x.has(3)) {
        const Tensor mask = x[3];
        std::vector<Padding> widths(mask.ndim());
        widths.at(widths.size() - 1).after = attention.keys.dim(2) - mask.dim(-1);
        attention.mask =
            pad(mask, widths, {.value = mask.dtype() == bool_ ? Scalar(false) : -INFINITY});
    }
    restrict_by_position(x, x.has(4) ? x[4].dim(2) : 0, attention);

    const Tensor y = attention.result();
    Results results = {x.value(0).ndim() == 3 ? join_heads(y) : y, attention.keys,
                       attention.values};
    if (x.wants(3))
        results.emplace_back(astype(
            attention.scores(checked_axis(x.integer("qk_matmul_output_mode", 0), 4)), y.dtype()));
    return results;
}

Results rotary_embedding_node(const NodeCall& x) {
    const Tensor heads = with_heads(x, 0, "num_heads");
    const Dim features =
        x.integer("rotary_embedding_dim", 0) > 0 ? x.integer("rotary_embedding_dim") : heads.dim(3);
    const auto table = [&](int input) {
        return narrow(x.has(3) ? take(x[input], x[3], 0) : x[input], -1, 0, features / 2);
    };
    const Tensor y = rotated(heads, table(1), table(2), x.flag("interleaved"));
    return x.value(0).ndim() == 3 ? join_heads(y) : y;
}

// The state of each head is a matrix of (key features, value features).
Results linear_attention_node(const NodeCall& x) {
    const std::string_view rule =
        x.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
    const bool decays = rule.starts_with("gated");
    const bool corrects = rule.ends_with("delta");
    const std::int64_t key_heads = x.positive("kv_num_heads");
    const std::int64_t heads =
        x.integer("v_num_heads", 0) == 0 ? key_heads : x.positive("v_num_heads");
    const auto headed = [&](int input, const Dim& count) {
        return split_heads(astype(x[input], float32), count);
    };
    const Tensor queries =
        for_heads(headed(0, x.positive("q_num_heads")), std::max(heads, x.positive("q_num_heads")));
    const Tensor keys = for_heads(headed(1, key_heads), heads);
    const Tensor values = headed(2, heads);
    std::vector<Tensor> steps = {queries, keys, values, decays ? exp(headed(4, heads)) : keys,
                                 corrects ? headed(5, x[5].dim(-1)) : keys};
    for (Tensor& each : steps) each = moveaxis(each, 2, 0);
    const double given_scale = x.real("scale", 0);
    const double scale = given_scale != 0 ? given_scale : 1 / std::sqrt(as_real(keys.dim(3)));

    const auto step = [&](const detail::Tensors& now) {
        const auto column = [&](int i) { return expand_dims(now[i], -1); };
        Tensor state = decays ? now[0] * column(4) : now[0];
        const Tensor change = corrects ? now[5] * (now[3] - sum(state * column(2), -2)) : now[3];
        state = state + column(2) * expand_dims(change, -2);
        detail::Tensors next = {state,
                                scale * sum(for_heads(state, queries.dim(1)) * column(1), -2)};
        if (x.wants(2)) next.push_back(state);
        return next;
    };
    const DType state_dtype = x.value(x.has(3) ? 3 : 0).dtype();
    const Tensor first = x.has(3)
                             ? astype(x[3], float32)
                             : zeros({keys.dim(0), heads, keys.dim(3), values.dim(3)}, float32);
    const detail::Tensors all = detail::scan(step, {first}, steps, {}, {});
    Results results = {astype(join_heads(moveaxis(all[1], 0, 2)), x[0].dtype()),
                       astype(all[0], state_dtype)};
    if (x.wants(2)) results.emplace_back(astype(swapaxes(all[2], 0, 1), state_dtype));
    return results;
}

}  // namespace

Tensor split_heads(const Tensor& x, const Dim& heads) {
    if (x.ndim() != 3)
        fail<ShapeError>("shape {} is not (batch, length, features)", format_shape(x.dims()));
    return swapaxes(reshape(x, {x.dim(0), x.dim(1), heads, x.dim(2) / heads}), 1, 2);
}

Tensor join_heads(const Tensor& x) {
    return reshape(swapaxes(x, 1, 2), {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
}

Tensor rotated(const Tensor& x, const Tensor& cosines, const Tensor& sines, bool is_interleaved) {
    const Dim& pairs = cosines.dim(-1);
    const Tensor turned = wide(narrow(x, -1, 0, 2 * pairs));
    const int axis = is_interleaved ? -1 : -2;
    const std::vector<Tensor> parts =
        unstack(reshape(turned, extents(x.dims(), 0, -1) +
                                    (is_interleaved ? Dims{pairs, 2} : Dims{2, pairs})),
                axis);
    const Tensor cosine = expand_dims(wide(cosines), -3);
    const Tensor sine = expand_dims(wide(sines), -3);
    const Tensor both =
        stack({parts[0] * cosine - parts[1] * sine, parts[0] * sine + parts[1] * cosine}, axis);
    return concat({astype(reshape(both, turned.dims()), x.dtype()),
                   narrow(x, -1, 2 * pairs, x.dim(-1) - 2 * pairs)},
                  -1);
}

void Attention::restrict(const Tensor& is_seen) {
    mask = !mask                    ? is_seen
           : mask->dtype() == bool_ ? *mask && is_seen
                                    : where(is_seen, *mask, -INFINITY);
}

Tensor Attention::scores(int stage) const {
    const double factor = scale ? *scale : 1 / std::sqrt(as_real(queries.dim(3)));
    Tensor y =
        matmul(wide(queries), matrix_transpose(wide(for_heads(keys, queries.dim(1))))) * factor;
    if (stage >= 1 && softcap > 0) y = softcap * tanh(y / softcap);
    if (stage < 2) return y;
    if (mask) y = mask->dtype() == bool_ ? where(*mask, y, -INFINITY) : y + *mask;
    if (is_causal)
        y = where(tril(ones({y.dim(2), y.dim(3)}, bool_), y.dim(3) - y.dim(2)), y, -INFINITY);
    return stage == 2 ? y : where(all(y == -INFINITY, -1, keepdims), 0, softmax(y));
}

Tensor Attention::result() const {
    if (softcap <= 0) return nn::attention(queries, keys, values, {is_causal, mask, scale});
    return astype(matmul(scores(3), wide(for_heads(values, queries.dim(1)))), queries.dtype());
}

Ops attention_ops() {
    return {
        {"Attention", attention_node,
         "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode "
         "right_window_size scale softcap softmax_precision"},
        {"LinearAttention", linear_attention_node,
         "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads"},
        {"RotaryEmbedding", rotary_embedding_node, "interleaved num_heads rotary_embedding_dim"},
    };
}

}  // namespace fusile::onnx
