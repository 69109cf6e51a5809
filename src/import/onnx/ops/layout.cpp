// Ops that read shapes, and that move elements to places which do not depend on any.

#include <algorithm>
#include <limits>

#include "import/onnx/ops/pieces.hpp"

namespace fusile::onnx {
namespace {

Results shape_node(const NodeCall& x) {
    const Dims shape = x.value(0).dims();
    const auto bound = [&, ndim = std::ssize(shape)](const char* name, std::int64_t otherwise) {
        return static_cast<int>(std::clamp(x.integer(name, otherwise), -ndim, ndim));
    };
    return HostArray::of(extents(shape, bound("start", 0), bound("end", max_ndim)));
}

Results reshape_node(const NodeCall& x) {
    Dims shape = x.sizes(1);
    for (std::size_t axis = 0; axis < shape.size() && !x.flag("allowzero"); ++axis) {
        if (!shape[axis].is_symbolic() && shape[axis] == 0)
            shape[axis] = x.value(0).dims().at(axis);
    }
    return reshaped(x.value(0), shape);
}

Results flatten_node(const NodeCall& x) {
    const Dims shape = x.value(0).dims();
    const int axis = x.integer("axis", 1) == std::ssize(shape) ? x.value(0).ndim() : x.axis(1);
    return reshaped(x.value(0),
                    {element_count(extents(shape, 0, axis)), element_count(extents(shape, axis))});
}

Results squeeze_node(const NodeCall& x) {
    const Dims given = x.value(0).dims();
    const std::vector<int> axes =
        checked_axes(x.sizes(1, "axes").value_or(Dims()), x.value(0).ndim());
    Dims shape;
    for (int axis = 0; axis < std::ssize(given); ++axis) {
        if (axes.empty() ? given[axis] != 1 : std::ranges::count(axes, axis) == 0)
            shape.push_back(given[axis]);
    }
    return reshaped(x.value(0), shape);
}

Results unsqueeze_node(const NodeCall& x) {
    Dims shape = x.value(0).dims();
    const Dims given = x.has("axes") ? x.attribute("axes").integers : x.sizes(1);
    if (given.size() > max_ndim) fail<ShapeError>("it would have over {} axes", max_ndim);
    std::vector<int> axes = checked_axes(given, static_cast<int>(shape.size() + given.size()));
    std::ranges::sort(axes);
    for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
    return reshaped(x.value(0), shape);
}

Results transpose_node(const NodeCall& x) {
    const int ndim = x.value(0).ndim();
    if (x.has("perm"))
        return permuted(x.value(0), checked_axes(x.attribute("perm").integers, ndim));
    const std::vector<int> axes = axes_between(0, ndim);
    return permuted(x.value(0), {axes.rbegin(), axes.rend()});
}

// Writers mark an open end with the largest integer that they have.
std::optional<Dim> slice_end(const Dim& position, const Dim& extent, bool is_open_above) {
    constexpr std::int64_t far = std::int64_t{1} << 60;
    if (position.is_symbolic()) return position;
    const std::int64_t given = position.value();
    const bool is_mark =
        extent.is_symbolic() && (given == std::numeric_limits<std::int32_t>::max() ||
                                 given == std::numeric_limits<std::int32_t>::min());
    if ((given >= far || given <= -far || is_mark) && (given > 0) == is_open_above)
        return std::nullopt;
    return std::clamp(given, -far, far);
}

Results slice_node(const NodeCall& x) {
    Value result = x.value(0);
    const Dims starts = x.has("starts") ? x.attribute("starts").integers : x.sizes(1);
    const Dims ends = x.has("ends") ? x.attribute("ends").integers : x.sizes(2);
    const std::optional<Dims> axes = x.sizes(3, "axes");
    const Shape steps = x.has(4) ? x.sizes(4).values() : Shape(starts.size(), 1);
    for (std::size_t i = 0; i < starts.size(); ++i) {
        const int axis = checked_axis(axes ? axes->at(i) : i, result.ndim());
        const Dim extent = result.dims()[axis];
        const std::int64_t step = steps.at(i);
        const std::optional<Dim> start = slice_end(starts[i], extent, step < 0);
        const std::optional<Dim> stop = slice_end(ends.at(i), extent, step > 0);
        const bool is_trusted = x.scope.run().trusts_slices && step == 1 && start && stop &&
                                (start->is_symbolic() || stop->is_symbolic()) &&
                                always_at_most(0, *start) && always_at_most(*start, *stop);
        result = is_trusted ? narrow(result.tensor(), axis, *start, *stop - *start)
                            : sliced(result, axis, start, stop, step);
    }
    return result;
}

Results split_node(const NodeCall& x) {
    const int axis = x.axis(0);
    const Dim extent = x.value(0).dims()[axis];
    const std::int64_t count = std::ssize(x.node.outputs);
    if (count == 0) return Values();
    Dims lengths = x.sizes(1, "split").value_or(Dims());
    if (lengths.empty()) {
        lengths.assign(count, (extent + count - 1) / count);
        lengths.back() = extent - lengths[0] * (count - 1);
    }
    Values pieces;
    Dim start = 0;
    for (const Dim& length : lengths) {
        const bool is_known = x.value(0).known() != nullptr && !length.is_symbolic() && length >= 0;
        pieces.push_back(is_known ? sliced(x.value(0), axis, start, start + length)
                                  : narrow(x[0], axis, start, length));
        start += length;
    }
    if (start != extent)
        fail<ShapeError>("its pieces add up to {}, and the axis has {}", start, extent);
    return pieces;
}

Results pad_node(const NodeCall& x) {
    const Tensor given = x[0];
    const Dims amounts = x.has("pads") ? x.attribute("pads").integers : x.sizes(1);
    const std::vector<int> axes =
        x.has(3) ? checked_axes(x.sizes(3), given.ndim()) : axes_between(0, given.ndim());
    if (amounts.size() != 2 * axes.size())
        fail<ShapeError>("it has {} pads for {} axes", amounts.size(), axes.size());
    std::vector<Padding> widths(given.ndim());
    for (std::size_t i = 0; i < axes.size(); ++i)
        widths[axes[i]] = {amounts[i], amounts[axes.size() + i]};

    const std::string_view mode = x.choice("mode", {"constant", "edge", "reflect", "wrap"});
    if (mode != "constant") {
        return padded(given, widths,
                      {mode == "edge"   ? PadMode::edge
                       : mode == "wrap" ? PadMode::wrap
                                        : PadMode::reflect});
    }
    if (x.has("value")) return padded(given, widths, {.value = x.real("value", 0)});
    if (!x.has(2) || is_zero(x[2].count())) return padded(given, widths);
    if (const HostArray* fill = x.value(2).known(); fill != nullptr && fill->dtype != bool_)
        return padded(given, widths, {.value = as_scalar(fill->elements[0])});
    return where(padded(ones_like(given, bool_), widths), padded(given, widths), reshape(x[2], {}));
}

Results center_crop_pad_node(const NodeCall& x) {
    const Tensor given = x[0];
    const Dims sizes = x.sizes(1);
    const std::vector<int> axes = x.has("axes")
                                      ? checked_axes(x.attribute("axes").integers, given.ndim())
                                      : axes_between(0, given.ndim());
    std::vector<Padding> widths(given.ndim());
    for (std::size_t i = 0; i < axes.size(); ++i) {
        const Dim growth = sizes.at(i) - given.dim(axes[i]);
        widths[axes[i]] = {growth / 2, growth - growth / 2};
    }
    return padded(given, widths);
}

Results depth_to_space_node(const NodeCall& x) {
    const Tensor given = x.with_ndim(0, 4);
    const std::int64_t block = x.positive("blocksize");
    const Dims& in = given.dims();
    const Dim depth = in[1] / block / block;
    const Tensor moved =
        x.choice("mode", {"DCR", "CRD"}) == "DCR"
            ? permute_dims(reshape(given, {in[0], block, block, depth, in[2], in[3]}),
                           {0, 3, 4, 1, 5, 2})
            : permute_dims(reshape(given, {in[0], depth, block, block, in[2], in[3]}),
                           {0, 1, 4, 2, 5, 3});
    return reshape(moved, {in[0], depth, in[2] * block, in[3] * block});
}

Results space_to_depth_node(const NodeCall& x) {
    const Tensor given = x.with_ndim(0, 4);
    const std::int64_t block = x.positive("blocksize");
    const Dims& in = given.dims();
    const Tensor tiles = reshape(given, {in[0], in[1], in[2] / block, block, in[3] / block, block});
    const Tensor moved = x.choice("mode", {"DCR", "CRD"}) == "DCR"
                             ? permute_dims(tiles, {0, 3, 5, 1, 2, 4})
                             : permute_dims(tiles, {0, 1, 3, 5, 2, 4});
    return reshape(moved, {in[0], in[1] * block * block, in[2] / block, in[3] / block});
}

Results trilu_node(const NodeCall& x) {
    const Tensor given = x[0];
    const bool is_upper = x.flag("upper", true);
    if (!x.has(1) || x.value(1).known() != nullptr) {
        const Dim k = x.has(1) ? x.size(1) : 0;
        return is_upper ? triu(given, k) : tril(given, k);
    }
    const Tensor diagonals = arange(given.dim(-1)) - expand_dims(arange(given.dim(-2)), 1);
    return where(is_upper ? diagonals >= x[1] : diagonals <= x[1], given, zeros_like(given));
}

}  // namespace

// What is cropped goes first, so that no border repeats it. But a constant border may be cropped
// too.
Tensor padded(const Tensor& x, std::vector<Padding> widths, PadOptions options) {
    std::vector<Padding> cuts;
    for (Padding& width : widths) {
        cuts.push_back({-Dim::min(width.before, 0), -Dim::min(width.after, 0)});
        width.before += cuts.back().before;
        width.after += cuts.back().after;
    }
    const auto cropped = [&](Tensor y) {
        for (int axis = 0; axis < std::ssize(cuts); ++axis) {
            const Dim cut = cuts[axis].before + cuts[axis].after;
            if (!always_equal(cut, 0)) y = narrow(y, axis, cuts[axis].before, y.dim(axis) - cut);
        }
        return y;
    };
    return options.mode == PadMode::constant ? cropped(pad(x, widths, options))
                                             : pad(cropped(x), widths, options);
}

Ops layout_ops() {
    using X = const NodeCall&;
    return {
        {"CenterCropPad", center_crop_pad_node, "axes"},
        {"Concat",
         [](X x) -> Results {
             return joined(x.inputs, checked_axis(x.integer("axis"), x.value(0).ndim()));
         },
         "axis"},
        {"DepthToSpace", depth_to_space_node, "blocksize mode"},
        {"Expand", [](X x) -> Results { return expanded(x.value(0), x.sizes(1)); }},
        {"Flatten", flatten_node, "axis"},
        {"Identity", [](X x) -> Results { return x.inputs.at(0); }},
        {"Pad", pad_node, "mode pads value"},
        {"Reshape", reshape_node, "allowzero"},
        {"Shape", shape_node, "end start"},
        {"Size",
         [](X x) -> Results {
             return HostArray{int64, {}, {element_count(x.value(0).dims())}};
         }},
        {"Slice", slice_node, "axes ends starts"},
        {"SpaceToDepth", space_to_depth_node, "blocksize mode"},
        {"Split", split_node, "axis num_outputs split"},
        {"Squeeze", squeeze_node, "axes"},
        {"Tile", [](X x) -> Results { return tile(x[0], x.sizes(1)); }},
        {"Transpose", transpose_node, "perm"},
        {"Trilu", trilu_node, "upper"},
        {"Unsqueeze", unsqueeze_node, "axes"},
    };
}

}  // namespace fusile::onnx
