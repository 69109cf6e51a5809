// Ops that choose elements by their values. Most thereby choose the shape of their result.

#include <algorithm>
#include <array>

#include <fusile/sorting.hpp>

#include "import/onnx/ops/pieces.hpp"

namespace fusile::onnx {
namespace {

Results top_k_node(const NodeCall& x) {
    const Dim count = x.has("k") ? x.integer("k") : x.size(1);
    const auto [values, indices] = top_k(x[0], count, x.axis(-1), {x.flag("largest", true)});
    return {values, indices};
}

Results non_zero_node(const NodeCall& x) {
    x.require_values();
    const Tensor given = x[0];
    if (given.ndim() > 0) return stack(nonzero(given));
    return zeros({0, nonzero(expand_dims(given))[0].count()}, int64);
}

Results compress_node(const NodeCall& x) {
    x.require_values();
    const std::optional<Axis> axis = x.has("axis") ? std::optional<Axis>(x.axis(0)) : std::nullopt;
    return take(x[0], nonzero(x.with_ndim(1, 1))[0], axis);
}

// For each slice along the axis, how many others come before it in lexical order.
Tensor lexical_ranks(const Tensor& x, int axis) {
    const Tensor slices = moveaxis(x, axis, 0);
    const Tensor rows = reshape(slices, {slices.dim(0), element_count(extents(slices.dims(), 1))});
    Tensor ranks = zeros({rows.dim(0)}, int64);
    for (const Tensor& column : unstack(rows, 1))
        ranks = unique_inverse(ranks * rows.dim(0) + unique_inverse(column).inverse_indices)
                    .inverse_indices;
    return ranks;
}

Results unique_node(const NodeCall& x) {
    x.require_values();
    const bool has_axis = x.has("axis");
    const Tensor given = has_axis ? x[0] : reshape(x[0], {x[0].count()});
    const int axis = has_axis ? x.axis(0) : 0;
    auto [values, firsts, inverse, counts] =
        unique_all(has_axis ? lexical_ranks(given, axis) : given);
    if (!x.flag("sorted", true)) {
        const Tensor order = argsort(firsts);
        firsts = take(firsts, order);
        inverse = take(argsort(order), inverse);
        counts = take(counts, order);
    }
    return {take(given, firsts, axis), firsts, inverse, counts};
}

struct Box {
    Box(std::span<const float> numbers, bool is_centred) {
        for (std::size_t axis = 0; axis < 2; ++axis) {
            const float first = numbers[axis];
            const float second = numbers[axis + 2];
            low.at(axis) = is_centred ? first - second / 2 : std::min(first, second);
            high.at(axis) = is_centred ? first + second / 2 : std::max(first, second);
        }
    }

    float common_area(const Box& other) const {
        const auto side = [&](std::size_t axis) {
            return std::max(std::min(high.at(axis), other.high.at(axis)) -
                                std::max(low.at(axis), other.low.at(axis)),
                            0.0F);
        };
        return side(0) * side(1);
    }

    /// The intersection over the union.
    float overlap(const Box& other) const {
        const float common = common_area(other);
        return common > 0 ? common / (common_area(*this) + other.common_area(other) - common) : 0;
    }

    std::array<float, 2> low = {};
    std::array<float, 2> high = {};
};

// Each choice depends on all before it, and the host needs the count anyway.
Results non_max_suppression_node(const NodeCall& x) {
    x.require_values();
    const Tensor scores = astype(x.with_ndim(1, 3), float32);
    const Shape& shape = scores.shape();
    const std::vector<float> corners =
        astype(reshape(x[0], {shape[0], shape[2], 4}), float32).to_vector<float>();
    const std::int64_t most = x.has(2) ? x.size(2).value() : 0;
    const double max_overlap = x.has(3) ? x.number(3) : 0;
    const bool is_centred = x.flag("center_point_box");
    const std::vector<std::int64_t> order =
        argsort(scores, -1, {.descending = true}).to_vector<std::int64_t>();
    const std::vector<std::int64_t> candidates =
        count_nonzero(x.has(4) ? scores > x[4] : ones_like(scores), -1).to_vector<std::int64_t>();

    std::vector<std::int64_t> chosen;
    for (std::int64_t row = 0; row < std::ssize(candidates); ++row) {
        const std::int64_t image = row / shape[1];
        std::vector<Box> kept;
        for (std::int64_t i = 0; i < candidates[row] && std::ssize(kept) < most; ++i) {
            const std::int64_t number = order[row * shape[2] + i];
            const Box box({&corners[4 * (image * shape[2] + number)], 4}, is_centred);
            if (std::ranges::any_of(
                    kept, [&](const Box& other) { return box.overlap(other) > max_overlap; }))
                continue;
            kept.push_back(box);
            chosen.insert(chosen.end(), {image, row % shape[1], number});
        }
    }
    return tensor(chosen, {std::ssize(chosen) / 3, 3});
}

}  // namespace

Ops selection_ops() {
    return {
        {"Compress", compress_node, "axis"},
        {"NonMaxSuppression", non_max_suppression_node, "center_point_box"},
        {"NonZero", non_zero_node},
        {"TopK", top_k_node, "axis k largest sorted"},
        {"Unique", unique_node, "axis sorted"},
    };
}

}  // namespace fusile::onnx
