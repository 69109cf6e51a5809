#include "loops/stencil/lower.hpp"

#include <algorithm>
#include <functional>
#include <optional>

#include "kernel/dsl/control.hpp"
#include "kernel/dsl/trace.hpp"
#include "loops/stencil/func_values.hpp"

namespace fusile::stencil {
namespace {

using lang::Expr;
using Region = FuncValues::Region;

// Emits the loops of one sweep, a block at a time.
class SweepEmitter {
public:
    /// `later` is the number of time steps that follow this sweep.
    SweepEmitter(const KernelContext& context, const Window& window, const Target& target,
                 const Coordinates& thread, int number, Expr later)
        : context_(context),
          pipeline_(context.pipeline),
          schedule_(context.schedule),
          sweep_(context.stages.sweeps[number]),
          window_(window),
          target_(target),
          thread_(thread),
          number_(number),
          later_(later),
          block_(pipeline_.rank(), 0) {
        find_interior();
    }

    void emit() { emit_loops(0, true); }

private:
    // Finds the blocks in which no point reads or writes outside a box.
    void find_interior() {
        const std::vector<Offset> points = schedule_.points();
        bool is_padded = false;
        const auto confine = [&](const Range& box, std::span<const Offset> offsets) {
            const int axis = box.axis;
            const auto [least, most] = std::ranges::minmax(
                offsets, {}, [&](const Offset& offset) { return offset[axis]; });
            const int others = (schedule_.axes[axis].threads - 1) * schedule_.thread_spacing(axis);
            const Range own{axis, box.begin - least[axis], box.end - most[axis] - others};
            std::optional<Range>& all = interior_[axis];
            all = all ? Range{axis, Dim::max(all->begin, own.begin), Dim::min(all->end, own.end)}
                      : own;
        };
        needed_ = offsets_needed(pipeline_, context_.stages, number_, points);
        for (int id = 0; id < std::ssize(needed_); ++id) {
            if (needed_[id].empty() || context_.stages.is_buffered(id, number_)) continue;
            const Func& func = pipeline_.funcs[id];
            for (const Range& range : func.box) {
                confine(range, needed_[id]);
                is_padded |= !func.reads.empty() || pipeline_.is_periodic[range.axis];
            }
        }
        for (const Sweep::Write& write : sweep_.writes) {
            for (int axis = 0; write.store != none && axis < pipeline_.rank(); ++axis)
                confine({axis, 0, pipeline_.stores[write.store].extents[axis]}, points);
        }
        has_borders_ = std::ranges::any_of(interior_, &std::optional<Range>::has_value);
        is_partitioned_ = has_borders_ && (schedule_.partition == Partition::where_padded
                                               ? is_padded
                                               : schedule_.partition == Partition::always);
    }

    // The start of the first block on an axis, and the end of the points that are needed.
    std::pair<Expr, Expr> needed_on(int axis) const {
        const TileMemory& memory = context_.memory;
        if (!sweep_.fills_buffers()) return {context_.arguments.literal(0), memory.extent(axis)};
        const Reach& growth = context_.stages.growth;
        Expr begin = later_ * growth.least[axis];
        Expr end = memory.extent(axis) + later_ * growth.most[axis];
        // No step needs the state beyond the grid.
        if (pipeline_.is_time_loop() && !pipeline_.is_periodic[axis]) {
            begin = maximum(begin, -memory.origin(axis));
            end = minimum(
                end, context_.memory.size(axis, pipeline_.extents[axis]) - memory.origin(axis));
        }
        const Expr skipped = begin + (sweep_.reach.least[axis] - window_.start[axis]);
        return {whole_blocks(skipped, axis) + window_.start[axis], end + sweep_.reach.most[axis]};
    }

    // Rounds down a distance that is not negative.
    Expr whole_blocks(Expr distance, int axis) const {
        const int block = schedule_.axes[axis].block();
        const Expr count = bitcast(distance, unsigned_like(distance.dtype())) / block;
        return bitcast(count, distance.dtype()) * block;
    }

