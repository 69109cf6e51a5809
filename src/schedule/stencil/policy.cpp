// The search has two parts. The first chooses the stages and what a thread takes at once, by the
// cost of one point. The second grows the tile for each layout of threads and each number of time
// steps, by the cost of the whole launch.

#include "schedule/stencil/policy.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

namespace fusile::stencil {
namespace {

constexpr double infinite_cost = std::numeric_limits<double>::infinity();
constexpr std::array time_steps = {2, 3, 4, 6, 8, 12, 16, 24, 32, 64};
// A GPU's block of this cost compiles quickly, even with a second copy for the borders.
constexpr double max_cost_of_unrolled_border = 600;
constexpr double max_overhead_of_large_blocks = 1.5;

// The funcs that a fold reads. Inlining one would repeat it for each point of the fold's readers.
std::vector<int> folded_funcs(const Pipeline& pipeline) {
    std::vector<int> folded;
    for (const Func& func : pipeline.funcs) {
        if (func.kind != Func::Kind::fold) continue;
        const int source = func.reads[0].func;
        if (pipeline.can_be_stage(source) && !pipeline.funcs[source].reads.empty())
            folded.push_back(source);
    }
    return folded;
}

// The funcs that are read at several shifts, which are all that can gain from being stages.
std::vector<int> shared_funcs(const Pipeline& pipeline) {
    std::vector<std::optional<Offset>> first_shift(pipeline.funcs.size());
    std::vector<int> shared = folded_funcs(pipeline);
    const auto note = [&](const Read& read) {
        if (!first_shift[read.func]) first_shift[read.func] = read.shift;
        if (first_shift[read.func] != read.shift && pipeline.can_be_stage(read.func))
            shared.push_back(read.func);
    };
    for (const Func& func : pipeline.funcs) std::ranges::for_each(func.reads, note);
    for (const Store& store : pipeline.stores) note(store.value);
    for (const Store& store : pipeline.stores) std::erase(shared, store.state);
    std::ranges::sort(shared);
    shared.erase(std::unique(shared.begin(), shared.end()), shared.end());
    return shared;
}

// The least step between two legal tiles.
int grain_of(const Schedule& schedule, int axis, const Target& target) {
    const AxisSchedule& along = schedule.axes[axis];
    const bool is_last = axis + 1 == std::ssize(schedule.axes);
    return target.processor == Processor::cpu || (is_last && along.unroll > 1)
               ? along.block()
               : along.unroll * along.vector;
}

class Search {
public:
    Search(const Pipeline& pipeline, const Dim& steps, const Target& target)
        : pipeline_(pipeline),
          target_(target),
          is_cpu_(target.processor == Processor::cpu),
          bounds_(pipeline.infer_bounds()),
          launch_costs_(pipeline, target),
          count_(rough_value(steps)) {
        for (const Reach& reach : bounds_) halo_.include(reach);
    }

    std::optional<Choice> run() {
        for (const int vector : vector_widths()) choose_stages(vector);
        if (body_cost_ == infinite_cost) return std::nullopt;
        const Stages stages(pipeline_, bounds_, body_.stages);
        body_.partition = is_cpu_ ? Partition::always : Partition::where_padded;
        // A core would otherwise leave memory idle in some sweeps, and wait for it in the others.
        body_.prefetches = is_cpu_ && !pipeline_.is_time_loop() && !body_.stages.empty();
        choose_tile(stages);
        // Smaller blocks suit a GPU whose shared memory has to hold many buffers, or a volume.
        int& unroll = body_.axes[jammed_axis()].unroll;
        if (!is_cpu_ && unroll > 2 && (!best_ || best_->overhead > max_overhead_of_large_blocks)) {
            unroll = 2;
            choose_tile(stages);
        }
        if (!best_ || !is_legal(pipeline_, best_->schedule, target_)) return std::nullopt;
        return best_;
    }

private:
    void choose_tile(const Stages& stages) {
        const std::vector<double> costs = block_costs(pipeline_, stages, body_, target_).value();
        body_.unrolls_borders = !is_cpu_ && std::ranges::max(costs) <= max_cost_of_unrolled_border;
        for (Schedule schedule : thread_layouts()) {
            if (!pipeline_.is_time_loop()) grow_tile(schedule, stages, costs);
            for (const int steps : time_steps) {
                schedule.steps = steps;
                if (!pipeline_.is_time_loop() || 2 * steps > count_ || exceeds_period(steps) ||
                    !grow_tile(schedule, stages, costs))
                    break;
            }
        }
    }

