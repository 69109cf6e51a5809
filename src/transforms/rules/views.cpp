#include <algorithm>
#include <numeric>

#include <fusile/elementwise.hpp>
#include <fusile/joining.hpp>
#include <fusile/reductions.hpp>
#include <fusile/views.hpp>

#include "ops/gathering.hpp"
#include "transforms/rules/rules.hpp"

namespace fusile::transforms {
namespace {

Tensors pull_reshape(Step& step, const Tensors& cotangents) {
    return {step.call.reshape(cotangents[0], step.operands[0].shape())};
}

Tensors pull_permute(Step& step, const Tensors& cotangents) {
    const std::vector<int>& axes = step.as<graph::Permute>().axes;
    std::vector<int> inverse(axes.size());
    for (int axis = 0; axis < std::ssize(axes); ++axis) inverse[axes[axis]] = axis;
    return {permute_dims(cotangents[0], inverse)};
}

Tensors batch_permute(Step& step) {
    std::vector<int> axes{0};
    for (const int axis : step.as<graph::Permute>().axes) axes.push_back(axis + 1);
    return step.batched(graph::Permute{axes}, step.operands);
}

Shape with_added_axes(const Shape& source, const Shape& result) {
    return joined(Shape(result.size() - source.size(), 1), source);
}

Tensors pull_expand(Step& step, const Tensors& cotangents) {
    const Shape source = with_added_axes(step.operands[0].shape(), step.types[0].shape.values());
    std::vector<int> repeated;
    for (int axis = 0; axis < std::ssize(source); ++axis) {
        if (source[axis] == 1) repeated.push_back(axis);
    }
    return {step.call.reshape(sum(cotangents[0], repeated), step.operands[0].shape())};
}

Tensors batch_expand(Step& step) {
    const Tensor& x = step.operands[0];
    const Shape aligned = joined(head(x.shape(), 1),
                                 with_added_axes(tail(x.shape(), 1), step.types[0].shape.values()));
    return step.batched(step.primitive, {step.call.reshape(x, aligned)});
}

// A choice fuses with its neighbours and an update does not, so single positions are chosen.
Tensors pull_stride(Step& step, const Tensors& cotangents) {
    const Call& call = step.call;
    const Tensor& source = step.operands[0];
    graph::Slice region = step.as<graph::Slice>();
    Tensor spread = cotangents[0];
    for (int axis = 0; axis < source.ndim(); ++axis) {
        if (spread.shape(axis) == 1 && source.shape(axis) > 1)
            spread =
                where(call.positions(source, axis) == std::exchange(region.starts[axis], 0).value(),
                      spread, 0);
    }
    if (spread.size() < source.size())
        return {call.add(graph::UpdateSlice{region}, Tensors{call.constant_like(0, source), spread},
                         {type_of(source)})};
    return {call.add(region, {&spread, 1}, {type_of(source)})};  // at most reversed
}

Tensors batch_stride(Step& step) {
    return step.batched(with_batch_axis(step.as<graph::Slice>()), step.operands);
}

// Puts the elements where the layout has them, among zeros. Nothing if its axes interleave, as
// those of windows that overlap do.
std::optional<Tensor> laid_out(const Call& call, const Tensor& values, const graph::Layout& layout,
                               std::int64_t size) {
    std::vector<int> order(layout.shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(),
                             [&](int axis) { return layout.strides[axis].value(); });
    Tensor blocks = permute_dims(values, order);
    std::int64_t length = 1;
    std::ranges::reverse(order);
    for (const int axis : order) {
        const std::int64_t extent = values.shape(axis);
        const std::int64_t stride = layout.strides[axis].value();
        if (extent == 1) continue;
        if (stride < length) return std::nullopt;
        const Tensor spaced = pad(reshape(blocks, {-1, length}), {{}, {0, stride - length}});
        length += (extent - 1) * stride;
        blocks = narrow(reshape(spaced, {-1, extent * stride}), 1, 0, length);
    }
    return pad(call.reshape(blocks, {length}),
               {{layout.offset.value(), size - layout.offset.value() - length}});
}

Tensors pull_restride(Step& step, const Tensors& cotangents) {
    const Call& call = step.call;
    const Tensor& source = step.operands[0];
    graph::Layout layout =
        view_layout(step.primitive, source.shape(), step.types[0].shape.values());
    std::vector<int> repeated;
    for (int axis = 0; axis < std::ssize(layout.shape); ++axis) {
        if (layout.strides[axis] == 0) repeated.push_back(axis);
    }
    const Tensor values = sum(cotangents[0], repeated, keepdims);
    layout.shape = values.shape();
    if (const auto placed = laid_out(call, values, layout, source.size()))
        return {call.reshape(*placed, source.shape())};

    const Tensor places = call.as_strided(
        call.iota(position_dtype(source.size()), source.shape(), step.device), layout);
    const Tensor sums =
        scatter_values(call, {0, graph::Merge::add, graph::BadIndex::ignored},
                       call.constant({source.dtype(), 0}, {source.size()}, step.device),
                       reshape(places, {-1}), reshape(values, {-1}));
    return {call.reshape(sums, source.shape())};
}

Tensors batch_restride(Step& step) {
    graph::AsStrided view = step.as<graph::AsStrided>();
    view.strides.insert(view.strides.begin(), step.operands[0].size() / step.batch_size());
    return step.batched(view, step.operands);
}

}  // namespace

graph::Slice with_batch_axis(const graph::Slice& region) {
    return {joined(Dims{0}, region.starts), joined(Shape{1}, region.steps)};
}

const Rules reshape_rules{push_first, pull_reshape, batch_alike};
const Rules permute_rules{push_first, pull_permute, batch_permute};
const Rules expand_rules{push_first, pull_expand, batch_expand};
const Rules stride_rules{push_first, pull_stride, batch_stride};
const Rules restride_rules{push_first, pull_restride, batch_restride};

}  // namespace fusile::transforms
