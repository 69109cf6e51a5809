// Convolutions, pooling and the other ops on windows of (batch, channels, ...).

#include <algorithm>
#include <cmath>

#include "import/onnx/ops/pieces.hpp"

namespace fusile::onnx {
namespace {

/// The windows along one axis.
struct Sliding {
    Dim span() const { return Dim(size - 1) * dilation + 1; }
    Dim count(const Dim& extent) const {
        return (extent + padding.before + padding.after - span()) / stride + 1;
    }

    std::int64_t size;
    std::int64_t stride;
    std::int64_t dilation;
    Padding padding;
};
using Window = std::vector<Sliding>;

std::string_view auto_pad(const NodeCall& x) {
    return x.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

Padding shared_out(const Dim& total, bool has_more_after) {
    const Dim half = exceeds(0, total) ? (total - 1) / 2 : total / 2;
    return has_more_after ? Padding{half, total - half} : Padding{total - half, half};
}

Window window_as_given(const NodeCall& x, const Shape& sizes) {
    const std::size_t count = sizes.size();
    const Shape strides = x.integers("strides", count, 1);
    const Shape dilations = x.integers("dilations", count, 1);
    const Shape pads =
        auto_pad(x) == "NOTSET" ? x.integers("pads", 2 * count, 0) : Shape(2 * count);
    Window window;
    for (std::size_t i = 0; i < count; ++i)
        window.push_back({sizes[i], strides[i], dilations[i], {pads[i], pads[count + i]}});
    return window;
}

Window window_over(const NodeCall& x, const Tensor& images, const Shape& sizes) {
    Window window = window_as_given(x, sizes);
    for (int axis = 2; Sliding & each : window) {
        const Dim total = each.span() - 1 - (images.dim(axis++) + each.stride - 1) % each.stride;
        if (auto_pad(x).starts_with("SAME"))
            each.padding = shared_out(Dim::max(total, 0), auto_pad(x) == "SAME_UPPER");
    }
    return window;
}

Tensor with_border(const Tensor& images, const Window& window, Scalar fill = false) {
    std::vector<Padding> widths(2);
    for (const Sliding& each : window) widths.push_back(each.padding);
    return padded(images, widths, {.value = fill});
}

template <class Size>
ConvOptions<Size> conv_options(const Window& window, std::int64_t groups) {
    const auto all = [&](const auto& part) -> Size {
        if constexpr (std::is_same_v<Size, Size3d>) {
            return {part(window[0]), part(window[1]), part(window[2])};
        } else if constexpr (std::is_same_v<Size, Size2d>) {
            return {part(window[0]), part(window[1])};
        } else {
            return part(window[0]);
        }
    };
    return {.stride = all([](const Sliding& x) { return x.stride; }),
            .padding = all([](const Sliding& x) { return x.padding.before.value(); }),
            .dilation = all([](const Sliding& x) { return x.dilation; }),
            .groups = groups,
            .padding_after = all([](const Sliding& x) { return x.padding.after.value(); })};
}

template <auto along_1, auto along_2, auto along_3>
Tensor convolve_with(const NodeCall& x, const Tensor& images, const Tensor& filters,
                     const Window& window) {
    const std::int64_t groups = x.positive("group", 1);
    if (window.size() == 1)
        return along_1(images, filters, conv_options<std::int64_t>(window, groups));
    if (window.size() == 2) return along_2(images, filters, conv_options<Size2d>(window, groups));
    if (window.size() == 3) return along_3(images, filters, conv_options<Size3d>(window, groups));
    fail<ValueError>("Fusile convolves along 1 to 3 axes, and not {}", window.size());
}

Window without_padding(Window window) {
    for (Sliding& each : window) each.padding = {};
    return window;
}

Tensor with_bias(const NodeCall& x, const Tensor& y) {
    return x.has(2) ? y + by_channel(x[2], y) : y;
}

// The whole result is cropped, since ONNX also allows paddings that `conv_transpose2d` does not.
Results conv_transpose_node(const NodeCall& x) {
    Window window = window_as_given(x, extents(x[1].dims(), 2).values());
    const Tensor whole = convolve_with<conv_transpose1d, conv_transpose2d, conv_transpose3d>(
        x, x[0], x[1], without_padding(window));
    const Shape extra = x.integers("output_padding", window.size(), 0);
    const Dims wanted = x.has("output_shape") ? x.attribute("output_shape").integers : Dims();
    for (int i = 0; i < std::ssize(window); ++i) {
        Padding& cut = window[i].padding;
        if (!wanted.empty() || auto_pad(x).starts_with("SAME")) {
            const Dim extent = wanted.empty() ? x[0].dim(i + 2) * window[i].stride
                                              : wanted.at(wanted.size() - window.size() + i);
            const Dim total = whole.dim(i + 2) + extra[i] - extent;
            cut = exceeds(0, total) ? Padding{0, total}
                                    : shared_out(total, auto_pad(x) == "SAME_UPPER");
        }
        cut = {-cut.before, extra[i] - cut.after};
    }
    return with_bias(x, with_border(whole, window));
}

/// A pooling node's windows, as further last axes.
class Pooling {
public:
    explicit Pooling(const NodeCall& x)
        : given(
              window_over(x, x[0], x.integers("kernel_shape", extents(x[0].dims(), 2).size(), 1))),
          whole(given),
          axes(axes_between(x[0].ndim(), x[0].ndim() + static_cast<int>(given.size()))) {
        if (!x.flag("ceil_mode") || auto_pad(x) != "NOTSET") return;
        // A last window may overhang the end, but must not start in the padding there.
        for (int axis = 2; Sliding & each : whole) {
            const Dim extent = x[0].dim(axis++);
            const Dim count =
                Dim::min(each.count(extent + each.stride - 1),
                         (extent + each.padding.before + each.stride - 1) / each.stride);
            each.padding.after =
                (count - 1) * each.stride + each.span() - extent - each.padding.before;
        }
    }

    Tensor windows(const Tensor& images, Scalar fill) const {
        return of_padded(with_border(images, whole, fill));
    }

    Tensor of_padded(Tensor x) const {
        std::vector<Slice> steps(2 + 2 * whole.size());
        for (int i = 0; i < std::ssize(whole); ++i) {
            x = sliding_window_view(x, whole[i].span(), i + 2);
            steps[i + 2].step = whole[i].stride;
            steps[axes[i]].step = whole[i].dilation;
        }
        return slice(x, steps);
    }

    Window given;
    Window whole;  // with the overhang
    std::vector<int> axes;
};

// Row-major, unless the node asks for the axes after the channels in reverse.
Tensor element_numbers(const NodeCall& x) {
    const Dims shape = x[0].dims();
    if (!x.flag("storage_order")) return reshape(arange(element_count(shape)), shape);
    Dims reversed = shape;
    std::vector<int> axes = axes_between(0, x[0].ndim());
    std::reverse(reversed.begin() + 2, reversed.end());
    std::reverse(axes.begin() + 2, axes.end());
    return permute_dims(reshape(arange(element_count(shape)), reversed), axes);
}

Results max_pool_node(const NodeCall& x) {
    const Pooling pooling(x);
    const ElementType& type = x.value(0).type();
    const Tensor windows =
        pooling.windows(x[0], is_float(type.dtype) ? Scalar(-INFINITY) : type.lowest());
    Tensor largest = max(windows, pooling.axes);
    if (!x.wants(1)) return largest;
    const Dims rows = largest.dims() + Dims{element_count(extents(windows.dims(), largest.ndim()))};
    const Tensor numbers = reshape(pooling.windows(element_numbers(x), -1), rows);
    const Tensor elements = reshape(windows, rows);
    const Tensor wins =
        numbers >= 0 && (elements == expand_dims(largest, -1) || elements != elements);
    return {largest, squeeze(take_along_axis(numbers, argmax(wins, -1, keepdims)), -1)};
}

Results average_pool_node(const NodeCall& x) {
    const Pooling pooling(x);
    const Tensor images = wide(x[0]);
    const Tensor plane = ones(Dims{1, 1} + extents(images.dims(), 2), images.dtype());
    Window overhang = pooling.whole;
    for (std::size_t i = 0; i < overhang.size(); ++i)
        overhang[i].padding = {0, overhang[i].padding.after - pooling.given[i].padding.after};
    // The standard counts the overhang as padding, and PyTorch and ONNX Runtime do not. Their
    // models rely on that, and have no dilations.
    const bool counts_padding = x.flag("count_include_pad");
    const bool is_dilated =
        std::ranges::any_of(overhang, [](const Sliding& each) { return each.dilation > 1; });
    const Tensor counted = with_border(with_border(plane, pooling.given, counts_padding), overhang,
                                       counts_padding && is_dilated);
    return astype(sum(pooling.windows(images, 0), pooling.axes) /
                      sum(pooling.of_padded(counted), pooling.axes),
                  x[0].dtype());
}

double pool_order(const NodeCall& x) { return static_cast<double>(x.positive("p", 2)); }

Results lp_pool_node(const NodeCall& x) {
    const Pooling pooling(x);
    return vector_norm(pooling.windows(x[0], 0), pooling.axes, {pool_order(x)});
}

std::vector<int> spatial_axes(const NodeCall& x) { return axes_between(2, x.value(0).ndim()); }

Results max_unpool_node(const NodeCall& x) {
    const Tensor given = x[0];
    Dims shape = extents(given.dims(), 0, 2);
    for (const Sliding& each :
         window_as_given(x, x.integers("kernel_shape", spatial_axes(x).size(), 1)))
        shape.push_back((given.dims()[shape.size()] - 1) * each.stride + each.size -
                        each.padding.before - each.padding.after);
    if (x.has(2)) shape = x.sizes(2);
    return reshape(scatter(zeros({element_count(shape)}, given.dtype()),
                           reshape(x[1], {given.count()}), reshape(given, {given.count()})),
                   shape);
}

// Each element of each window is added to its place in the padded image.
Results col2im_node(const NodeCall& x) {
    const Tensor columns = x.with_ndim(0, 3);
    const Dims image = x.sizes(1);
    Window window = window_as_given(x, x.sizes(2).values());
    const int count = static_cast<int>(window.size());
    Dims whole;
    Tensor places = zeros({}, int64);
    for (int i = 0; i < count; ++i) {
        Sliding& each = window[i];
        whole.push_back(image.at(i) + each.padding.before + each.padding.after);
        places = places * whole.back() +
                 along(arange(Dim(each.size)) * each.dilation, i, 2 * count) +
                 along(arange(each.count(image[i])) * each.stride, count + i, 2 * count);
        each.padding = {-each.padding.before, -each.padding.after};
    }
    const Dims planes = {columns.dim(0),
                         columns.dim(1) / element_count(extents(places.dims(), 0, count))};
    const Tensor sums = index_add(zeros(planes + Dims{element_count(whole)}, columns.dtype()),
                                  reshape(places, {places.count()}),
                                  reshape(columns, planes + Dims{places.count()}), 2);
    return with_border(reshape(sums, planes + whole), window);
}

Results causal_conv_node(const NodeCall& x) {
    const Tensor given = x.with_ndim(0, 3);
    const std::int64_t dilation = x.positive("dilation", 1);
    const Dim history = (x.with_ndim(1, 3).dim(2) - 1) * dilation;
    const Tensor past =
        x.has(3) ? x[3] : zeros({given.dim(0), given.dim(1), history}, given.dtype());
    const Tensor whole = concat({past, given}, 2);
    const Tensor state = narrow(whole, 2, given.dim(2), history);
    if (is_zero(given.dim(2))) return {given, state};
    Tensor y = with_bias(
        x, conv1d(wide(whole), wide(x[1]), {.dilation = dilation, .groups = given.dim(1).value()}));
    if (x.choice("activation", {"none", "silu", "swish"}) != "none") y = y * sigmoid(y);
    return {astype(y, given.dtype()), state};
}

Results lrn_node(const NodeCall& x) {
    const Tensor given = wide(x[0]);
    const std::int64_t size = x.positive("size");
    std::vector<Padding> widths(given.ndim());
    widths.at(1) = {(size - 1) / 2, size / 2};
    const Tensor near = mean(sliding_window_view(pad(square(given), widths), size, 1), -1);
    return astype(
        given / pow(x.real("bias", 1) + x.real("alpha", 1e-4) * near, x.real("beta", 0.75)),
        x[0].dtype());
}

}  // namespace

Tensor convolved(const NodeCall& x, Tensor images, const Tensor& filters) {
    Window window = window_over(x, images, extents(filters.dims(), 2).values());
    const auto is_symbolic = [](const Sliding& each) {
        return (each.padding.before + each.padding.after).is_symbolic();
    };
    if (std::ranges::any_of(window, is_symbolic)) {
        images = with_border(images, window);
        window = without_padding(window);
    }
    return convolve_with<conv1d, conv2d, conv3d>(x, images, filters, window);
}

Ops window_ops() {
    using X = const NodeCall&;
    return {
        {"AveragePool", average_pool_node,
         "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
        {"CausalConvWithState", causal_conv_node, "activation dilation"},
        {"Col2Im", col2im_node, "dilations pads strides"},
        {"Conv", [](X x) -> Results { return with_bias(x, convolved(x, x[0], x[1])); },
         "auto_pad dilations group kernel_shape pads strides"},
        {"ConvTranspose", conv_transpose_node,
         "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
        {"GlobalAveragePool", [](X x) -> Results { return mean(x[0], spatial_axes(x), keepdims); }},
        {"GlobalLpPool",
         [](X x) -> Results {
             return vector_norm(x[0], spatial_axes(x), {pool_order(x), true});
         },
         "p"},
        {"GlobalMaxPool", [](X x) -> Results { return max(x[0], spatial_axes(x), keepdims); }},
        {"LRN", lrn_node, "alpha beta bias size"},
        {"LpPool", lp_pool_node, "auto_pad ceil_mode dilations kernel_shape p pads strides"},
        {"MaxPool", max_pool_node,
         "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
        {"MaxUnpool", max_unpool_node, "kernel_shape pads strides"},
    };
}

}  // namespace fusile::onnx
