#include "schedule/cost/model.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "loops/blocking.hpp"
#include "loops/borders.hpp"
#include "loops/channels.hpp"
#include "schedule/cost/accesses.hpp"
#include "schedule/cost/blocks.hpp"
#include "schedule/policy/blocks.hpp"
#include "schedule/policy/policy.hpp"

namespace fusile::schedule {
namespace {

// For each term, how many passes over the reduced loop compute it.
std::vector<int> passes_of_terms(const Nest& nest, const Schedule& schedule) {
    std::vector<int> counts(nest.terms.size(), 1);
    if (nest.passes() < 2 || schedule.has<CacheRows>() || schedule[reduced].is_resident())
        return counts;
    std::vector<std::uint64_t> passes(nest.terms.size());  // a bit for each
    for (auto id = std::ssize(nest.terms) - 1; id >= 0; --id) {
        const Term& term = nest.terms[id];
        if (term.reduces(reduced)) passes[id] = std::uint64_t{1} << (term.stage - 1) % 64;
        if (term.writes()) passes[id] = std::uint64_t{1} << term.stage % 64;
        for (const int input : term.inputs) {
            if (nest.terms[input].is_in(reduced)) passes[input] |= passes[id];
        }
        counts[id] = std::max(std::popcount(passes[id]), 1);
    }
    return counts;
}

// The lanes that go through the code of these loops, idle ones included. The threads of any other
// loop all compute the same values.
Estimate lanes_in(const Nest& nest, const Schedule& schedule, Loops loops) {
    Estimate lanes = 1;
    for (const Loop loop : nest.loops()) {
        const LoopMapping& mapping = schedule[loop];
        if ((loops & only(loop)) == 0) {
            lanes *= mapping.threads;
        } else if (mapping.style == LoopMapping::Style::runs && mapping.threads > 1) {
            lanes *= mapping.split.outer * Estimate::max(mapping.split.inner, mapping.threads);
        } else {
            lanes *= nest.extents[loop];
        }
    }
    return lanes;
}

Estimate additions_of(const Nest& nest, const Schedule& schedule, const Target& target,
                      std::span<const int> passes) {
    const int shuffles = std::bit_width(static_cast<unsigned>(
                             std::min(schedule.threads_per_reduction(), target.subgroup_size))) -
                         1;
    std::map<Loops, double> costs;  // by the loops around the terms
    for (std::size_t id = 0; const Term& term : nest.terms) {
        const auto words = static_cast<double>(std::max<std::int64_t>(bytes_of(term.dtype) / 4, 1));
        const bool is_packed = term.accesses_memory() && term.is_in(schedule.lanes());
        const int pack = is_packed ? schedule[schedule.lanes()].vector : 1;
        costs[loops_around(term)] += cost_of(term) * words * passes[id++] / pack;
        if (term.reduces(schedule.cross_thread_loop()))
            costs[term.loops] += shuffles * (cost_of(term) + load_cost);
    }
    Estimate additions = 0;
    for (const auto& [loops, cost] : costs) additions += cost * lanes_in(nest, schedule, loops);
    // One instruction takes several vectors' worth of narrow lanes.
    const bool is_wide =
        target.processor == Processor::cpu && schedule.group_size() > target.subgroup_size;
    return is_wide ? additions * std::min(static_cast<double>(widest_value(nest)) / 4, 1.0)
                   : additions;
}

// Later passes read a row from memory again, unless what a group goes through stays in its cache.
Estimate bytes_read_again(const Nest& nest, const Schedule& schedule, const Target& target,
                          std::span<const int> passes) {
    std::int64_t of_an_element = 0;
    std::int64_t again = 0;
    for (std::size_t id = 0; id < nest.terms.size(); ++id) {
        const Term& term = nest.terms[id];
        if (term.kind != Term::Kind::load || !term.is_in(parallel) || !term.is_in(reduced))
            continue;
        of_an_element += bytes_of(term.dtype);
        again += bytes_of(term.dtype) * (passes[id] - 1);
    }
    if (again == 0) return 0;
    const Estimate elements = Estimate(nest.extents[parallel]) * nest.extents[reduced];
    const Estimate of_a_unit = elements * Dim(of_an_element) / schedule[parallel].units();
    return elements * Dim(again) * Estimate::min(of_a_unit / profile_of(target).cache_bytes, 1);
}

// A step waits only for data that is new. Where each load follows the rows or the positions but not
// both, as for all pairs, other threads or earlier steps have brought it.
Estimate steps_of_a_thread(const Nest& nest, const Schedule& schedule,
                           std::span<const int> passes) {
    const auto is_new = [](const Term& term) {
        return term.accesses_memory() && term.is_in(parallel) && term.is_in(reduced);
    };
    const auto is_of_a_row = [](const Term& term) {
        return term.kind == Term::Kind::load && term.is_in(parallel) && term.is_in(nested);
    };
    const bool is_at_hand = is_all_pairs(nest) || (std::ranges::none_of(nest.terms, is_new) &&
                                                   std::ranges::any_of(nest.terms, is_of_a_row));
    // A group that prefetches its next rows waits only for the first.
    Estimate steps = schedule.has<Prefetch>() ? 1 : schedule.units_per_group();
    if (!is_at_hand) steps *= Estimate(schedule.units_per_chunk()) * std::ranges::max(passes);
    for (const Loop loop : nest.inner_loops()) steps *= schedule[loop].units();
    return steps;
}

Demand demand_of_loops(const Nest& nest, const Schedule& schedule, const Target& target) {
    const TargetProfile& profile = profile_of(target);
    const std::vector<int> passes = passes_of_terms(nest, schedule);
    return {.arithmetic = additions_of(nest, schedule, target, passes) * profile.addition,
            .scattered = nest.has(Term::Kind::coordinate)
                             ? scattered_time(with_coordinates_unfolded(nest), schedule, target)
                             : scattered_time(nest, schedule, target),
            .bytes = nest.bytes_moved(false) + nest.bytes_moved(true) +
                     bytes_read_again(nest, schedule, target, passes),
            .groups = schedule.groups(),
            .steps = profile.latency > 0 ? steps_of_a_thread(nest, schedule, passes) : 0};
}

}  // namespace

Demand least_demand_of(const Nest& nest, const Target& target) {
    if (const auto blocks = choose_blocks(nest, target)) return demand_of(nest, *blocks, target);
    const int widest_pack = std::max(target.access_bytes, 1);
    return {.arithmetic = nest.work() * (profile_of(target).addition / widest_pack),
            .bytes = nest.bytes_moved(false) + nest.bytes_moved(true),
            .groups = target.compute_units};
}

Demand demand_of(const Nest& nest, const Schedule& schedule, const Target& target) {
    Demand demand =
        (is_blocked(schedule) ? demand_of_blocks : demand_of_loops)(nest, schedule, target);

    // Partial results are written, and a second kernel reads and combines them.
    if (nest.has_column_reduction()) {
        demand.launches += 1;
        demand.bytes += demand.groups * nest.extents[reduced] *
                        Dim(2 * schedule[parallel].threads * nest.accumulator_bytes(parallel));
    } else if (schedule.has<Factor>()) {
        const Estimate more_chunks = schedule.chunks() - 1;
        demand.launches += Estimate::min(more_chunks, 1);
        demand.bytes +=
            more_chunks * nest.extents[parallel] * Dim(2 * nest.accumulator_bytes(reduced));
    }
    return demand;
}

Estimate estimate_time(const Demand& demand, const Target& target) {
    const TargetProfile& profile = profile_of(target);
    const Estimate computing = demand.arithmetic + demand.scattered;
    const Estimate moving = demand.bytes / profile.lone_bandwidth;
    const Estimate on_one_unit =
        Estimate::max(computing, moving) + profile.exposed_share * Estimate::min(computing, moving);
    const Estimate busy_units = Estimate::min(Estimate::min(demand.groups, target.compute_units),
                                              1 + on_one_unit / profile.grain);
    const Estimate of_the_units = on_one_unit / busy_units + demand.steps * profile.latency;
    const Estimate of_memory = demand.bytes / (profile.shared_bandwidth * target.compute_units);
    return demand.launches * profile.launch + Estimate::max(of_the_units, of_memory);
}

}  // namespace fusile::schedule
