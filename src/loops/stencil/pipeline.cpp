#include "loops/stencil/pipeline.hpp"

#include <algorithm>
#include <optional>

namespace fusile::stencil {
namespace {

// A longer axis fills vectors by itself, and merging it would only widen the halo.
constexpr std::int64_t max_channels = 16;
// A point is split into its pixel and its channel in 32 bits.
constexpr std::int64_t max_pixels = 1 << 26;

template <class Visit>
void for_each_read(Pipeline& pipeline, const Visit& visit) {
    for (Func& func : pipeline.funcs) std::ranges::for_each(func.reads, visit);
    for (Store& store : pipeline.stores) visit(store.value);
}

bool has_border_on(const Func& func, int axis) {
    return (func.kind == Func::Kind::choose || func.kind == Func::Kind::fold) &&
           std::ranges::count(func.box, axis, &Range::axis) != 0;
}

// Whether points are independent of their neighbours along the axis.
bool is_pointwise(Pipeline& pipeline, int axis) {
    bool is_shifted = pipeline.is_periodic[axis];
    for_each_read(pipeline, [&](const Read& read) { is_shifted |= read.shift[axis] != 0; });
    return !is_shifted && std::ranges::none_of(pipeline.funcs, [&](const Func& func) {
        return has_border_on(func, axis);
    });
}

// Whether the inner axis follows on from the one before it in memory.
bool is_contiguous(const Pipeline& pipeline, const Placement& place, int inner) {
    return place.strides.empty() ||
           known_equal(place.strides[inner - 1], place.strides[inner] * pipeline.extents[inner]);
}

bool stores_whole_axis(const Pipeline& pipeline, int inner) {
    return std::ranges::all_of(pipeline.stores, [&](const Store& store) {
        return is_contiguous(pipeline, store.place, inner) &&
               known_equal(store.extents[inner], pipeline.extents[inner]);
    });
}

// Whether it repeats across the channels or across the pixels.
bool is_broadcast(const Placement& place, int inner) {
    return known_equal(place.strides[inner], 0) || known_equal(place.strides[inner - 1], 0);
}

template <class T>
void drop_axis(std::array<T, max_axes>& values, int axis) {
    std::shift_left(values.begin() + axis, values.end(), 1);
    values.back() = {};
}

// Offsets along the outer axis are multiplied by `scale`.
void merge_into_outer(Pipeline& pipeline, int inner, int scale) {
    const int outer = inner - 1;
    const Dim extent = pipeline.extents[inner];
    const auto merge_offset = [&](Offset& offset, int extra) {
        offset[outer] = offset[outer] * scale + extra;
        drop_axis(offset, inner);
    };
    const auto merge_extents = [&](Dims& extents) {
        extents[outer] *= extent;
        extents.erase(extents.begin() + inner);
    };
    const auto merge_strides = [&](Dims& strides) {
        if (!strides.empty()) strides.erase(strides.begin() + outer);
    };
    for_each_read(pipeline, [&](Read& read) { merge_offset(read.shift, 0); });
    for (Func& func : pipeline.funcs) {
        Placement& place = func.place;
        if (!is_contiguous(pipeline, place, inner)) {
            std::swap(place.strides[outer], place.strides[inner]);
            place.channel_stride = place.strides[outer];
            if (known_equal(place.strides[inner], 0))
                func.box.push_back({outer, 0, pipeline.extents[outer]});
        }
        merge_strides(place.strides);
        merge_offset(func.folded.least, 1 - scale);
        merge_offset(func.folded.most, scale - 1);
        std::erase_if(func.box, [&](const Range& range) { return range.axis == inner; });
        for (Range& range : func.box) {
            if (range.axis == outer) range = {outer, range.begin * extent, range.end * extent};
            if (range.axis > inner) --range.axis;
        }
    }
    for (Store& store : pipeline.stores) {
        merge_strides(store.place.strides);
        merge_extents(store.extents);
    }
    merge_extents(pipeline.extents);
    drop_axis(pipeline.is_periodic, inner);
}

}  // namespace

Offset operator+(Offset a, const Offset& b) {
    for (int axis = 0; axis < max_axes; ++axis) a[axis] += b[axis];
    return a;
}

void Reach::include(const Reach& other) {
    for (int axis = 0; axis < max_axes; ++axis) {
        least[axis] = std::min(least[axis], other.least[axis]);
        most[axis] = std::max(most[axis], other.most[axis]);
    }
}

Offset Func::projected(Offset offset) const {
    for (int axis = 0; axis < max_axes; ++axis) {
        if ((axes >> axis & 1) == 0) offset[axis] = 0;
    }
    return offset;
}

bool Pipeline::has_complex_numbers() const {
    return std::ranges::any_of(funcs, [](const Func& func) { return is_complex(func.term.dtype); });
}

void Pipeline::merge_axes() {
    for (int inner = last_axis(); inner > 0; --inner) {
        if (!is_pointwise(*this, inner) || !stores_whole_axis(*this, inner)) continue;
        const auto is_whole = [&](const Func& func) {
            return !func.place.channel_stride && is_contiguous(*this, func.place, inner);
        };
        const auto finds_channels = [&](const Func& func) {
            return is_whole(func) || is_broadcast(func.place, inner);
        };
        if (is_pointwise(*this, inner - 1) && std::ranges::all_of(funcs, is_whole)) {
            merge_into_outer(*this, inner, 1);
        } else if (inner == last_axis() && channels == 1 &&
                   std::ranges::all_of(funcs, finds_channels) &&
                   assume_at_most(extents[inner - 1], max_pixels)) {
            if (const auto count = small_value(extents[inner], max_channels)) {
                channels = static_cast<int>(*count);
                merge_into_outer(*this, inner, channels);
            }
        }
    }
    for (Func& func : funcs) {
        for (const Read& read : func.reads) func.axes |= funcs[read.func].axes;
        for (const Range& range : func.box) func.axes |= 1U << range.axis;
    }
}

std::vector<Reach> Pipeline::infer_bounds() const {
    std::vector<std::optional<Reach>> needed(funcs.size());
    const auto need = [&](const Read& read, const Reach& reach) {
        const Reach shifted = reach + read.shift;
        if (!needed[read.func]) needed[read.func] = shifted;
        needed[read.func]->include(shifted);
    };
    for (const Store& store : stores) need(store.value, {});
    std::vector<Reach> bounds(funcs.size());
    for (std::size_t id = funcs.size(); id-- > 0;) {
        if (!needed[id]) continue;
        Reach reach = bounds[id] = *needed[id];
        for (const Range& range : funcs[id].box) {
            if (funcs[id].kind != Func::Kind::fold) break;
            const int axis = range.axis;
            reach.least[axis] = std::min(reach.least[axis], funcs[id].folded.least[axis]);
            reach.most[axis] = std::max(reach.most[axis], funcs[id].folded.most[axis]);
        }
        for (const Read& read : funcs[id].reads) need(read, reach);
    }
    return bounds;
}

bool Pipeline::is_aligned(const Placement& place, int width) const {
    const auto is_whole = [&](const Dim& size) { return known_multiple(size, width); };
    return !place.channel_stride && known_equal(place.strides.back(), 1) &&
           is_whole(place.offset) && is_whole(buffers[place.buffer].size) &&
           std::all_of(place.strides.begin(), place.strides.end() - 1, is_whole) &&
           (!is_periodic[last_axis()] || is_whole(extents.back()));
}

Estimate Pipeline::bytes_moved(bool written) const {
    std::vector<Estimate> accessed(buffers.size());
    for (const Func& func : funcs) {
        if (func.kind == Func::Kind::load) accessed[func.place.buffer] += element_count(extents);
    }
    Estimate bytes = 0;
    for (std::size_t id = 0; id < buffers.size(); ++id) {
        const NestBuffer& buffer = buffers[id];
        if (buffer.is_written != written) continue;
        bytes += (written ? buffer.size : Estimate::min(buffer.size, accessed[id])) *
                 Dim(bytes_of(buffer.dtype));
    }
    return bytes;
}

}  // namespace fusile::stencil
