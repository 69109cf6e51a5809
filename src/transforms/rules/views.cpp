#include <algorithm>
#include <numeric>

#include <fusile/elementwise.hpp>
#include <fusile/joining.hpp>
#include <fusile/reductions.hpp>
#include <fusile/views.hpp>

#include "ops/gathering.hpp"
#include "ops/pieces.hpp"
#include "transforms/rules/rules.hpp"

namespace fusile::transforms {
namespace {

Tensors reshape_vjp(Step& step, const Tensors& cotangents) {
    return {step.call.reshape(cotangents[0], step.operands[0].dims())};
}

Tensors permute_vjp(Step& step, const Tensors& cotangents) {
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

Dims with_added_axes(const Dims& source, const Dims& result) {
    return joined(Dims(result.size() - source.size(), 1), source);
}

Tensors expand_vjp(Step& step, const Tensors& cotangents) {
    const Dims source = with_added_axes(step.operands[0].dims(), step.types[0].shape);
    std::vector<int> repeated;
    for (int axis = 0; axis < std::ssize(source); ++axis) {
        if (known_equal(source[axis], 1)) repeated.push_back(axis);
    }
    return {step.call.reshape(sum(cotangents[0], repeated), step.operands[0].dims())};
}

Tensors batch_expand(Step& step) {
    const Tensor& x = step.operands[0];
    const Dims aligned =
        joined(head(x.dims(), 1), with_added_axes(tail(x.dims(), 1), step.types[0].shape));
    return step.batched(step.primitive, {step.call.reshape(x, aligned)});
}

// A pad is read in place and an update is not, so only a slice with gaps uses an update.
Tensors slice_vjp(Step& step, const Tensors& cotangents) {
    const Call& call = step.call;
    const Tensor& source = step.operands[0];
    const graph::Slice& region = step.as<graph::Slice>();
    Tensor spread = cotangents[0];
    Dims starts = region.starts;
    for (int axis = 0; axis < source.ndim(); ++axis) {
        if (region.steps[axis] == 1 || known_equal(spread.dim(axis), 1)) continue;
        if (region.steps[axis] != -1)
            return {call.add(graph::UpdateSlice{region},
                             Tensors{call.constant_like(0, source), cotangents[0]},
                             {type_of(source)})};
        spread = flip(spread, axis);
        starts[axis] -= spread.dim(axis) - 1;
    }
    return {among_zeros(call, spread, starts, source.dims())};
}

Tensors batch_slice(Step& step) {
    return step.batched(with_batch_axis(step.as<graph::Slice>()), step.operands);
}

// Puts the elements where the layout has them, among zeros. Nothing if its axes interleave, as
// those of windows that overlap do.
std::optional<Tensor> laid_out(const Call& call, const Tensor& values, const graph::Layout& layout,
                               const Dim& size) {
    std::vector<int> order(layout.shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(),
                             [&](int axis) { return example_of(layout.strides[axis]); });
    Tensor blocks = permute_dims(values, order);
    Dim length = 1;
    std::ranges::reverse(order);
    for (const int axis : order) {
        const Dim& extent = values.dim(axis);
        const Dim& stride = layout.strides[axis];
        if (known_equal(extent, 1)) continue;
        if (!known_at_most(1, extent) || !known_at_most(length, stride)) return std::nullopt;
        const Tensor spaced = pad(reshape(blocks, {-1, length}), {{}, {0, stride - length}});
        length += (extent - 1) * stride;
        blocks = narrow(reshape(spaced, {-1, extent * stride}), 1, 0, length);
    }
    return pad(call.reshape(blocks, {length}), {{layout.offset, size - layout.offset - length}});
}

Tensors as_strided_vjp(Step& step, const Tensors& cotangents) {
    const Call& call = step.call;
    const Tensor& source = step.operands[0];
    graph::Layout layout = view_layout(step.primitive, source.dims(), step.types[0].shape);
    std::vector<int> repeated;
    for (int axis = 0; axis < std::ssize(layout.shape); ++axis) {
        if (known_equal(layout.strides[axis], 0)) repeated.push_back(axis);
    }
    const Tensor values = sum(cotangents[0], repeated, keepdims);
    layout.shape = values.dims();
    if (const auto placed = laid_out(call, values, layout, source.count()))
        return {call.reshape(*placed, source.dims())};

    const Tensor places = call.as_strided(
        call.iota(position_dtype(source.count()), source.dims(), step.device), layout);
    const Tensor sums =
        scatter_values(call, {0, graph::Merge::add, graph::BadIndex::ignored},
                       call.constant({source.dtype(), 0}, {source.count()}, step.device),
                       reshape(places, {-1}), reshape(values, {-1}));
    return {call.reshape(sums, source.dims())};
}

Tensors batch_as_strided(Step& step) {
    graph::AsStrided view = step.as<graph::AsStrided>();
    view.strides.insert(view.strides.begin(), element_count(tail(step.operands[0].dims(), 1)));
    return step.batched(view, step.operands);
}

}  // namespace

graph::Slice with_batch_axis(const graph::Slice& region) {
    return {joined(Dims{0}, region.starts), joined(Shape{1}, region.steps)};
}

const Rules reshape_rules{jvp_of_linear, reshape_vjp, batch_alike};
const Rules permute_rules{jvp_of_linear, permute_vjp, batch_permute};
const Rules expand_rules{jvp_of_linear, expand_vjp, batch_expand};
const Rules slice_rules{jvp_of_linear, slice_vjp, batch_slice};
const Rules as_strided_rules{jvp_of_linear, as_strided_vjp, batch_as_strided};

}  // namespace fusile::transforms
