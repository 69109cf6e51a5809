#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include <fusile/custom_rules.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/math.hpp>
#include <fusile/nn.hpp>
#include <fusile/reductions.hpp>

#include <fusile/transforms/flat.hpp>
#include <fusile/views.hpp>
#include "api/tracing.hpp"
#include "ops/composite.hpp"
#include "ops/moments.hpp"
#include "ops/nn/operands.hpp"
#include "ops/table/op.hpp"

namespace fusile::nn {
namespace {

std::vector<int> normalised_axes(const Call& call, const Tensor& x, const OptionalTensor& weight,
                                 const OptionalTensor& bias) {
    const int count = weight ? weight->ndim() : bias ? bias->ndim() : 1;
    require_ndim(call, x, std::max(count, 1));
    for (const OptionalTensor& given : {weight, bias}) {
        if (given &&
            (count == 0 || given->dims() != Dims(x.dims().end() - count, x.dims().end()))) {
            fail<ShapeError>(
                "{}: a weight or a bias has shape {}, and needs the last axes of shape {}",
                call.op(), format_shape(given->dims()), format_shape(x.dims()));
        }
    }
    std::vector<int> axes(count);
    std::iota(axes.begin(), axes.end(), -count);
    return axes;
}

Tensor affine(const Tensor& x, const OptionalTensor& weight, const OptionalTensor& bias) {
    const Tensor scaled = weight ? x * *weight : x;
    return bias ? scaled + *bias : scaled;
}

// If the squares overflow, the scale would be 0, which would look like a valid result.
Tensor inverse_root(const Tensor& mean_square, const Operand& epsilon,
                    double at_overflow = std::nan("")) {
    return where(isinf(mean_square), at_overflow, rsqrt(mean_square + epsilon));
}

Tensor variance_of(const Call& call, const Deviations& deviations) {
    const Tensor squares = deviations.sum_of_squares();
    return squares / call.size_like(deviations.count(), squares);
}

Tensor standardised(const Tensor& values, const std::vector<int>& axes, DType given,
                    const Tensor& epsilon, double at_overflow, const Target* target) {
    // The result, its two factors, and the two terms of the first factor.
    using Parts = std::array<Tensor, 5>;
    const auto standardise = [=](const Tensor& x) {
        const Call call("layer_norm", x);
        const Deviations deviations(call, x, axes, given, target);
        const Tensor centred = deviations.values();
        const Tensor scale = inverse_root(variance_of(call, deviations), epsilon, at_overflow);
        return Parts{centred * scale, centred, scale, deviations.rough(), deviations.error()};
    };
    // Transposed, both of the result's sums go in the variance's pass, where the error is not yet
    // known. The chain rule adds a pass.
    const auto rule = [=](const Tensor& /*x*/, const Parts& parts, const Tensor& tangent) {
        const auto& [result, centred, scale, rough, error] = parts;
        const Tensor scaled = tangent * scale;
        const Tensor growth = mean(centred * scaled, axes, keepdims) * square(scale);
        const Tensor shift = mean(scaled, axes, keepdims) - error * growth;
        const Tensor moved = tangent - mean(tangent, axes, keepdims);
        return Parts{scaled - shift - rough * growth, moved, -growth, moved, Tensor()};
    };
    return (awaits_transform({&values, 1}) ? custom_jvp(standardise, rule)(values)
                                           : standardise(values))[0];
}

/// Those of a norm's composite: `x`, epsilon, and the weight and the bias that it has.
struct NormOperands {
    explicit NormOperands(const Application& x) : epsilon(x[1]) {
        const bool has_weight = x.get<bool>("has_weight");
        const bool has_bias = x.composite.op->most_operands > 3 && x.get<bool>("has_bias");
        if (std::ssize(x.operands) != 2 + has_weight + has_bias)
            fail<ValueError>("{}: it cannot take {} operands", x.call.op(), x.operands.size());
        if (has_weight) weight = x[2];
        if (has_bias) bias = x.operands.back();
        axes = normalised_axes(x.call, x[0], weight, bias);
    }

