#include "schedule/cost/loop_time.hpp"

#include <algorithm>

#include "schedule/cost/profile.hpp"

namespace fusile::schedule {
namespace {

// Fusion leaves about this many kernels for each root.
constexpr double kernels_per_stage = 0.6;
// What one kernel leaves for the next is likely in a cache, which is this much faster than memory.
constexpr double cache_speedup = 4;

bool is_product(const Nest& stage) {
    return std::ranges::any_of(
        stage.terms, [&](const Term& term) { return fused_product(stage, term) != nullptr; });
}

// For one row, if a product's factors cost nothing to load.
Estimate least_work_of(const Nest& stage) {
    return is_product(stage) ? Estimate(stage.extents[parallel] * stage.extents[reduced])
                             : stage.work();
}

// The cost of one weight's products with this many rows. With few rows, loading it takes longer.
double product_cost(double rows, bool is_in_register) {
    return std::max(1.25 * rows, is_in_register ? 0 : 2 * load_cost);
}

}  // namespace

Estimate pass_time_in_kernel(const SequentialNest& loop, const SequentialSchedule& schedule,
                             const Target& target) {
    const TargetProfile& profile = profile_of(target);
    const Estimate groups = schedule.groups(loop);
    const Estimate units = Estimate::min(groups, target.compute_units);
    if (loop.is_unrolled) {
        const Estimate lanes = round_up(loop.rows, Dim(target.subgroup_size));
        return Estimate::max(lanes * profile.addition / units, profile.lone_addition) *
               loop.row_cost();
    }

    // While one of a GPU's groups waits, the others go on.
    const double exposed_wait = profile.stage * (target.processor == Processor::gpu ? 0.25 : 1);
    const int rows = schedule.rows_per_group();
    Estimate alone = 0;
    Estimate busy = 0;
    Estimate weights = 0;
    for (std::size_t number = 0; number < loop.stages.size(); ++number) {
        const Nest& stage = loop.stages[number];
        const Schedule& own = schedule.stages[number];
        const Estimate points = stage.extents[parallel] * stage.extents[reduced];
        Estimate work = least_work_of(stage) * rows;
        if (is_product(stage)) {
            work = points * product_cost(rows, own[reduced].is_resident());
            weights += points * bytes_of(stage.buffers.front().dtype);
        }
        alone +=
            profile.stage + work / Estimate::min(points, own.group_size()) * profile.lone_addition;
        busy += exposed_wait +
                work * Estimate::max(1, target.subgroup_size / points) * profile.addition;
    }
    if (weights > 0.75 * profile.cache_bytes)
        busy = Estimate::max(busy, weights / profile.lone_bandwidth);
    return Estimate::max(alone, busy * groups / units);
}

Estimate pass_time_in_launches(const SequentialNest& loop, const Target& target) {
    const TargetProfile& profile = profile_of(target);
    Estimate time = (1 - kernels_per_stage) * profile.launch;
    for (const Nest& stage : loop.stages) {
        Estimate bytes = 0;
        bool has_rows = false;
        for (const NestBuffer& buffer : stage.buffers) {
            const LoopTensor& tensor = loop.tensors[buffer.value];
            has_rows |= tensor.row_stride.has_value();
            if (tensor.on_chip > 0) bytes += buffer.bytes();
        }
        Estimate work = least_work_of(stage) * (has_rows ? loop.rows : 1);
        if (is_product(stage)) {
            // A GEMM packs its operands, and on a GPU waits for each tile of them.
            work = Estimate::max(1.4 * work, least_work_of(stage) * product_cost(1, false));
            time += Estimate(stage.extents[reduced]) / 32 * profile.latency;
        }
        const Estimate busy =
            work * profile.addition +
            bytes * kernels_per_stage / (cache_speedup * profile.shared_bandwidth);
        // Short work stays on one unit.
        time += kernels_per_stage * profile.launch + busy / target.compute_units +
                Estimate::min(busy, profile.grain) * (1 - 1.0 / target.compute_units);
    }
    return time;
}

}  // namespace fusile::schedule