    // The interior's blocks start from the first of these, up to the second.
    std::pair<Expr, Expr> interior_on(int axis) const {
        TileMemory& memory = context_.memory;
        return {memory.size(axis, interior_[axis]->begin) - memory.origin(axis),
                memory.size(axis, interior_[axis]->end) - memory.origin(axis)};
    }

    void emit_loops(int axis, Expr is_interior) {
        if (axis == pipeline_.rank()) {
            if (!is_partitioned_)
                return emit_block(has_borders_ ? Region::border : Region::interior);
            return lang::when(
                is_interior, [&] { emit_block(Region::interior); }, [&] { emit_border_block(); });
        }
        const AxisSchedule& along = schedule_.axes[axis];
        const bool has_interior = is_partitioned_ && interior_[axis];
        const auto enter = [&](Expr start) {
            block_[axis] = start;
            if (!has_interior) return emit_loops(axis + 1, is_interior);
            const auto [first, end] = interior_on(axis);
            emit_loops(axis + 1, is_interior && first <= start && start < end);
        };
        if ((sweep_.fills_buffers() ? window_.extent[axis] : along.tile) <= along.block())
            return enter(
                context_.arguments.literal(sweep_.fills_buffers() ? window_.start[axis] : 0));
        if (has_interior && axis == pipeline_.last_axis()) return emit_partitioned_row(is_interior);
        const auto [begin, end] = needed_on(axis);
        lang::loop(begin, end, along.block(), enter);
    }

    // One loop takes the interior's blocks, and another those on either side of them.
    void emit_partitioned_row(Expr is_interior) {
        const int axis = pipeline_.last_axis();
        const int block = schedule_.axes[axis].block();
        const auto rounded_up = [&](Expr distance) {
            return whole_blocks(maximum(distance, 0) + (block - 1), axis);
        };
        const auto [begin, end] = needed_on(axis);
        const auto [interior_begin, interior_end] = interior_on(axis);
        const Expr first = begin + rounded_up(interior_begin - begin);
        const Expr length = select(is_interior, rounded_up(minimum(end, interior_end) - first), 0);
        lang::loop(first, first + length, block, [&](Expr start) {
            block_[axis] = start;
            emit_block(Region::interior);
        });
        lang::loop(begin, end - length, block, [&](Expr counter) {
            block_[axis] = select(counter < first, counter, counter + length);
            emit_border_block();
        });
    }

    // Gives `body` the thread's first point, unless that is a result of another tile.
    void with_own_point(const std::function<void(const Coordinates&)>& body) const {
        Coordinates point;
        std::optional<Expr> is_own;
        for (int axis = 0; const AxisSchedule& along : schedule_.axes) {
            point.push_back(block_[axis] + thread_[axis]);
            if (!sweep_.fills_buffers() && along.tile % along.block() != 0)
                is_own = is_own.value_or(true) && point.back() < along.tile;
            ++axis;
        }
        if (!is_own) return body(point);
        lang::when(*is_own, [&] { body(point); });
    }

    void emit_block(Region region) const {
        with_own_point(
            [&](const Coordinates& point) { emit_packs(point, schedule_.packs(), region); });
    }

    void emit_border_block() const {
        if (schedule_.unrolls_borders) return emit_block(Region::border);
        with_own_point([&](const Coordinates& point) { emit_each_pack(point, 0); });
    }

    void emit_each_pack(Coordinates point, int axis) const {
        if (axis == pipeline_.rank()) return emit_packs(point, {{}}, Region::border);
        const AxisSchedule& along = schedule_.axes[axis];
        if (along.unroll == 1) return emit_each_pack(std::move(point), axis + 1);
        const int spacing = axis == pipeline_.last_axis() ? along.threads * along.vector : 1;
        const Expr first = point[axis];
        lang::loop(context_.arguments.literal(0), along.unroll * spacing, spacing, [&](Expr step) {
            point[axis] = first + step;
            emit_each_pack(point, axis + 1);
        });
    }

