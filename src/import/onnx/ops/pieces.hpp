// What several families of ops are made from.
#pragma once

#include "import/onnx/ops/table.hpp"

namespace fusile::onnx {

/// 16-bit floats as float32.
inline Tensor wide(const Tensor& x) { return astype(x, widened(x.dtype())); }

/// A list as the axis `axis` of `ndim`, so that it broadcasts along that one.
inline Tensor along(const Tensor& list, int axis, int ndim) {
    Dims shape(std::max(ndim - axis, 1), Dim(1));
    shape[0] = list.count();
    return reshape(list, shape);
}

/// A list with an element for each channel of `x`, which are its second axis.
inline Tensor by_channel(const Tensor& list, const Tensor& x) { return along(list, 1, x.ndim()); }

/// The extents from `first` up to `end`, which count from the back if they are negative.
inline Dims extents(const Dims& shape, int first, std::optional<int> end = {}) {
    const auto place = [&](int axis) {
        const auto ndim = static_cast<int>(shape.size());
        if (axis < -ndim || axis > ndim)
            fail<ShapeError>("shape {} has too few axes", format_shape(shape));
        return shape.begin() + (axis < 0 ? axis + ndim : axis);
    };
    return {place(first), std::max(place(first), end ? place(*end) : shape.end())};
}

inline Dims operator+(Dims first, const Dims& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

/// As `log_softmax`, in float32 or wider, and with a small relative error near zero too.
Tensor log_chances_of(const Tensor& logits, const std::vector<int>& axes);

/// A negative width crops.
Tensor padded(const Tensor& x, std::vector<Padding> widths, PadOptions options = {});

/// The convolution that a node's attributes describe, with no bias.
Tensor convolved(const NodeCall& x, Tensor images, const Tensor& filters);

/// From (batch, length, heads * features) to (batch, heads, length, features), and back.
Tensor split_heads(const Tensor& x, const Dim& heads);
Tensor join_heads(const Tensor& x);

/// Turns pairs of the first features of (batch, heads, length, features). The tables are (batch,
/// length, pairs).
Tensor rotated(const Tensor& x, const Tensor& cosines, const Tensor& sines, bool is_interleaved);

/// Attention over (batch, heads, length, features), with whatever the ops of that name ask for.
struct Attention {
    /// Hides the keys where `is_seen` is false, as well.
    void restrict(const Tensor& is_seen);

    /// The stages are the scaled products, those capped, those masked, and the chances.
    Tensor scores(int stage) const;
    Tensor result() const;

    Tensor queries;
    Tensor keys;
    Tensor values;
    std::optional<double> scale = {};
    double softcap = 0;
    /// As for `nn::attention`.
    std::optional<Tensor> mask = {};
    bool is_causal = false;
};

/// Over the axes from `axis` on. The scale and the bias broadcast.
Tensor layer_normalised(const Tensor& x, int axis, const Tensor& scale,
                        const std::optional<Tensor>& bias, double epsilon);
Tensor rms_normalised(const Tensor& x, int axis, const Tensor& scale, double epsilon);

/// As DynamicQuantizeLinear gives them.
struct Quantised {
    Tensor values;
    Tensor scale;
    Tensor zero;
};
Quantised quantised_to_range(const Tensor& x);
/// As MatMulInteger gives it.
Tensor integer_product(const Tensor& a, const Tensor& b, const std::optional<Tensor>& zero_of_a,
                       const std::optional<Tensor>& zero_of_b);

}  // namespace fusile::onnx