    const Tensor& epsilon;
    OptionalTensor weight;
    OptionalTensor bias;
    std::vector<int> axes;
};

graph::TensorType norm_type(const Application& x) {
    const NormOperands operands(x);
    require_ndim(x.call, operands.epsilon, 0, 0);
    require_dtype(x.call, operands.epsilon, widened(x[0].dtype()));
    for (const Tensor& given : x.operands) require_kind(x.call, ir::Domain::ordered, given.dtype());
    return same_floats(x);
}

// A norm that was written out keeps the 0 that its own ops would give.
double scale_at_overflow(const Application& x) {
    return x.get<bool>("overflows_to_zero") ? 0 : std::nan("");
}

Tensor layer_norm_in_steps(const Application& x) {
    const auto [epsilon, weight, bias, axes] = NormOperands(x);
    const WideFloats wide(x.call, x[0]);
    return wide.finish(affine(standardised(wide.values, axes, wide.dtype(), x.call.detach(epsilon),
                                           scale_at_overflow(x), x.target),
                              weight, bias));
}

Tensor rms_norm_in_steps(const Application& x) {
    const auto [epsilon, weight, bias, axes] = NormOperands(x);
    const WideFloats wide(x.call, x[0]);
    const Tensor power = mean(square(wide.values), axes, keepdims);
    return wide.finish(
        affine(wide.values * inverse_root(power, epsilon, scale_at_overflow(x)), weight, bias));
}

const auto& layer_norm_op = graph::define_composite(
    {.name = "nn.layer_norm",
     .attributes = {{"has_weight", false}, {"has_bias", false}, {"overflows_to_zero", false}},
     .least_operands = 2,
     .most_operands = 4,
     .result_type = norm_type,
     .decompose = layer_norm_in_steps});
const auto& rms_norm_op =
    graph::define_composite({.name = "nn.rms_norm",
                             .attributes = {{"has_weight", false}, {"overflows_to_zero", false}},
                             .least_operands = 2,
                             .most_operands = 3,
                             .result_type = norm_type,
                             .decompose = rms_norm_in_steps});

Tensor add_norm(const Call& call, graph::Composite norm, const Operand& x, double epsilon,
                const OptionalTensor& weight, const OptionalTensor& bias) {
    const Tensor values = as_real_floats(call, x);
    std::vector operands = {
        values, call.constant(Number::from(epsilon, widened(values.dtype())), {}, values.device())};
    for (const OptionalTensor& given : {weight, bias}) {
        if (given) operands.push_back(*given);
    }
    return add_composite(call, std::move(norm), operands);
}

}  // namespace

Tensor layer_norm(const Operand& x, const OptionalTensor& weight, const OptionalTensor& bias,
                  NormOptions options) {
    return add_norm({"layer_norm", x},
                    {&layer_norm_op, {weight.has_value(), bias.has_value(), false}}, x,
                    options.epsilon, weight, bias);
}

Tensor rms_norm(const Operand& x, const OptionalTensor& weight, NormOptions options) {
    return add_norm({"rms_norm", x}, {&rms_norm_op, {weight.has_value(), false}}, x,
                    options.epsilon, weight, {});
}

Tensor group_norm(const Operand& x, const Dim& groups, const OptionalTensor& weight,
                  const OptionalTensor& bias, GroupNormOptions options) {
    const Call call("group_norm", x);
    const WideFloats wide(call, x);
    require_ndim(call, wide.values, 2);
    const int channels = channel_axis(options.channels);
    const Tensor planes = moveaxis(wide.values, channels, 1);
    if (groups < 1 || planes.dim(1) % groups != 0)
        fail<ValueError>("{}: {} channels do not fall into {} groups", call.op(), planes.dim(1),
                         groups);
    const Dim each = planes.dim(1) / groups * element_count(std::span(planes.dims()).subspan(2));
    const Tensor rows =
        layer_norm(call.reshape(planes, {planes.dim(0), groups, each}), {}, {}, {options.epsilon});
    const auto spread = [&](const char* name, const OptionalTensor& given) {
        return given ? per_channel(call, name, *given, wide.values, channels) : given;
    };
    return wide.finish(affine(moveaxis(call.reshape(rows, planes.dims()), 1, channels),
                              spread("weight", weight), spread("bias", bias)));
}

Tensor instance_norm(const Operand& x, const OptionalTensor& weight, const OptionalTensor& bias,
                     GroupNormOptions options) {
    const Call call("instance_norm", x);
    const Tensor& given = x.tensor(call.op());
    require_ndim(call, given, 3);
    return group_norm(x, Dim::max(given.dim(channel_axis(options.channels)), 1), weight, bias,
                      options);
}

BatchNorm batch_norm(const Operand& x, const OptionalTensor& weight, const OptionalTensor& bias,
                     const RunningStatistics& statistics, BatchNormOptions options) {
    const Call call("batch_norm", x);
    const WideFloats wide(call, x);
    const Tensor& values = wide.values;
    require_ndim(call, values, 2);
    require_share(call, "momentum", options.momentum);
    const int channels = resolve_axis(call.op(), channel_axis(options.channels), values.dims());
    const auto spread = [&](const char* name, const OptionalTensor& given) {
        return given ? per_channel(call, name, call.cast(*given, values.dtype()), values, channels)
                     : given;
    };
    const auto normalise = [&](const Tensor& centred, const Tensor& variance) {
        return wide.finish(affine(centred * inverse_root(variance, options.epsilon),
                                  spread("weight", weight), spread("bias", bias)));
    };
    const Tensor running_mean = *spread("running mean", statistics.mean);
    const Tensor running_variance = *spread("running variance", statistics.variance);
    if (!options.training) return {normalise(values - running_mean, running_variance), statistics};

    std::vector<int> axes(values.ndim());
    std::iota(axes.begin(), axes.end(), 0);
    std::erase(axes, channels);
    const Deviations deviations(call, values, axes, wide.dtype(), nullptr);
    const Dim& count = deviations.count();
    if (!is_zero(values.dim(channels)) && count < 2)
        fail<ShapeError>(
            "batch_norm: training needs two or more values for each channel, and the shape is {}",
            format_shape(values.dims()));

    const Tensor variance = variance_of(call, deviations);
    const auto updated = [&](const Tensor& old, const Tensor& fresh) {
        // In 16 bits, `1 - momentum` alone would bias the average by several percent.
        return call.cast((1 - options.momentum) * call.cast(old, widened(old.dtype())) +
                             options.momentum * call.reshape(call.detach(fresh), old.dims()),
                         old.dtype());
    };
    return {normalise(deviations.values(), variance),
            {updated(statistics.mean, deviations.centre()),
             updated(statistics.variance,
                     variance * divide(detail::weak_size(count, values.device()), count - 1))}};
}

FUSILE_FIELDS(NormOptions, epsilon)
FUSILE_FIELDS(GroupNormOptions, epsilon, channels)
FUSILE_FIELDS(RunningStatistics, mean, variance)
FUSILE_FIELDS(BatchNormOptions, training, momentum, epsilon, channels)

FUSILE_OP(nn::layer_norm, "x, weight=None, bias=None",
          "Standardises over as many last axes as `weight` has, or else the last one.");
FUSILE_OP(nn::rms_norm, "x, weight=None",
          "Divides by the root mean square over the axes that `layer_norm` takes.");
FUSILE_OP(nn::group_norm, "x, groups, weight=None, bias=None",
          "Standardises each group of channels, in each member of the batch.");
FUSILE_OP(nn::instance_norm, "x, weight=None, bias=None",
          "`group_norm` with a group for each channel.");
FUSILE_OP(nn::batch_norm, "x, weight, bias, statistics -> BatchNorm(output, mean, variance)",
          "Standardises each channel, and updates the running statistics.");

}  // namespace fusile::nn