    // Masked stores are slow on some CPUs, and few of a border's vectors need them.
    void store(const Store& to, const Coordinates& point, std::span<const Expr> pack,
               Region region) const {
        TileMemory& memory = context_.memory;
        if (region == Region::interior || target_.processor != Processor::cpu)
            return memory.store(to, point, pack, region != Region::interior);
        Coordinates last = point;
        last.back() = block_.back() + (schedule_.axes.back().block() - 1);
        lang::when(
            memory.is_stored(to, last), [&] { memory.store(to, point, pack, false); },
            [&] { memory.store(to, point, pack, true); });
    }

    void prefetch(const Coordinates& point) const {
        for (const Store& store : pipeline_.stores) {
            if (number_ == 0) context_.memory.prefetch(store.place, point, false);
        }
        for (int id = 0; !sweep_.fills_buffers() && id < std::ssize(pipeline_.funcs); ++id) {
            const Func& func = pipeline_.funcs[id];
            // The first rows of the next tile's halo were read for an earlier tile.
            if (func.kind == Func::Kind::load && pipeline_.can_be_stage(id))
                context_.memory.prefetch(func.place, shifted(point, context_.bounds[id].most),
                                         true);
        }
    }

    // Computes one func at a time for all the points, so that a core works on several chains of
    // dependent ops at once. Loads are left until they are needed.
    void interleave_points(FuncValues& values) const {
        for (int id = 0; id < std::ssize(needed_); ++id) {
            if (pipeline_.funcs[id].reads.size() < 2 || context_.stages.is_buffered(id, number_))
                continue;
            for (const Offset& offset : needed_[id]) values.at({id}, offset);
        }
    }

    // A GPU stores last, because no load of shared memory can start before an earlier store.
    void emit_packs(const Coordinates& point, const std::vector<Offset>& packs,
                    Region region) const {
        FuncValues values(context_, number_, point, region);
        const auto pack_of = [&](const Sweep::Write& write, Offset offset) {
            std::vector<Expr> pack;
            for (int i = 0; i < schedule_.axes.back().vector; ++i, ++offset[pipeline_.last_axis()])
                pack.push_back(values.at(write.value, offset));
            return pack;
        };
        if (target_.processor == Processor::gpu) {
            for (const Offset& offset : packs) {
                for (const Sweep::Write& write : sweep_.writes) pack_of(write, offset);
            }
        } else if (region == Region::interior) {
            interleave_points(values);
        }
        for (const Offset& offset : packs) {
            if (schedule_.prefetches && region == Region::interior)
                prefetch(shifted(point, offset));
            for (const Sweep::Write& write : sweep_.writes) {
                const std::vector<Expr> pack = pack_of(write, offset);
                if (write.buffer != none) {
                    context_.memory.store_stage(write.buffer, shifted(point, offset), pack);
                } else {
                    store(pipeline_.stores[write.store], shifted(point, offset), pack, region);
                }
            }
        }
    }

    const KernelContext& context_;
    const Pipeline& pipeline_;
    const Schedule& schedule_;
    const Sweep& sweep_;
    const Window& window_;
    const Target& target_;
    const Coordinates& thread_;
    int number_;
    Expr later_;
    Coordinates block_;  // the first point of the current block
    std::array<std::optional<Range>, max_axes> interior_;
    std::vector<std::vector<Offset>> needed_;  // by func, in the interior
    bool has_borders_ = false;
    bool is_partitioned_ = false;
};

// The registers that hold a time loop's counters.
class Counters {
public:
    explicit Counters(KernelContext& context) : context_(context) {
        FuncValues loaded = values();
        for (const Counter& counter : context.pipeline.counters)
            variables_.emplace_back(loaded.at({counter.state}, {}));
    }

    // Emits one time step, and then advances them.
    void step(const std::function<void()>& emit_step) {
        const std::vector<Counter>& counters = context_.pipeline.counters;
        for (std::size_t i = 0; i < counters.size(); ++i)
            context_.counters.emplace(counters[i].state, variables_[i].get());
        emit_step();
        FuncValues next = values();
        for (std::size_t i = 0; i < counters.size(); ++i)
            variables_[i].set(next.at({counters[i].next}, {}));
        context_.counters.clear();
    }

