// Products, norms and losses.

#include <fusile/factorisations.hpp>
#include <fusile/nn.hpp>

#include "import/onnx/ops/pieces.hpp"

namespace fusile::onnx {
namespace {

Results gemm_node(const NodeCall& x) {
    const Tensor a = x.flag("transA") && x.value(0).ndim() > 1 ? matrix_transpose(x[0]) : x[0];
    const Tensor b = x.flag("transB") ? transpose(x.with_ndim(1, 2)) : x.with_ndim(1, 2);
    const auto scaled = [&](const Tensor& y, const char* factor) {
        return x.real(factor, 1) == 1 ? y : y * x.real(factor, 1);
    };
    Tensor y = scaled(matmul(a, b), "alpha");
    if (x.has(2) && x.real("beta", 1) != 0) y = y + scaled(x[2], "beta");
    return astype(y, x[0].dtype());
}

// Each row reads just the matrices that it selects.
Results grouped_mat_mul_node(const NodeCall& x) {
    const Tensor matrices =
        x.flag("transB") ? matrix_transpose(x.with_ndim(1, 3)) : x.with_ndim(1, 3);
    const Tensor rows = expand_dims(wide(x.with_ndim(0, 2)), {1, 3});
    const Tensor y = sum(rows * wide(take(matrices, x.with_ndim(2, 2), 0)), 2);
    return astype(x.has(3) ? y + take(x[3], x[2], 0) : y, x[0].dtype());
}

Results einsum_node(const NodeCall& x) {
    std::string equation = x.attribute("equation").texts.at(0);
    std::erase(equation, ' ');
    return astype(einsum(equation, tensors_of(x.inputs)), x[0].dtype());
}

double epsilon_in(const NodeCall& x) { return x.real("epsilon", 1e-5); }

// The library's norms take their axes from a weight of just that shape.
bool spans_axes(const Tensor& weight, const Tensor& x, int axis) {
    return known_equal(weight.dims(), extents(x.dims(), axis));
}

Tensor ones_over(const Tensor& x, int axis) { return ones(extents(x.dims(), axis), x.dtype()); }

Results layer_norm_node(const NodeCall& x) {
    const int axis = x.axis(-1);
    Tensor y = layer_normalised(x[0], axis, x[1], x.optional(2), epsilon_in(x));
    if (!x.wants(1) && !x.wants(2)) return y;
    const std::vector<int> axes = axes_between(axis, y.ndim());
    const DType stash = ElementType::numbered(x.integer("stash_type", 1)).dtype;
    return {y, astype(mean(wide(x[0]), axes, keepdims), stash),
            astype(rsqrt(var(wide(x[0]), axes, keepdims) + epsilon_in(x)), stash)};
}

Results rms_norm_node(const NodeCall& x) {
    return rms_normalised(x[0], x.axis(-1), x[1], epsilon_in(x));
}

Results batch_norm_node(const NodeCall& x) {
    const Tensor given = wide(x[0]);
    std::vector<int> axes = axes_between(1, given.ndim());
    axes.at(0) = 0;
    if (!x.flag("spatial", true)) throw ValueError("Fusile has only its spatial form");
    const bool is_training = x.flag("training_mode");
    const Tensor centre = is_training ? mean(given, axes) : wide(x[3]);
    const Tensor variance = is_training ? var(given, axes) : wide(x[4]);
    const Tensor factor = wide(x[1]) / sqrt(variance + epsilon_in(x));
    const Tensor y =
        (given - by_channel(centre, given)) * by_channel(factor, given) + by_channel(x[2], given);
    if (!is_training) return astype(y, x[0].dtype());
    const double momentum = x.real("momentum", 0.9);
    const auto updated = [&](const Tensor& old, const Tensor& now) {
        return astype(old * momentum + now * (1 - momentum), old.dtype());
    };
    return {astype(y, x[0].dtype()), updated(x[3], centre), updated(x[4], variance)};
}

// Before opset 21 the scale and the bias go by group.
Results group_norm_node(const NodeCall& x) {
    const std::int64_t groups = x.positive("num_groups");
    const auto of_channels = [&](const Tensor& list) {
        return x.scope.opset() < 21 ? repeat(list, x[0].dim(1) / groups, 0) : list;
    };
    return nn::group_norm(x[0], groups, of_channels(x[1]), of_channels(x[2]), {epsilon_in(x)});
}

Results lp_norm_node(const NodeCall& x) {
    const Tensor given = x[0];
    const Tensor length =
        vector_norm(given, x.axis(-1), {static_cast<double>(x.positive("p", 2)), true});
    return where(length == 0, 0, given / length);
}

Results mean_variance_norm_node(const NodeCall& x) {
    const Tensor given = wide(x[0]);
    const std::vector<int> axes =
        checked_axes(x.has("axes") ? x.attribute("axes").integers : Shape{0, 2, 3}, given.ndim());
    const Tensor spread = sqrt(var(given, axes, keepdims)) + x.real("epsilon", 1e-9);
    return astype((given - mean(given, axes, keepdims)) / spread, x[0].dtype());
}

Tensor negative_log_likelihood(const NodeCall& x, const Tensor& log_chances) {
    const Tensor counts =
        x.has("ignore_index") ? x[1] != x.integer("ignore_index") : ones_like(x[1], bool_);
    const Tensor labels = where(counts, x[1], 0);
    const Tensor weights =
        where(counts, x.has(2) ? take(wide(x[2]), labels) : ones({}, log_chances.dtype()), 0);
    const Tensor chosen = squeeze(take_along_axis(log_chances, expand_dims(labels, 1), 1), 1);
    const Tensor losses = where(counts, -chosen * weights, 0);
    const std::string_view how = x.choice("reduction", {"mean", "sum", "none"});
    return astype(how == "none"  ? losses
                  : how == "sum" ? sum(losses)
                                 : sum(losses) / sum(weights),
                  x[0].dtype());
}

Results cross_entropy_node(const NodeCall& x) {
    const Tensor log_chances = log_chances_of(x[0], {1});
    return {negative_log_likelihood(x, log_chances), astype(log_chances, x[0].dtype())};
}

}  // namespace

Tensor layer_normalised(const Tensor& x, int axis, const Tensor& scale,
                        const std::optional<Tensor>& bias, double epsilon) {
    if (spans_axes(scale, x, axis) && (!bias || spans_axes(*bias, x, axis)))
        return astype(nn::layer_norm(x, scale, bias, {epsilon}), x.dtype());
    const Tensor y = nn::layer_norm(x, ones_over(x, axis), {}, {epsilon}) * scale;
    return bias ? y + *bias : y;
}

Tensor rms_normalised(const Tensor& x, int axis, const Tensor& scale, double epsilon) {
    return astype(spans_axes(scale, x, axis)
                      ? nn::rms_norm(x, scale, {epsilon})
                      : nn::rms_norm(x, ones_over(x, axis), {epsilon}) * scale,
                  scale.dtype());
}

Ops layer_ops() {
    using X = const NodeCall&;
    return {
        {"BatchNormalization", batch_norm_node, "epsilon momentum spatial training_mode"},
        {"Det", [](X x) -> Results { return det(x[0]); }},
        {"Einsum", einsum_node, "equation"},
        {"Gemm", gemm_node, "alpha beta transA transB"},
        {"GroupNormalization", group_norm_node, "epsilon num_groups stash_type"},
        {"GroupedMatMul", grouped_mat_mul_node, "transB"},
        {"InstanceNormalization",
         [](X x) -> Results { return nn::instance_norm(x[0], x[1], x[2], {epsilon_in(x)}); },
         "epsilon"},
        {"LayerNormalization", layer_norm_node, "axis epsilon stash_type"},
        {"LpNormalization", lp_norm_node, "axis p"},
        {"MatMul", [](X x) -> Results { return matmul(x[0], x[1]); }},
        {"MeanVarianceNormalization", mean_variance_norm_node, "axes epsilon"},
        {"NegativeLogLikelihoodLoss",
         [](X x) -> Results { return negative_log_likelihood(x, wide(x[0])); },
         "ignore_index reduction"},
        {"RMSNormalization", rms_norm_node, "axis epsilon stash_type"},
        // ONNX Runtime's name for it, which is in the default domain too.
        {"SimplifiedLayerNormalization", rms_norm_node, "axis epsilon stash_type"},
        {"SoftmaxCrossEntropyLoss", cross_entropy_node, "ignore_index reduction"},
    };
}

}  // namespace fusile::onnx
