#include "schedule/cost/profitability.hpp"

#include <algorithm>

#include "schedule/cost/budget.hpp"
#include "schedule/policy/policy.hpp"

namespace fusile::schedule {
namespace {

// A longer reduction needs its own threads or groups, which a nested loop cannot have.
constexpr std::int64_t max_nested_extent = 2048;
// Below this many bytes, scattered accesses cost less than another kernel would.
constexpr double min_scattered_bytes = 256 << 10;

Estimate cost_of(const Nest& nest) {
    const Estimate read = nest.bytes_moved(false);
    const Estimate written = nest.bytes_moved(true);
    Estimate excess = 0;
    for (const NestBuffer& buffer : nest.buffers) {
        if (buffer.is_written) excess += Estimate::max(buffer.bytes() - usual_growth * read, 0);
    }
    return launch_cost + nest.work() + cost_per_byte * (read + written) +
           cost_per_excess_byte * excess;
}

bool nests_badly(const Nest& nest) {
    const auto is_beside = [](const Term& term) {
        return term.reduces(nested) && !term.is_in(reduced);
    };
    return !is_short(nest.extents[nested]) &&
           (Estimate(nest.extents[nested]) > max_nested_extent || nest.passes() > 1 ||
            std::ranges::any_of(nest.terms, is_beside));
}

// When a device ends a user's loop early, all of the kernel's results are wrong, but only those
// that depend on that loop report the error.
bool has_unwatched_result(const Nest& nest) {
    std::vector<bool> is_watched;
    for (const Term& term : nest.terms) {
        const auto& function = term.combiner ? term.combiner->function : term.function;
        is_watched.push_back(
            (function && function->has_loops) ||
            std::ranges::any_of(term.inputs, [&](int id) { return bool(is_watched[id]); }));
    }
    if (std::ranges::count(is_watched, true) == 0) return false;
    for (std::size_t id = 0; id < nest.terms.size(); ++id) {
        if (nest.terms[id].writes() && !is_watched[id]) return true;
    }
    return false;
}

// The bytes that an elementwise kernel accesses far apart. A tiled kernel has none, because a tile
// is read efficiently along both of its axes.
Estimate scattered_in(const Nest& nest, const Schedule& schedule) {
    return schedule.lanes() == parallel && schedule[parallel].tile_rows <= 1 &&
                   !nest.has(Term::Kind::reduce)
               ? scattered_bytes(nest, schedule.loop_splits())
               : Estimate(0);
}

// The work that falls to the busiest compute unit.
Estimate work_per_unit(const Nest& nest, const Schedule& schedule, const Target& target) {
    return nest.work() / Dim::min(schedule.groups(), target.compute_units);
}

}  // namespace

std::optional<Refusal> check_profitability(const Nest& merged, const Nest& a, const Nest& b,
                                           const Target& target, double allowance) {
    // One buffer is reserved for the status words, which report a bad index.
    if (merged.most_buffers() + 1 > target.max_buffers)
        return "together they pass the device's limit on buffers";
    if (nests_badly(merged)) return "their reductions run along different axes";
    const Schedule schedule = choose_schedule(merged, target);
    if (is_starved(merged, schedule, target))
        return "its reduction has to be split, so it is complete only when its kernel is";
    if (loops_too_long(merged, schedule, target))
        return "together they pass the device's limit on iterations";
    if (target.limits_loops() && has_unwatched_result(merged))
        return "a lambda's loops could use up the iterations that the device allows them both";
    if (merged.has_column_reduction() && !schedule.has<CacheColumns>())
        return "their reductions run along different axes";
    const Estimate saving = cost_of(a) + cost_of(b) - cost_of(merged);
    if (saving + allowance < 0)
        return "recomputing it for each use would cost more than storing it";
    if (const Estimate bytes = scattered_in(merged, schedule);
        bytes >= min_scattered_bytes && bytes > scattered_in(a, choose_schedule(a, target)) +
                                                    scattered_in(b, choose_schedule(b, target)))
        return "their memory lies along different axes";

    const bool is_narrow =
        !is_short(merged.extents[nested]) && Estimate(schedule.groups()) < target.compute_units;
    if (!schedule.is_factored() && !is_narrow) return std::nullopt;
    const Schedule of_a = choose_schedule(a, target);
    const Schedule of_b = choose_schedule(b, target);
    if (is_narrow && work_per_unit(merged, schedule, target) > work_per_unit(a, of_a, target) +
                                                                   work_per_unit(b, of_b, target) +
                                                                   unit_work_in_a_launch)
        return "together they would leave much of the device idle";
    if (schedule.is_factored() && !of_a.is_factored() && !of_b.is_factored() &&
        saving < idle_capacity(target))
        return "together they would have to be split, which saves no kernel";
    return std::nullopt;
}

}  // namespace fusile::schedule
