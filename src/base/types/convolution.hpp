#pragma once

#include <array>
#include <cstdint>

namespace fusile {

/// A convolution over two axes, of row-major tensors:
///
///     input    (images, groups * inputs_per_group, height, width)
///     weights  (groups * outputs_per_group, inputs_per_group, height, width)
///     output   (images, groups * outputs_per_group, height, width)
///
/// A transposed one is the adjoint of the convolution from its output to its input, and has that
/// one's weights: their first two axes are `groups * inputs_per_group` and `outputs_per_group`.
template <class Size>
struct BasicConvolution {
    struct Axis {
        Size input = 1;
        Size window = 1;
        Size output = 1;
        Size stride = 1;
        Size padding = 0;
        Size dilation = 1;

        friend bool operator==(const Axis&, const Axis&) = default;
    };

    Size images = 1;
    Size groups = 1;
    Size inputs_per_group = 1;
    Size outputs_per_group = 1;
    std::array<Axis, 2> axes = {};
    bool is_transposed = false;

    friend bool operator==(const BasicConvolution&, const BasicConvolution&) = default;
};
using Convolution = BasicConvolution<std::int64_t>;

/// Returns the convolution with `change` applied to each size.
template <class Size, class Change>
auto map_sizes(const BasicConvolution<Size>& x, Change&& change) {
    using Changed = BasicConvolution<decltype(change(x.images))>;
    const auto axis = [&](const auto& a) {
        return typename Changed::Axis{change(a.input),  change(a.window),  change(a.output),
                                      change(a.stride), change(a.padding), change(a.dilation)};
    };
    return Changed{change(x.images),
                   change(x.groups),
                   change(x.inputs_per_group),
                   change(x.outputs_per_group),
                   {axis(x.axes[0]), axis(x.axes[1])},
                   x.is_transposed};
}

}  // namespace fusile
