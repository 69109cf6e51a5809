#include "graph/passes/channels_last.hpp"

#include <numeric>

#include "base/types/overloaded.hpp"

namespace fusile::graph {
namespace {

constexpr int channel_axis = 1;

template <class List>
List with_channels_last(List list) {
    std::rotate(list.begin() + channel_axis, list.begin() + channel_axis + 1, list.end());
    return list;
}

std::vector<int> axes_in_order(std::size_t count) {
    std::vector<int> axes(count);
    std::iota(axes.begin(), axes.end(), 0);
    return axes;
}

// The same op for operands and a result that have their channels last, if there is one.
std::optional<Primitive> for_channels_last(const Primitive& primitive, const Dims& operand,
                                           const Dims& result) {
    using Changed = std::optional<Primitive>;
    if (result.size() <= channel_axis) return std::nullopt;
    const bool keeps_planes =
        always_equal(operand[0], result[0]) && always_equal(operand[1], result[1]);
    const auto moved = [&](int axis) {
        return axis == channel_axis ? static_cast<int>(operand.size()) - 1 : std::max(axis - 1, 0);
    };
    return std::visit(
        Overloaded{[](const Elementwise& x) -> Changed { return x; },
                   [](const Composite& x) {
                       return x.op->name == std::string_view("nn.gelu") ? x : Changed();
                   },
                   [](const Pad& x) -> Changed {
                       return Pad{with_channels_last(x.before), x.border};
                   },
                   [](const Slice& x) -> Changed {
                       return Slice{with_channels_last(x.starts), with_channels_last(x.steps)};
                   },
                   [&](Permute x) -> Changed {
                       if (x.axes[channel_axis] != channel_axis) return {};
                       std::ranges::transform(x.axes, x.axes.begin(), moved);
                       return Permute{with_channels_last(x.axes)};
                   },
                   [&](const Concat& x) -> Changed { return Concat{moved(x.axis)}; },
                   [&](const Reshape& x) { return keeps_planes ? x : Changed(); },
                   [&](Reduce x) -> Changed {
                       if (x.axes.empty() || std::ranges::min(x.axes) <= channel_axis) return {};
                       std::ranges::transform(x.axes, x.axes.begin(), moved);
                       return x;
                   },
                   // The windows of a pooling. The last plane's stay within the tensor, so all stay
                   // within their planes.
                   [&](AsStrided x) -> Changed {
                       const Dims strides = contiguous_strides(operand);
                       if (!keeps_planes || !always_equal(x.offset, 0) ||
                           !always_equal(x.strides[0], strides[0]) ||
                           !always_equal(x.strides[1], strides[1]))
                           return {};
                       for (Dim& stride : std::span(x.strides).subspan(2)) stride *= operand[1];
                       x.strides[1] = 1;
                       return AsStrided{with_channels_last(x.strides)};
                   },
                   [](const auto&) { return Changed(); }},
        primitive);
}

}  // namespace

ValueId ChannelsLast::twin_of(Builder& out, ValueId value) const {
    if (has_twin(value)) return *twins_[value];
    return out.permute(out[value],
                       with_channels_last(axes_in_order(program_.type(value).shape.size())));
}

void ChannelsLast::define(Builder& out, ValueId value, ValueId twin) {
    std::vector<int> axes = axes_in_order(program_.type(value).shape.size());
    std::rotate(axes.begin() + channel_axis, axes.end() - 1, axes.end());
    rewriter_.replace(value, out.permute(twin, axes));
    if (axes.size() > 2) twins_[value] = twin;
}

bool ChannelsLast::try_to_follow(Builder& out, const Operation& operation) {
    if (operation.result_count != 1 || watches_loops(operation.primitive) ||
        std::ranges::none_of(operation.operands, [&](ValueId x) { return has_twin(x); }))
        return false;
    const TensorType& result = program_.type(operation.first_result);
    const std::optional<Primitive> primitive = for_channels_last(
        operation.primitive, program_.type(operation.operands[0]).shape, result.shape);
    if (!primitive) return false;
    std::vector<ValueId> operands;
    for (const ValueId x : operation.operands) operands.push_back(twin_of(out, x));
    define(out, operation.first_result,
           out.add(*primitive, operands, {result.dtype, with_channels_last(result.shape)}));
    return true;
}

}  // namespace fusile::graph