    bool has_halo(int axis) const { return halo_.least[axis] != halo_.most[axis]; }

    bool exceeds_period(int steps) const {
        for (int axis = 0; axis < pipeline_.rank(); ++axis) {
            const int reach = std::max(-halo_.least[axis], halo_.most[axis]);
            if (pipeline_.is_periodic[axis] && 2 * steps * reach > launch_costs_.extent(axis))
                return true;
        }
        return false;
    }

    std::vector<int> vector_widths() const {
        if (target_.access_bytes == 0 || pipeline_.has_complex_numbers()) return {1};
        return {4, 1};
    }

    // The axis to unroll and jam: one along which points share terms, if there is one.
    int jammed_axis() const {
        for (int axis = pipeline_.last_axis() - 1; axis >= 0; --axis) {
            if (has_halo(axis)) return axis;
        }
        return std::max(pipeline_.last_axis() - 1, 0);
    }

    // Remembers the best so far, and returns the cost of one point.
    double try_body(const Schedule& schedule) {
        const Stages stages(pipeline_, bounds_, schedule.stages);
        const auto costs = block_costs(pipeline_, stages, schedule, target_);
        if (!costs) return infinite_cost;
        // Loading and storing the state are spread over many steps.
        const int skipped = pipeline_.is_time_loop() ? 1 : 0;
        const double cost = std::accumulate(costs->begin() + skipped, costs->end() - skipped, 0.0) /
                            static_cast<double>(schedule.points().size());
        if (cost < body_cost_) std::tie(body_cost_, body_) = std::tie(cost, schedule);
        return cost;
    }

    // Starts with a stage for each shared func, and inlines those whose buffers do not pay.
    void choose_stages(int vector) {
        Schedule schedule{std::vector<AxisSchedule>(pipeline_.rank()), shared_funcs(pipeline_)};
        schedule.axes.back().vector = vector;
        schedule.axes.back().threads = target_.subgroup_size;
        int& unroll = schedule.axes[jammed_axis()].unroll;
        const int most = pipeline_.rank() == 1 ? 2 : is_cpu_ && target_.subgroup_size < 16 ? 4 : 8;
        unroll = std::min(most, 4);
        double cost = try_body(schedule);
        while (cost == infinite_cost && unroll > 1) {
            unroll /= 2;
            cost = try_body(schedule);
        }
        const std::vector<int> folded = folded_funcs(pipeline_);
        const auto without = [&](const std::vector<int>& funcs) {
            Schedule fewer = schedule;
            std::erase_if(fewer.stages, [&](int func) {
                return std::ranges::count(funcs, func) > std::ranges::count(folded, func);
            });
            return fewer;
        };
        // The moves that gain most by themselves go first.
        std::multimap<double, std::vector<int>> moves;
        for (std::vector<int>& funcs : ways_to_inline(schedule)) {
            const double after = try_body(without(funcs));
            moves.emplace(after, std::move(funcs));
        }
        for (const auto& [alone, funcs] : moves) {
            if (alone == infinite_cost) break;
            Schedule fewer = without(funcs);
            if (const double lower = try_body(fewer); lower <= cost)
                std::tie(schedule.stages, cost) = std::tuple(std::move(fewer.stages), lower);
        }
        for (unroll = most; unroll > 0; unroll /= 2) {
            try_body(schedule);
            try_body(without(schedule.stages));
        }
    }

    // Each stage alone, and those of each sweep together, since they often share their inputs.
    std::vector<std::vector<int>> ways_to_inline(const Schedule& schedule) const {
        const Stages stages(pipeline_, bounds_, schedule.stages);
        std::vector<std::vector<int>> ways(stages.sweeps.size());
        for (const int func : schedule.stages) ways[stages.sweep_of[func]].push_back(func);
        std::erase_if(ways, [](const std::vector<int>& funcs) { return funcs.size() < 2; });
        for (const int func : schedule.stages) ways.push_back({func});
        return ways;
    }

