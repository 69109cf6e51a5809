// On an H100 a grid barrier takes a microsecond, as does the gap between two kernels of a CUDA
// graph. What a resident grid saves is the five microseconds of testing a condition, the kernels of
// one group, and the launches of a call that has no graph. It also runs fewer groups at once than a
// launch would, so it pays only where each kernel of the body is over in a few microseconds.

#include "schedule/policy/residency.hpp"

#include <algorithm>

#include "schedule/cost/profile.hpp"

namespace fusile::schedule {
namespace {

// Fewer do not pay for copying the state in and out.
constexpr std::int64_t min_resident_passes = 4;
// A launch then takes some milliseconds, which neither an interrupt nor a display minds.
constexpr std::int64_t phases_per_launch = 2048;

// Each group adds to the time of a grid barrier, and this many hide enough latency.
constexpr std::int64_t resident_threads_per_unit = 512;
// How many of a phase's groups a resident one may take in turn, waiting for memory each time: in a
// loop with a condition, in a counted one, and in a counted one that has no kernel of one group.
constexpr double max_conditional_rounds = 8;
constexpr double max_counted_rounds = 2;
constexpr double max_plain_rounds = 0.5;
// The same for a resident group that is alone. Without grid barriers it has no quicker rival.
constexpr double max_rounds_beside_grid = 4;
constexpr double max_rounds_without_grid = 16;
// The additions that a resident group may do in a phase: several microseconds' worth.
constexpr double max_group_work = 1 << 19;
// The additions that one group does in the time that a grid barrier takes.
constexpr double group_work_in_a_barrier = 1 << 17;

// Across a grid, shared memory is for scalars and short vectors, such as a solver's norms.
constexpr std::int64_t max_replicated_tensor_bytes = 1 << 10;
constexpr double max_replicated_read_bytes = 16 << 10;

// The host waits for a condition for about this many nanoseconds. Shorter passes are started
// several at once, of which about half are idle at the loop's end.
constexpr double wait_time = 50'000;
constexpr int predicated_passes = 8;

}  // namespace

std::optional<Residency> choose_residency(const PlannedLoop& loop, const Target& target) {
    const Draft& body = loop.body;
    if (body.kernels.empty() || (loop.count && Estimate(*loop.count) < min_resident_passes))
        return std::nullopt;
    const int group_size =
        std::ranges::max_element(body.kernels, {}, &ir::Kernel::group_size)->group_size;
    const std::int64_t most_groups =
        target.compute_units * std::max<std::int64_t>(resident_threads_per_unit / group_size, 1);

    Residency residency{.passes_per_launch = std::max<std::int64_t>(
                            phases_per_launch / std::ssize(body.kernels), 1)};
    Dim widest = 1;
    bool has_lone_group = false;
    for (const runtime::Step& step : body.plan.steps) {
        const auto* launch = std::get_if<runtime::LaunchStep>(&step);
        if (launch == nullptr) return std::nullopt;
        const Dim groups =
            ceil_div(launch->groups * body.kernels[launch->kernel].group_size, group_size);
        const Estimate work = launch->work;
        const Estimate work_per_group = work / Dim::min(groups, most_groups);
        if (work_per_group > max_group_work) return std::nullopt;
        residency.spans_grid |= work - work_per_group > group_work_in_a_barrier;
        has_lone_group |= Estimate(groups) <= 1;
        widest = Dim::max(widest, groups);
    }
    residency.spans_grid |=
        Estimate(widest) >
        (target.features.grid_barriers ? max_rounds_beside_grid : max_rounds_without_grid);
    const double max_rounds = !loop.count      ? max_conditional_rounds
                              : has_lone_group ? max_counted_rounds
                                               : max_plain_rounds;
    if (residency.spans_grid && Estimate(widest) > max_rounds * static_cast<double>(most_groups))
        return std::nullopt;
    if (residency.spans_grid) residency.groups = Dim::min(widest, most_groups);
    residency.max_shared_tensor_bytes =
        residency.spans_grid ? max_replicated_tensor_bytes : target.shared_bytes / 4;
    residency.max_replicated_bytes = max_replicated_read_bytes;
    return residency;
}

int passes_between_waits(const PlannedLoop& loop, const Target& target) {
    if (loop.count || loop.counter || target.processor == Processor::cpu ||
        target.features.reads_conditions)
        return 1;
    const TargetProfile& profile = profile_of(target);
    Estimate unit_time = 0;
    for (const StepReport& report : loop.body.reports)
        unit_time += (report.bytes_read + report.bytes_written) / profile.shared_bandwidth;
    for (const runtime::Step& step : loop.body.plan.steps) {
        if (const auto* launch = std::get_if<runtime::LaunchStep>(&step))
            unit_time += Estimate(launch->work) * profile.addition;
    }
    return unit_time < wait_time * target.compute_units ? predicated_passes : 1;
}

}  // namespace fusile::schedule
