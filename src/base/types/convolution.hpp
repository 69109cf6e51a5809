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
struct Convolution {
    struct Axis {
        std::int64_t input = 1;
        std::int64_t window = 1;
        std::int64_t output = 1;
        std::int64_t stride = 1;
        std::int64_t padding = 0;
        std::int64_t dilation = 1;
    };

    std::int64_t images = 1;
    std::int64_t groups = 1;
    std::int64_t inputs_per_group = 1;
    std::int64_t outputs_per_group = 1;
    std::array<Axis, 2> axes = {};
    bool is_transposed = false;
};

}  // namespace fusile