    std::vector<Schedule> thread_layouts() const {
        if (is_cpu_) return {body_};
        // The other threads go along an axis that is not unrolled, if one has a halo.
        int across = jammed_axis();
        for (int axis = 0; axis < jammed_axis(); ++axis) {
            if (has_halo(axis)) across = axis;
        }
        std::vector<Schedule> layouts;
        for (const int size : {16, 32, 64, 128, 192, 256, 320, 384, 512}) {
            if (size > target_.max_group_size || size < std::min(128, target_.max_group_size / 2))
                continue;
            for (const int lanes : {8, 16, 32, 64, 128, 256}) {
                const int row = lanes * body_.axes.back().vector;
                if (size % lanes != 0 || row < std::min(size, 32) ||
                    (pipeline_.rank() == 1 && lanes < size))
                    continue;
                Schedule& layout = layouts.emplace_back(body_);
                layout.axes[across].threads = size / lanes;
                layout.axes.back().threads = lanes;
            }
        }
        return layouts;
    }

    // The largest tile whose halo fits in as many blocks as this one's does.
    void fill_blocks(Schedule& schedule, int axis, const Stages& stages) const {
        AxisSchedule& along = schedule.axes[axis];
        const Window window(stages, schedule, target_);
        const int room = stages.buffers.empty()
                             ? along.block() - 1 - (along.tile - 1) % along.block()
                             : window.spare[axis];
        const int grain = grain_of(schedule, axis, target_);
        along.tile += room / grain * grain;
    }

    double launch_cost(const Schedule& schedule, const Stages& stages,
                       std::span<const double> costs) const {
        const Window window(stages, schedule, target_);
        if (window.shared_bytes > target_.shared_bytes) return infinite_cost;
        return launch_costs_.time_of(launch_costs_(stages, schedule, window, costs));
    }

    // Widens the tile on whichever axis gains most, while one does. Returns whether any tile fits.
    bool grow_tile(Schedule schedule, const Stages& stages, std::span<const double> costs) {
        for (int axis = 0; axis < pipeline_.rank(); ++axis) {
            schedule.axes[axis].tile = grain_of(schedule, axis, target_);
            fill_blocks(schedule, axis, stages);
        }
        double cost = launch_cost(schedule, stages, costs);
        if (cost == infinite_cost) return false;
        for (bool has_grown = true; std::exchange(has_grown, false);) {
            const Schedule before = schedule;
            for (int axis = 0; axis < pipeline_.rank(); ++axis) {
                const int tile = before.axes[axis].tile;
                const int block = before.axes[axis].block();
                if (tile >= launch_costs_.extent(axis)) continue;
                for (const int blocks : {1, tile / block / 2, tile / block}) {
                    Schedule wider = before;
                    wider.axes[axis].tile += blocks * block;
                    const double lower = launch_cost(wider, stages, costs);
                    if (lower >= min_gain * cost) continue;
                    std::tie(schedule, cost, has_grown) = std::tuple(std::move(wider), lower, true);
                }
            }
        }
        consider(schedule,
                 launch_costs_(stages, schedule, Window(stages, schedule, target_), costs));
        return true;
    }

    void consider(const Schedule& schedule, const PointCost& cost) {
        const double time = launch_costs_.time_of(cost);
        // A time loop takes its launches in pairs.
        const double launches =
            pipeline_.is_time_loop() ? 2 * std::ceil(count_ / (2 * schedule.steps)) : 1;
        const double total = launches * (time + time_of_launch(target_));
        if (total >= best_total_) return;
        best_total_ = total;
        const double ideal =
            launch_costs_.time_of({body_cost_ * schedule.steps, launch_costs_.bytes_per_point()});
        best_ = {schedule, cost, time / ideal};
    }

    // A larger tile has to gain this much, since it leaves fewer groups in flight and fills caches.
    static constexpr double min_gain = 0.99;

    const Pipeline& pipeline_;
    const Target& target_;
    bool is_cpu_;
    std::vector<Reach> bounds_;
    LaunchCosts launch_costs_;
    double count_;
    Reach halo_;
    Schedule body_;
    double body_cost_ = infinite_cost;
    std::optional<Choice> best_;
    double best_total_ = infinite_cost;
};

}  // namespace

std::optional<Choice> choose_schedule(const Pipeline& pipeline, const Dim& steps,
                                      const Target& target) {
    return Search(pipeline, steps, target).run();
}

}  // namespace fusile::stencil
