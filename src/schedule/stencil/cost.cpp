#include "schedule/stencil/cost.hpp"

#include <algorithm>
#include <cmath>

#include "schedule/cost/model.hpp"

namespace fusile::stencil {
namespace {

struct SweepCosts {
    /// An access, and each word that a thread's access spans.
    double load;
    double store;
    double word;
    /// The counters and addresses of one block.
    double block;
    /// For a whole group.
    double barrier;
    /// Starting on another row of a tensor, which a CPU's prefetchers have to notice first.
    double row;
    /// What a block at a padded border costs beyond one in the interior, as a multiple of that.
    double border;
    /// The most values that a thread computes in one block.
    std::size_t max_values;
};

// Shared memory moves a word for every four additions, but overlaps with them.
constexpr SweepCosts gpu_sweeps{.load = 1,
                                .store = 1,
                                .word = 2,
                                .block = 12,
                                .barrier = 2048,
                                .row = 64,
                                .border = 0.5,
                                .max_values = 1100};
constexpr SweepCosts cpu_sweeps{.load = 1.25,
                                .store = 2.5,
                                .word = 0,
                                .block = 4,
                                .barrier = 512,
                                .row = 2048,
                                .border = 3,
                                .max_values = 260};

// The last-level cache is about this many times as fast as memory.
constexpr double cache_speedup = 3;

const SweepCosts& sweep_costs(const Target& target) {
    return target.processor == Processor::cpu ? cpu_sweeps : gpu_sweeps;
}

// The profile's addition allows for the arithmetic of indices, which a block shares and counts.
double time_of_addition(const Target& target) {
    return 0.6 * schedule::profile_of(target).addition;
}

}  // namespace

double rough_value(const Dim& size) {
    return std::exp2(static_cast<double>(estimated_value(ceil_log2(size))));
}

double time_of_launch(const Target& target) {
    return schedule::profile_of(target).launch + schedule::profile_of(target).grain;
}

Estimate estimate_time(const Pipeline& pipeline, const PointCost& cost, const Target& target) {
    const Estimate points = element_count(pipeline.extents);
    return schedule::estimate_time(
        {.arithmetic = points * cost.additions * time_of_addition(target),
         .bytes = points * cost.bytes,
         .groups = target.compute_units},
        target);
}

std::optional<std::vector<double>> block_costs(const Pipeline& pipeline, const Stages& stages,
                                               const Schedule& schedule, const Target& target) {
    const SweepCosts& profile = sweep_costs(target);
    const int vector = schedule.axes.back().vector;
    const std::vector<Offset> points = schedule.points();
    // An access takes as long if it leaves out most of a pack.
    const auto span_of = [&](DType dtype) {
        return profile.word * std::max(1.0, static_cast<double>(vector * bytes_of(dtype)) / 4);
    };
    const auto count_packs = [&](const std::vector<Offset>& offsets) {
        std::vector<Offset> packs = offsets;
        for (Offset& offset : packs) offset[pipeline.last_axis()] &= -vector;
        return std::unique(packs.begin(), packs.end()) - packs.begin();
    };
    const auto is_vector = [&](const Placement& place) {
        return vector == 1 || pipeline.is_aligned(place, vector);
    };
    // Lanes that are not next to each other take several instructions.
    const auto penalty = [&](const Placement& place) {
        const Dim stride = magnitude(place.strides.back());
        if (place.channel_stride) return 8;
        return known_at_most(stride, 1) ? 1 : known_at_most(stride, 4) ? 4 : 16;
    };

    std::vector<double> costs;
    for (int number = 0; number <= stages.last_sweep(); ++number) {
        // A sweep that is not unrolled and inlines little cannot be made any shorter.
        const std::size_t limit = std::max(profile.max_values, 2 * pipeline.funcs.size());
        const auto needed = offsets_needed(pipeline, stages, number, points,
                                           points.size() == 1 ? limit : profile.max_values);
        if (needed.empty()) return std::nullopt;
        double cost = profile.block;
        for (int id = 0; id < std::ssize(needed); ++id) {
            if (needed[id].empty()) continue;
            const Func& func = pipeline.funcs[id];
            const auto count = std::ssize(needed[id]);
            const double load = profile.load + span_of(func.term.dtype);
            if (stages.is_buffered(id, number)) {
                cost += load * count_packs(needed[id]);
            } else if (func.kind == Func::Kind::load) {
                cost += load * penalty(func.place) *
                        (is_vector(func.place) ? count_packs(needed[id]) : count);
            } else {
                cost += count * (func.kind == Func::Kind::iota ? 2 : cost_of(func.term));
            }
        }
        for (const Sweep::Write& write : stages.sweeps[number].writes) {
            double accesses = static_cast<double>(points.size()) / vector;
            if (write.store != none) {
                const Placement& place = pipeline.stores[write.store].place;
                accesses *= penalty(place) * (is_vector(place) ? 1 : vector);
            }
            cost +=
                accesses * (profile.store + span_of(pipeline.funcs[write.value.func].term.dtype));
        }
        costs.push_back(cost);
    }
    return costs;
}

LaunchCosts::LaunchCosts(const Pipeline& pipeline, const Target& target)
    : pipeline_(pipeline), target_(target) {
    for (const Dim& extent : pipeline.extents)
        points_ *= extents_.emplace_back(rough_value(extent));
    for (const Func& func : pipeline.funcs) {
        if (func.kind == Func::Kind::load && func.axes + 1 == 1U << pipeline.rank())
            bytes_read_ += bytes_of(func.term.dtype);
        for (const Range& range : func.box) is_padded_[range.axis] |= !func.reads.empty();
    }
    for (const Store& store : pipeline.stores)
        bytes_written_ += bytes_of(pipeline.buffers[store.place.buffer].dtype);
    const bool is_cached = 2 * points_ * bytes_per_point() <= target.cache_bytes;
    time_of_byte_ =
        1 / (schedule::profile_of(target).shared_bandwidth * (is_cached ? cache_speedup : 1));
}

double LaunchCosts::time_of(const PointCost& cost) const {
    return (cost.additions * time_of_addition(target_) + cost.bytes * time_of_byte_) * points_ /
           target_.compute_units;
}

PointCost LaunchCosts::operator()(const Stages& stages, const Schedule& schedule,
                                  const Window& window, std::span<const double> block_costs) const {
    const SweepCosts& profile = sweep_costs(target_);
    double groups = 1;
    double interior = 1;
    std::array<double, max_axes> tile = {};
    for (int axis = 0; axis < pipeline_.rank(); ++axis) {
        const double count = std::ceil(extents_[axis] / schedule.axes[axis].tile);
        groups *= count;
        if (is_padded_[axis])
            interior *= std::max(1 - 2 * schedule.axes[axis].block() / extents_[axis], 0.0);
        tile[axis] = extents_[axis] / count;
    }

    const double own = points_ / groups;
    double additions = 0;
    double bytes = own * bytes_written_;
    for (int number = 0; number <= stages.last_sweep(); ++number) {
        const Sweep& sweep = stages.sweeps[number];
        const bool is_first = number == 0;
        const bool is_last = number == stages.last_sweep();
        // The halo of a repeated sweep shrinks with each step, so the middle one is typical.
        const int later = steps_after(stages, schedule, number) / (is_first ? 1 : 2);
        double blocks = 1;
        double points = 1;
        double row = 1;
        for (int axis = 0; axis < pipeline_.rank(); ++axis) {
            const int block = schedule.axes[axis].block();
            const int growth = stages.growth.most[axis] - stages.growth.least[axis];
            row = tile[axis] + sweep.reach.most[axis] - sweep.reach.least[axis];
            if (tile[axis] < extents_[axis] || pipeline_.is_periodic[axis]) row += later * growth;
            const bool is_looped = sweep.fills_buffers() && window.extent[axis] > block;
            const std::int64_t whole_blocks = window.extent[axis] / block;
            blocks *= is_looped ? std::min(static_cast<double>(whole_blocks), row / block + 0.75)
                                : std::ceil(row / block);
            points *= row;
        }
        const int repeats = is_first || is_last ? 1 : schedule.steps;
        additions += repeats * (blocks * schedule.group_size() * block_costs[number] *
                                    (1 + profile.border * (1 - interior)) +
                                profile.barrier);
        if (is_first || is_last) additions += points / row * profile.row;
        // Neighbouring tiles read the same halo, so some of it comes from a cache.
        if (is_first) bytes += (points + own) / 2 * bytes_read_;
    }
    // A CPU's threads do not all start at once, so they need several groups each to end together.
    const double units = target_.compute_units;
    const double spare = target_.processor == Processor::cpu ? (units - 1) / 4 : 0;
    const double slots = std::ceil(groups / units) * units + spare;
    return {additions * slots / points_, bytes * slots / points_};
}

}  // namespace fusile::stencil
