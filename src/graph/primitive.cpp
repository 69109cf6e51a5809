#include "graph/primitive.hpp"

#include <algorithm>

#include "core/overloaded.hpp"

namespace fusile::graph {

Layout view_layout(const Primitive& view, const Shape& source, const Shape& result) {
    const std::vector<std::int64_t> strides = contiguous_strides(source);
    Layout layout{result, contiguous_strides(result)};
    for (std::size_t axis = 0; axis < result.size(); ++axis) {
        std::int64_t& stride = layout.strides[axis];
        if (const auto* permute = std::get_if<Permute>(&view)) {
            stride = strides[permute->axes[axis]];
        } else if (const auto* slice = std::get_if<Stride>(&view)) {
            stride = strides[axis] * slice->steps[axis];
            layout.offset += strides[axis] * slice->starts[axis];
        } else if (is<Expand>(view)) {
            const std::size_t added = result.size() - source.size();
            stride = axis < added || source[axis - added] == 1 ? 0 : strides[axis - added];
        }
    }
    return layout;
}

std::pair<Layout, Layout> separate_axes(const Shape& shape, const std::vector<int>& axes) {
    const std::vector<std::int64_t> strides = contiguous_strides(shape);
    std::pair<Layout, Layout> layouts;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
        Layout& layout = std::ranges::count(axes, axis) != 0 ? layouts.first : layouts.second;
        layout.shape.push_back(shape[axis]);
        layout.strides.push_back(strides[axis]);
    }
    return layouts;
}

void write_signature(ByteWriter& out, const Primitive& primitive) {
    out.write(static_cast<std::uint8_t>(primitive.index()));
    std::visit(Overloaded{[&](const Elementwise& x) { out.write(x.op); },
                          [&](const Permute& x) { out.write(x.axes); },
                          [&](const Stride& x) { out.write(x.starts, x.steps); },
                          [&](const Reduce& x) { out.write(x.axes, x.combiner->digest); },
                          [&](const Gather& x) { out.write(x.axis); },
                          [&](const ScatterAdd& x) { out.write(x.axis); }, [](const Constant&) {},
                          []<class Empty>(const Empty&) { static_assert(std::is_empty_v<Empty>); }},
               primitive);
}

}  // namespace fusile::graph
