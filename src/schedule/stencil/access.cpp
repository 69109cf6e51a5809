#include "schedule/stencil/access.hpp"

#include <algorithm>

#include "base/types/shape.hpp"

namespace fusile::stencil {
namespace {

// A larger offset stays an argument of the kernel, so that a crop at a new place needs no compile.
constexpr int max_literal_offset = 16;

}  // namespace

std::optional<int> small_offset(const Dim& x, int limit) {
    if (!known_at_most(-limit, x) || !small_value(x, limit)) return std::nullopt;
    return static_cast<int>(x.value());
}

Range Coordinate::within(const Dim& begin, const Dim& end) const {
    if (step < 0)
        return {axis, floor_div(offset - end, -step) + 1, floor_div(offset - begin, -step) + 1};
    return {axis, floor_div(begin - offset - 1, step) + 1, floor_div(end - offset - 1, step) + 1};
}

bool Access::view_as(const Dims& other) {
    std::vector<Coordinate> moved;
    std::size_t own = 0;
    const auto is_unit = [&] { return own < shape.size() && known_equal(shape[own], 1); };
    for (const Dim& extent : other) {
        if (known_equal(extent, 1)) {
            moved.push_back(is_unit() ? at[own++] : Coordinate());
            continue;
        }
        while (is_unit()) ++own;
        if (own == shape.size() || !known_equal(shape[own], extent)) return false;
        moved.push_back(at[own++]);
    }
    *this = {other, std::move(moved)};
    return true;
}

bool Access::moves_along_unit_axis() const {
    for (std::size_t i = 0; i < at.size(); ++i) {
        if (at[i].axis != none && known_equal(shape[i], 1)) return true;
    }
    return false;
}

bool Access::pass_through(const graph::Primitive& view, const Dims& source) {
    std::vector<Coordinate> moved(source.size());
    for (std::size_t axis = 0; axis < source.size(); ++axis) {
        if (const auto* slice = std::get_if<graph::Slice>(&view)) {
            const std::int64_t step = slice->steps[axis];
            moved[axis] = {at[axis].axis, at[axis].axis == none ? 1 : at[axis].step * step,
                           at[axis].offset * step + slice->starts[axis]};
        } else if (const auto* permute = std::get_if<graph::Permute>(&view)) {
            moved[permute->axes[axis]] = at[axis];
        } else if (!graph::is<graph::Expand>(view)) {
            return false;
        } else if (const std::size_t own = at.size() - source.size() + axis;
                   known_equal(source[axis], shape[own]) || source[axis] != 1) {
            moved[axis] = at[own];
        }
    }
    *this = {source, std::move(moved)};
    return true;
}

Access Access::of_part(const Dims& starts, const Dims& part) const {
    Access inner{part, at};
    for (std::size_t axis = 0; axis < at.size(); ++axis) inner.at[axis].offset -= starts[axis];
    return inner;
}

std::optional<Offset> Access::shift_from(const Access& base) const {
    if (!known_equal(shape, base.shape)) return std::nullopt;
    Offset shift = {};
    for (std::size_t i = 0; i < at.size(); ++i) {
        if (at[i].axis != base.at[i].axis || at[i].step != base.at[i].step) return std::nullopt;
        const auto distance =
            small_offset(at[i].offset - base.at[i].offset, at[i].axis == none ? 0 : max_shift);
        if (!distance || *distance % at[i].step != 0) return std::nullopt;
        if (at[i].axis != none) shift[at[i].axis] = static_cast<int>(*distance / at[i].step);
    }
    return shift;
}

Access Access::without_shift() const {
    Access base = *this;
    for (auto& [axis, step, offset] : base.at) {
        if (axis == none || step < 0 || step > max_literal_offset) continue;
        if (const auto small = small_offset(offset, max_literal_offset))
            offset = (*small % step + step) % step;
    }
    return base;
}

Placement Access::placement(int rank, int buffer) const {
    Placement place{buffer, Dims(rank)};
    const Dims strides = contiguous_strides(shape);
    for (std::size_t i = 0; i < at.size(); ++i) {
        if (at[i].axis != none) place.strides[at[i].axis] = strides[i] * at[i].step;
        place.offset += strides[i] * at[i].offset;
    }
    return place;
}

std::vector<Range> Access::box() const {
    std::vector<Range> ranges;
    for (std::size_t i = 0; i < at.size(); ++i) {
        if (at[i].axis != none) ranges.push_back(at[i].within(0, shape[i]));
    }
    return ranges;
}

}  // namespace fusile::stencil
