#include <algorithm>
#include <numeric>

#include <fusile/custom_rules.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/math.hpp>
#include <fusile/nn.hpp>
#include <fusile/reductions.hpp>

#include "nn/operands.hpp"
#include "tensor/tracing.hpp"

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

Tensor standardised(const Tensor& values, const std::vector<int>& axes, double epsilon) {
    using Parts = std::tuple<Tensor, Tensor, Tensor>;  // the result, and its two factors
    const auto standardise = [=](const Tensor& x) {
        const Tensor centred = x - mean(x, axes, keepdims);
        const Tensor scale = rsqrt(mean(square(centred), axes, keepdims) + epsilon);
        return Parts(centred * scale, centred, scale);
    };
    // Transposed, both of the result's sums go in the variance's pass. The chain rule adds a pass.
    const auto rule = [=](const Tensor& /*x*/, const Parts& parts, const Tensor& tangent) {
        const auto& [result, centred, scale] = parts;
        const Tensor scaled = tangent * scale;
        const Tensor growth = mean(centred * scaled, axes, keepdims) * square(scale);
        return Parts(scaled - mean(scaled, axes, keepdims) - centred * growth,
                     tangent - mean(tangent, axes, keepdims), -growth);
    };
    return std::get<0>(awaits_transform({&values, 1}) ? custom_jvp(standardise, rule)(values)
                                                      : standardise(values));
}

}  // namespace

Tensor layer_norm(const Operand& x, const OptionalTensor& weight, const OptionalTensor& bias,
                  NormOptions options) {
    const Call call("layer_norm", x);
    const WideFloats wide(call, x);
    const std::vector<int> axes = normalised_axes(call, wide.values, weight, bias);
    return wide.finish(affine(standardised(wide.values, axes, options.epsilon), weight, bias));
}

Tensor rms_norm(const Operand& x, const OptionalTensor& weight, NormOptions options) {
    const Call call("rms_norm", x);
    const WideFloats wide(call, x);
    const Tensor power =
        mean(square(wide.values), normalised_axes(call, wide.values, weight, {}), keepdims);
    return wide.finish(affine(wide.values * rsqrt(power + options.epsilon), weight, {}));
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
        return wide.finish(affine(centred * rsqrt(variance + options.epsilon),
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
    const Tensor centre = mean(values, axes, keepdims);
    const Tensor centred = values - centre;
    const Tensor variance = mean(square(centred), axes, keepdims);
    const auto updated = [&](const Tensor& old, const Tensor& fresh) {
        return call.cast((1 - options.momentum) * old +
                             options.momentum * call.reshape(call.detach(fresh), old.shape()),
                         old.dtype());
    };
    return {normalise(centred, variance),
            {updated(statistics.mean, centre),
             updated(statistics.variance, variance * (count / (count - 1)))}};
}

}  // namespace fusile::nn
