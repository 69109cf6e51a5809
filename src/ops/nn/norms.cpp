#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include <fusile/custom_rules.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/math.hpp>
#include <fusile/nn.hpp>
#include <fusile/reductions.hpp>

#include "api/tracing.hpp"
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
            (count == 0 || given->shape() != Shape(x.shape().end() - count, x.shape().end()))) {
            fail<ShapeError>(
                "{}: a weight or a bias has shape {}, and needs the last axes of shape {}",
                call.op(), format_shape(given->shape()), format_shape(x.shape()));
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

// Where the squares overflow, a scale of 0 would pass for a result.
Tensor inverse_root(const Tensor& mean_square, double epsilon) {
    return where(isinf(mean_square), std::nan(""), rsqrt(mean_square + epsilon));
}

Tensor variance_of(const Deviations& deviations) {
    const Tensor squares = deviations.sum_of_squares();
    return squares / (deviations.rough().size() / std::max<std::int64_t>(squares.size(), 1));
}

Tensor standardised(const Tensor& values, const std::vector<int>& axes, DType given,
                    double epsilon) {
    // The result, its two factors, and the two terms of the first factor.
    using Parts = std::array<Tensor, 5>;
    const auto standardise = [=](const Tensor& x) {
        const Call call("layer_norm", x);
        const Deviations deviations(call, x, axes, given);
        const Tensor centred = deviations.values();
        const Tensor scale = inverse_root(variance_of(deviations), epsilon);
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

}  // namespace

Tensor layer_norm(const Operand& x, const OptionalTensor& weight, const OptionalTensor& bias,
                  NormOptions options) {
    const Call call("layer_norm", x);
    const WideFloats wide(call, x);
    const std::vector<int> axes = normalised_axes(call, wide.values, weight, bias);
    return wide.finish(
        affine(standardised(wide.values, axes, wide.dtype(), options.epsilon), weight, bias));
}

Tensor rms_norm(const Operand& x, const OptionalTensor& weight, NormOptions options) {
    const Call call("rms_norm", x);
    const WideFloats wide(call, x);
    const Tensor power =
        mean(square(wide.values), normalised_axes(call, wide.values, weight, {}), keepdims);
    return wide.finish(affine(wide.values * inverse_root(power, options.epsilon), weight, {}));
}

BatchNorm batch_norm(const Operand& x, const OptionalTensor& weight, const OptionalTensor& bias,
                     const RunningStatistics& statistics, BatchNormOptions options) {
    const Call call("batch_norm", x);
    const WideFloats wide(call, x);
    const Tensor& values = wide.values;
    require_ndim(call, values, 2);
    require_share(call, "momentum", options.momentum);
    const int channels = resolve_axis(call.op(), channel_axis(options.channels), values.shape());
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
    const auto count =
        static_cast<double>(values.size()) / static_cast<double>(values.shape(channels));
    if (count < 2)
        fail<ShapeError>(
            "batch_norm: training needs two or more values for each channel, and the shape is {}",
            format_shape(values.shape()));
    const Deviations deviations(call, values, axes, wide.dtype());
    const Tensor variance = variance_of(deviations);
    const auto updated = [&](const Tensor& old, const Tensor& fresh) {
        // In 16 bits, `1 - momentum` alone would bias the average by several percent.
        return call.cast((1 - options.momentum) * call.cast(old, widened(old.dtype())) +
                             options.momentum * call.reshape(call.detach(fresh), old.shape()),
                         old.dtype());
    };
    return {normalise(deviations.values(), variance),
            {updated(statistics.mean, deviations.centre() + deviations.error()),
             updated(statistics.variance, variance * (count / (count - 1)))}};
}

FUSILE_FIELDS(NormOptions, epsilon)
FUSILE_FIELDS(RunningStatistics, mean, variance)
FUSILE_FIELDS(BatchNormOptions, training, momentum, epsilon, channels)

FUSILE_OP(nn::layer_norm, "x, weight=None, bias=None",
          "Standardises over as many last axes as `weight` has, or else the last one.");
FUSILE_OP(nn::rms_norm, "x, weight=None",
          "Divides by the root mean square over the axes that `layer_norm` takes.");
FUSILE_OP(nn::batch_norm, "x, weight, bias, statistics -> BatchNorm(output, mean, variance)",
          "Standardises each channel, and updates the running statistics.");

}  // namespace fusile::nn
