#include "loops/stencil/tile_memory.hpp"

#include <algorithm>

#include "kernel/dsl/control.hpp"

namespace fusile::stencil {
namespace {

using lang::Expr;

// More pixels than any halo has, so that a division sees no negative coordinate.
constexpr int pixel_bias = 1 << 24;

Expr as_unsigned(Expr x) { return bitcast(x, unsigned_like(x.dtype())); }

}  // namespace

Coordinates shifted(Coordinates point, const Offset& offset) {
    for (std::size_t axis = 0; axis < point.size(); ++axis) {
        if (offset[axis] != 0) point[axis] = point[axis] + offset[axis];
    }
    return point;
}

TileMemory::TileMemory(const Pipeline& pipeline, const Schedule& schedule, const Stages& stages,
                       const Window& window, const Target& target, loops::Arguments& arguments)
    : pipeline_(pipeline),
      stages_(stages),
      window_(window),
      target_(target),
      arguments_(arguments),
      state_copy_(arguments.literal(1)) {
    for (const NestBuffer& buffer : pipeline.buffers) {
        buffers_.emplace_back(
            ir::Array{buffer.dtype, buffer.is_written ? ir::Space::output : ir::Space::input});
    }
    for (const StageBuffer& buffer : stages.buffers)
        shared_.push_back(lang::shared_array(buffer.dtype, window.length << int{buffer.is_state}));
    if (target.features.finds_faults) poison_shared_memory(schedule);
    find_tile(schedule);
}

void TileMemory::find_tile(const Schedule& schedule) {
    origin_ = extent_ = to_next_tile_ = Coordinates(pipeline_.rank(), 0);
    Expr own = lang::group_id(arguments_.index_dtype());
    Expr next = own + 1;
    for (int axis = pipeline_.last_axis(); axis >= 0; --axis) {
        const AxisSchedule& along = schedule.axes[axis];
        std::optional<loops::Divisor> tiles;
        if (axis > 0) tiles = arguments_.divisor(ceil_div(pipeline_.extents[axis], along.tile));
        const Expr tile = along.tile > along.block()
                              ? arguments_.size(schedule.tile_extent(pipeline_, axis))
                              : arguments_.literal(along.tile);
        const auto take_origin = [&](Expr& group) {
            if (!tiles) return group * tile;
            return tiles->remainder(std::exchange(group, tiles->quotient(group))) * tile;
        };
        origin_[axis] = take_origin(own);
        to_next_tile_[axis] = take_origin(next) - origin_[axis];
        extent_[axis] = minimum(tile, size(axis, pipeline_.extents[axis]) - origin_[axis]);
    }
}

// Spare points read cells that nothing has written, which a checking device would report. There
// they hold a value that spoils any result that depends on them.
void TileMemory::poison_shared_memory(const Schedule& schedule) const {
    for (std::size_t id = 0; id < shared_.size(); ++id) {
        const DType dtype = shared_[id].dtype();
        const Expr poison = is_integer(dtype)
                                ? lang::constant(Number::highest(dtype))
                                : lang::constant(std::numeric_limits<double>::quiet_NaN(), dtype);
        lang::loop(lang::local_id(int32), window_.length << int{stages_.buffers[id].is_state},
                   schedule.group_size(), [&](Expr cell) { shared_[id].store(cell, poison); });
    }
    lang::barrier();
}

Expr TileMemory::size(int axis, const Dim& value) {
    for (const Size& known : sizes_) {
        if (known.axis == axis && known_equal(known.value, value)) return known.argument;
    }
    return sizes_.emplace_back(Size{axis, value, arguments_.size(value)}).argument;
}

Expr TileMemory::is_inside(const Range& range, const Coordinates& point) {
    const int axis = range.axis;
    return as_unsigned(origin_[axis] - size(axis, range.begin) + point[axis]) <
           as_unsigned(size(axis, range.end - range.begin));
}

Expr TileMemory::is_stored(const Store& store, const Coordinates& point) {
    Expr is_within = true;
    for (int axis = 0; axis < pipeline_.rank(); ++axis)
        is_within = is_within && origin_[axis] + point[axis] < size(axis, store.extents[axis]);
    return is_within;
}

Expr TileMemory::index_of(const Placement& place, const Coordinates& point) {
    // Strides and offsets are kept apart from the coordinates, which they may equal by chance.
    Expr index = known_equal(place.offset, 0) ? arguments_.literal(0) : size(none, place.offset);
    for (int axis = 0; axis < pipeline_.rank(); ++axis) {
        const Dim& stride = place.strides[axis];
        Expr at = origin_[axis] + point[axis];
        if (axis == pipeline_.last_axis() && place.channel_stride) {
            const Expr biased = cast(at + pixel_bias * pipeline_.channels, uint32);
            if (!known_equal(*place.channel_stride, 0)) {
                index = index + cast(biased % pipeline_.channels, at.dtype()) *
                                    size(max_axes + axis, *place.channel_stride);
            }
            at = cast(biased / pipeline_.channels, at.dtype()) - pixel_bias;
        }
        if (known_equal(stride, 0)) continue;
        // A CPU picks its instructions by the distance between its lanes.
        const bool is_literal =
            axis == pipeline_.last_axis() && known_at_most(magnitude(stride), 4);
        index = index + at * (is_literal ? Expr(stride.value()) : size(max_axes + axis, stride));
    }
    return index;
}

Expr TileMemory::index_of(const Func& func, Coordinates point, bool guarded) {
    for (const Range& range : func.box) {
        const int axis = range.axis;
        if (!guarded || !pipeline_.is_periodic[axis]) continue;
        const Expr period = size(axis, pipeline_.extents[axis]);
        const Expr at = origin_[axis] + point[axis];
        point[axis] = point[axis] + select(at < 0, period, select(at < period, 0, -period));
    }
    return index_of(func.place, point);
}

// Any value will do outside the array. A GPU's thread reads the last pack instead, but a CPU's
// lanes have to stay next to each other.
std::vector<Expr> TileMemory::load_within(const lang::Array& array, Expr first, Expr index,
                                          Expr length, int width) const {
    if (target_.processor == Processor::cpu)
        return {array.load(first + index, as_unsigned(index) < as_unsigned(length))};
    const Expr clamped = minimum(as_unsigned(index), as_unsigned(length - width));
    return array.load_vector(first + bitcast(clamped, index.dtype()), width);
}

std::vector<Expr> TileMemory::load(const Func& func, const Coordinates& point, int width,
                                   bool guarded) {
    const int buffer = func.place.buffer;
    const Expr index = index_of(func, point, guarded);
    if (!guarded) return buffers_[buffer].load_vector(index, width);
    return load_within(buffers_[buffer], 0, index,
                       size(2 * max_axes + buffer, pipeline_.buffers[buffer].size), width);
}

void TileMemory::store(const Store& store, Coordinates point, std::span<const Expr> values,
                       bool guarded) {
    const int width = static_cast<int>(values.size());
    const bool is_whole = width == 1 || (pipeline_.is_aligned(store.place, width) &&
                                         known_multiple(store.extents.back(), width));
    for (int first = 0; first < width; first += is_whole ? width : 1) {
        const Expr enabled = guarded ? is_stored(store, point) : Expr(true);
        buffers_[store.place.buffer].store_vector(
            index_of(store.place, point), is_whole ? values : values.subspan(first, 1), enabled);
        point.back() = point.back() + 1;
    }
}

void TileMemory::prefetch(const Placement& place, Coordinates point, bool of_next_tile) {
    if (place.channel_stride || !known_equal(place.strides.back(), 1) ||
        is_complex(buffers_[place.buffer].dtype()))
        return;
    for (int axis = 0; of_next_tile && axis < pipeline_.rank(); ++axis)
        point[axis] = point[axis] + to_next_tile_[axis];
    buffers_[place.buffer].prefetch(index_of(place, point));
}

Expr TileMemory::cell_of(const Coordinates& point) const {
    Expr cell = arguments_.literal(window_.margin);
    for (int axis = 0; axis < pipeline_.rank(); ++axis)
        cell = cell + (point[axis] + -window_.start[axis]) * window_.pitch[axis];
    return cell;
}

std::vector<Expr> TileMemory::load_stage(int buffer, const Coordinates& point, int width,
                                         bool guarded) const {
    const Expr first = stages_.buffers[buffer].is_state ? state_copy_ * window_.length : Expr(0);
    if (!guarded) return shared_[buffer].load_vector(first + cell_of(point), width);
    return load_within(shared_[buffer], first, cell_of(point), arguments_.literal(window_.length),
                       width);
}

void TileMemory::store_stage(int buffer, const Coordinates& point,
                             std::span<const Expr> values) const {
    const Expr first =
        stages_.buffers[buffer].is_state ? (1 - state_copy_) * window_.length : Expr(0);
    shared_[buffer].store_vector(first + cell_of(point), values);
}

}  // namespace fusile::stencil
