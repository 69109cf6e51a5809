// The cotangent of a convolution's weights. It is a composite, since its best form depends on the
// device.

#include <fusile/linalg.hpp>
#include <fusile/reductions.hpp>
#include <fusile/views.hpp>

#include "base/sizes/estimate.hpp"
#include "base/types/error.hpp"
#include "ops/composite.hpp"
#include "ops/windows.hpp"

namespace fusile {
namespace {

Dims weights_shape(const graph::ConvShape& conv) {
    return {conv.groups * conv.outputs_per_group, conv.inputs_per_group, conv.axes[0].window,
            conv.axes[1].window};
}

// The outputs' cotangents times the windows. Each image has a product of its own, unless those
// would take more room than the windows do.
Tensor times_windows(const Call& call, const graph::ConvShape& conv, const Tensor& images,
                     const Tensor& cotangent) {
    const Dim pixels = conv.axes[0].output * conv.axes[1].output;
    const Tensor windows =
        reshape(permute_dims(windows_of(call, images, conv.axes, false), {0, 1, 4, 5, 2, 3}),
                {conv.images, conv.groups, -1, pixels});
    const Tensor outputs =
        call.reshape(cotangent, {conv.images, conv.groups, conv.outputs_per_group, pixels});
    const auto end_to_end = [&](const Tensor& x) {
        return reshape(moveaxis(x, 0, 2), {conv.groups, -1, conv.images * pixels});
    };
    return call.reshape(Estimate(conv.outputs_per_group) <= pixels
                            ? sum(matmul(outputs, matrix_transpose(windows)), 0)
                            : matmul(end_to_end(outputs), matrix_transpose(end_to_end(windows))),
                        weights_shape(conv));
}

graph::ConvShape shape_of_vjp(const Application& x) {
    const Tensor& images = x[0];
    const Tensor& cotangent = x[1];
    const auto groups = x.get<std::int64_t>("groups");
    require_dtype(x.call, cotangent, images.dtype());
    if (!is_inexact(images.dtype()))
        fail<TypeError>("{}: {} has no derivative", x.call.op(), images.dtype());
    if (images.ndim() != 4 || cotangent.ndim() != 4 || images.dim(0) != cotangent.dim(0) ||
        groups < 1 || images.dim(1) % groups != 0 || cotangent.dim(1) % groups != 0) {
        fail<ShapeError>("{}: no convolution of {} groups goes from shape {} to {}", x.call.op(),
                         groups, format_shape(images.dims()), format_shape(cotangent.dims()));
    }
    graph::ConvShape conv{images.dim(0), groups, images.dim(1) / groups, cotangent.dim(1) / groups};
    for (int i = 0; i < 2; ++i) {
        const auto size = [&](const char* name) {
            const auto& pair = x.get<std::vector<int>>(name);
            if (pair.size() != 2) fail<ValueError>("{}: the {} is not a pair", x.call.op(), name);
            return pair[i];
        };
        const WindowAxis& axis =
            conv.axes[i] = {images.dim(2 + i), size("window"),  cotangent.dim(2 + i),
                            size("stride"),    size("padding"), size("dilation")};
        require_sensible(x.call, axis, std::nullopt);
        if (count_windows(x.call, axis, std::nullopt) != axis.output)
            fail<ShapeError>("{}: an extent of {} does not have {} windows", x.call.op(),
                             axis.input, axis.output);
    }
    return conv;
}

// The GPUs that have tensor cores have a library that stores no windows. Those cost little unless
// they overlap, and it is slow for groups of one or two filters.
bool suits_library(const Application& x, const graph::ConvShape& conv) {
    const auto overlap = [](const WindowAxis& axis) {
        return axis.window.value() > axis.stride.value();
    };
    return x.target != nullptr && x.target->features.tensor_cores &&
           x.call.origin().numerics.vendor_libraries && is_float(x[0].dtype()) &&
           std::ranges::any_of(conv.axes, overlap) && Estimate(conv.outputs_per_group) > 2;
}

// (images, the output's cotangent).
const auto& weights_vjp_op = graph::define_composite(
    {.name = "conv2d_weights_vjp",
     .attributes = {{"window", std::vector{1, 1}},
                    {"stride", std::vector{1, 1}},
                    {"padding", std::vector{0, 0}},
                    {"dilation", std::vector{1, 1}},
                    {"groups", std::int64_t{1}}},
     .least_operands = 2,
     .result_type =
         [](const Application& x) {
             return graph::TensorType{x[0].dtype(), weights_shape(shape_of_vjp(x))};
         },
     .decompose =
         [](const Application& x) {
             const graph::ConvShape conv = shape_of_vjp(x);
             if (!suits_library(x, conv)) return times_windows(x.call, conv, x[0], x[1]);
             return x.call.add(graph::Conv{conv, true}, x.operands,
                               {{x[0].dtype(), weights_shape(conv)}});
         },
     .is_stored = always_stored});

// Whether the composite's attributes can describe it. The adjoint of a transposed convolution may
// leave out its last windows.
bool is_ordinary(const WindowAxis& axis) {
    return !Dims{axis.window, axis.stride, axis.padding, axis.dilation}.is_symbolic() &&
           known_equal(axis.output,
                       (axis.input + 2 * axis.padding - span_of(axis)) / axis.stride + 1);
}

}  // namespace

Tensor cotangent_of_weights(const Call& call, const graph::ConvShape& conv, const Tensor& images,
                            const Tensor& cotangent) {
    if (conv.groups.is_symbolic() || !std::ranges::all_of(conv.axes, is_ordinary))
        return times_windows(call, conv, images, cotangent);
    const auto pair = [&](Dim WindowAxis::*size) {
        return std::vector{static_cast<int>((conv.axes[0].*size).value()),
                           static_cast<int>((conv.axes[1].*size).value())};
    };
    return add_composite(
        call,
        {&weights_vjp_op,
         {pair(&WindowAxis::window), pair(&WindowAxis::stride), pair(&WindowAxis::padding),
          pair(&WindowAxis::dilation), conv.groups.value()}},
        std::array{images, cotangent});
}

}  // namespace fusile
