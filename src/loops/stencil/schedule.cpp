#include "loops/stencil/schedule.hpp"

#include <algorithm>
#include <bit>

#include "base/types/shape.hpp"
#include "kernel/ir/kernel.hpp"
#include "loops/shared_bytes.hpp"

namespace fusile::stencil {
namespace {

// Buffers and their margins are multiples of the widest vector of any device.
constexpr std::int64_t buffer_grain = 16;
// No device has room for this many, so a window need not be measured further.
constexpr std::int64_t max_cells = 1 << 30;

int round_down(int x, int multiple) { return x - (x % multiple + multiple) % multiple; }

Reach halo_of(const Sweep& sweep, const Reach& growth, int later) {
    Reach halo = sweep.reach;
    for (int axis = 0; axis < max_axes; ++axis) {
        halo.least[axis] += later * growth.least[axis];
        halo.most[axis] += later * growth.most[axis];
    }
    return halo;
}

// Each of `offsets` becomes `count` offsets, `spacing` apart along the axis.
std::vector<Offset> repeated(const std::vector<Offset>& offsets, int axis, int count, int spacing) {
    std::vector<Offset> all;
    for (Offset offset : offsets) {
        for (int copy = 0; copy < count; ++copy, offset[axis] += spacing) all.push_back(offset);
    }
    return all;
}

bool fits_threads(const Pipeline& pipeline, const Schedule& schedule, const Target& target) {
    const AxisSchedule& last = schedule.axes.back();
    if (!std::has_single_bit<unsigned>(last.block())) return false;
    if (last.vector > 1 && (target.access_bytes == 0 || pipeline.has_complex_numbers()))
        return false;
    if (target.processor == Processor::cpu)
        return last.threads == target.subgroup_size && schedule.group_size() == last.threads;
    return schedule.group_size() <= target.max_group_size;
}

// A load wraps around once at most.
bool fits_periods(const Pipeline& pipeline, std::span<const Reach> bounds, const Reach& growth,
                  int steps) {
    Reach all;
    for (const Reach& reach : bounds) all.include(reach);
    all = halo_of({{}, all}, growth, steps - 1);
    for (int axis = 0; axis < pipeline.rank(); ++axis) {
        if (pipeline.is_periodic[axis] &&
            pipeline.extents[axis] < std::max(-all.least[axis], all.most[axis]))
            return false;
    }
    return true;
}

// An upper bound on one thread's loop iterations.
std::int64_t most_iterations(const Stages& stages, const Schedule& schedule, const Window& window) {
    std::int64_t points = 1;
    for (int axis = 0; const AxisSchedule& along : schedule.axes)
        points *= ceil_div(std::max(window.extent[axis++], along.tile), along.threads) + 1;
    return 2 * points * std::ssize(stages.sweeps) * schedule.steps;
}

}  // namespace

int Schedule::group_size() const {
    int size = 1;
    for (const AxisSchedule& axis : axes) size *= axis.threads;
    return size;
}

int Schedule::thread_spacing(int axis) const {
    return axis + 1 == std::ssize(axes) ? axes[axis].vector : axes[axis].unroll;
}

std::vector<Offset> Schedule::packs() const {
    std::vector<Offset> offsets = {{}};
    for (int axis = 0; axis < std::ssize(axes); ++axis) {
        const AxisSchedule& along = axes[axis];
        offsets = repeated(offsets, axis, along.unroll,
                           axis + 1 == std::ssize(axes) ? along.threads * along.vector : 1);
    }
    return offsets;
}

std::vector<Offset> Schedule::points() const {
    return repeated(packs(), static_cast<int>(axes.size()) - 1, axes.back().vector, 1);
}

Dim Schedule::tile_extent(const Pipeline& pipeline, int axis) const {
    const AxisSchedule& along = axes[axis];
    if (along.tile == along.block() || along.tile % along.block() != 0) return along.tile;
    const Dim& extent = pipeline.extents[axis];
    return round_up(ceil_div(extent, ceil_div(extent, along.tile)), along.block());
}

Dim Schedule::groups(const Pipeline& pipeline) const {
    Dim count = 1;
    for (int axis = 0; axis < pipeline.rank(); ++axis)
        count *= ceil_div(pipeline.extents[axis], axes[axis].tile);
    return count;
}

SizedText Schedule::text() const {
    SizedText text;
    for (int axis = 0; const AxisSchedule& along : axes) {
        text += {"axis {}: tile({})", {axis++, along.tile}};
        if (along.threads > 1) text += {" bind({} threads)", {along.threads}};
        if (along.unroll > 1) text += {" unroll({})", {along.unroll}};
        if (along.vector > 1) text += {" vectorise({})", {along.vector}};
        text += {"; "};
    }
    text += {"compute_at({} stage{s})", {stages.size()}};
    if (steps > 1) text += {"; tile_time({} steps)", {steps}};
    if (partition != Partition::never) text += {"; partition"};
    if (prefetches) text += {"; prefetch"};
    return text;
}

int steps_after(const Stages& stages, const Schedule& schedule, int sweep) {
    if (stages.buffers.empty() || !stages.buffers.front().is_state) return 0;
    return sweep == 0 ? schedule.steps : sweep == stages.last_sweep() ? 0 : schedule.steps - 1;
}

Window::Window(const Stages& stages, const Schedule& schedule, const Target& target) {
    if (stages.buffers.empty()) return;
    Reach halo = halo_of(stages.sweeps[0], stages.growth, steps_after(stages, schedule, 0));
    for (int sweep = 1; sweep < stages.last_sweep(); ++sweep) {
        halo.include(
            halo_of(stages.sweeps[sweep], stages.growth, steps_after(stages, schedule, sweep)));
    }
    const int last = static_cast<int>(schedule.axes.size()) - 1;
    std::int64_t cells = 1;
    for (int axis = last; axis >= 0; --axis) {
        const AxisSchedule& along = schedule.axes[axis];
        // Rows start at a whole vector, which on a CPU is a whole group.
        const int grain = target.processor == Processor::cpu ? along.threads : along.vector;
        start[axis] = round_down(halo.least[axis], grain);
        extent[axis] = -round_down(start[axis] - along.tile - halo.most[axis], along.block());
        spare[axis] = start[axis] + extent[axis] - along.tile - halo.most[axis];
        pitch[axis] = static_cast<int>(cells);
        cells = std::min(cells * extent[axis], max_cells);
    }

    std::int64_t end = cells;
    for (int number = 1; number <= stages.last_sweep(); ++number) {
        const Sweep& sweep = stages.sweeps[number];
        const Reach run =
            covered(sweep, schedule, stages.growth, steps_after(stages, schedule, number));
        std::int64_t first_read = 0;
        std::int64_t last_read = 0;
        for (int axis = 0; axis <= last; ++axis) {
            const std::int64_t stride = pitch[axis];
            first_read += (run.least[axis] + sweep.spread.least[axis] - start[axis]) * stride;
            last_read += (run.most[axis] + sweep.spread.most[axis] - start[axis]) * stride;
        }
        margin = std::max(margin, -first_read);
        end = std::max(end, last_read + 1);
    }
    margin = ceil_div(margin, buffer_grain) * buffer_grain;
    length = margin + ceil_div(end, buffer_grain) * buffer_grain;
    for (const StageBuffer& buffer : stages.buffers) {
        const std::int64_t elements = buffer.is_state ? 2 * length : length;
        shared_bytes +=
            round_up(elements * loops::bytes_in_shared(buffer.dtype, target), shared_alignment);
    }
}

Reach Window::covered(const Sweep& sweep, const Schedule& schedule, const Reach& growth,
                      int later) const {
    Reach run = halo_of(sweep, growth, later);
    for (int axis = 0; axis < std::ssize(schedule.axes); ++axis) {
        const AxisSchedule& along = schedule.axes[axis];
        run.most[axis] += along.tile - 1;
        if (!sweep.fills_buffers()) continue;
        run.least[axis] = start[axis] + round_down(run.least[axis] - start[axis], along.block());
        run.most[axis] = start[axis] + round_down(run.most[axis] - start[axis], along.block()) +
                         along.block() - 1;
    }
    return run;
}

bool is_legal(const Pipeline& pipeline, const Schedule& schedule, const Target& target) {
    for (int axis = 0; axis < pipeline.rank(); ++axis) {
        // No thread's points may straddle two tiles.
        const AxisSchedule& along = schedule.axes[axis];
        const bool is_last = axis == pipeline.last_axis();
        const int grain = is_last && along.unroll > 1 ? along.block() : along.unroll * along.vector;
        if (along.tile < grain || along.tile % grain != 0 || (!is_last && along.vector > 1))
            return false;
    }
    const auto can_be_stage = [&](int func) { return pipeline.can_be_stage(func); };
    if (!fits_threads(pipeline, schedule, target) ||
        !std::ranges::all_of(schedule.stages, can_be_stage))
        return false;
    const std::vector<Reach> bounds = pipeline.infer_bounds();
    const Stages stages(pipeline, bounds, schedule.stages);
    const Window window(stages, schedule, target);
    return (!schedule.prefetches || target.features.prefetches) &&
           window.shared_bytes <= target.shared_bytes &&
           most_iterations(stages, schedule, window) <= target.max_iterations &&
           fits_periods(pipeline, bounds, stages.growth, schedule.steps) &&
           schedule.groups(pipeline) <= target.max_groups;
}

}  // namespace fusile::stencil