    void store() const {
        const Expr is_first = lang::group_id(int32) == 0 && lang::local_id(int32) == 0;
        for (auto variable = variables_.begin();
             const Counter& counter : context_.pipeline.counters)
            context_.memory.buffer(counter.buffer).store(0, variable++->get(), is_first);
    }

private:
    FuncValues values() const {
        return {context_, 0, Coordinates(context_.pipeline.rank(), context_.arguments.literal(0)),
                Region::interior};
    }

    KernelContext& context_;
    std::vector<lang::Variable> variables_;
};

// Where a thread's first point lies in each block.
Coordinates place_of_thread(const Schedule& schedule, DType dtype) {
    Coordinates place(schedule.axes.size(), 0);
    Expr rest = lang::local_id(dtype);
    int remaining = schedule.group_size();
    for (int axis = static_cast<int>(place.size()) - 1; remaining > 1; --axis) {
        const int threads = schedule.axes[axis].threads;
        if (threads == 1) continue;
        remaining /= threads;
        place[axis] = (remaining == 1 ? rest : rest % threads) * schedule.thread_spacing(axis);
        rest = rest / threads;
    }
    return place;
}

// A CPU folds constant offsets into its addresses only if the index is as wide as they are.
DType index_dtype_of(const Pipeline& pipeline, const Target& target) {
    if (target.processor == Processor::cpu) return int64;
    Dims sizes;
    for (const NestBuffer& buffer : pipeline.buffers) sizes.push_back(buffer.size);
    for (const Func& func : pipeline.funcs) {
        for (const Range& range : func.box)
            sizes.push_back(Dim::max(magnitude(range.begin), magnitude(range.end)));
        if (func.kind != Func::Kind::iota) continue;
        Dim reach = magnitude(func.place.offset);
        for (int axis = 0; axis < pipeline.rank(); ++axis)
            reach += magnitude(func.place.strides[axis]) * pipeline.extents[axis];
        sizes.push_back(reach);
    }
    return loops::index_dtype_for(sizes);
}

}  // namespace

loops::LoweredNest lower_pipeline(std::string name, const Pipeline& pipeline,
                                  const Schedule& schedule, const Target& target,
                                  const loops::Numbering& numbering, const Estimate& work) {
    const std::vector<Reach> bounds = pipeline.infer_bounds();
    const Stages stages(pipeline, bounds, schedule.stages);
    const Window window(stages, schedule, target);
    loops::Arguments arguments(index_dtype_of(pipeline, target), target.max_arguments / 2);
    ir::Kernel kernel = lang::trace_kernel(std::move(name), schedule.group_size(), [&] {
        const Expr zero = arguments.literal(0);
        const Expr steps = pipeline.is_time_loop() ? arguments.size(schedule.steps) : zero;
        TileMemory memory(pipeline, schedule, stages, window, target, arguments);
        KernelContext context{pipeline, schedule, bounds, stages, numbering, arguments, memory};
        const Coordinates thread = place_of_thread(schedule, arguments.index_dtype());
        const auto emit_sweeps = [&](int first, int end, Expr later) {
            for (int sweep = first; sweep < end; ++sweep) {
                SweepEmitter(context, window, target, thread, sweep, later).emit();
                if (sweep < stages.last_sweep()) lang::barrier();
            }
        };
        const int last = stages.last_sweep();
        if (!pipeline.is_time_loop()) return emit_sweeps(0, last + 1, zero);
        emit_sweeps(0, 1, steps);
        Counters counters(context);
        lang::loop(zero, steps, 1, [&](Expr step) {
            memory.read_state_from(step & 1);
            counters.step([&] { emit_sweeps(1, last, steps - 1 - step); });
        });
        counters.store();
        memory.read_state_from(steps & 1);
        emit_sweeps(last, last + 1, zero);
    });
    return {std::move(kernel), arguments.launch_of(schedule.groups(pipeline), work)};
}

}  // namespace fusile::stencil
