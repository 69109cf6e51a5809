// On a GPU neighbouring threads read neighbouring memory, 16 bytes each where alignment allows,
// with several loads in flight before the first is used.

#include <algorithm>

#include "loops/channels.hpp"
#include "loops/factor.hpp"
#include "loops/lower/shared_buffer.hpp"
#include "loops/shifted_loads.hpp"
#include "schedule/policy/policy.hpp"

namespace fusile::schedule::gpu {
namespace {

constexpr int usual_group_size = 256;
constexpr int max_vector = 8;  // wider vectors take too many registers
// The bytes that a thread requests at once. At full occupancy, that hides the latency of memory.
constexpr std::int64_t bytes_in_flight = 32;
constexpr int max_unroll = 4;
constexpr double max_reuse = 4;
// A strided load finds its neighbours in the first-level cache, but each strided store goes
// further.
constexpr int strided_store_weight = 3;
// Code that costs more than this for one step is not unrolled further.
constexpr double cost_of_a_step = 1024;

// Rows are divided into tiles only if that leaves this share of the threads with work.
constexpr std::int64_t min_filled_percent = 75;

// How many elements of a row one thread holds in registers.
constexpr int held_elements = 16;
constexpr int held_nested_elements = 32;
// Shorter rows gain little from vectors, and each class of lengths needs another compile.
constexpr std::int64_t min_vector_row = 33;

// Peeling a row costs an extra step, and the row needs a thread for each peeled element.
constexpr std::int64_t min_peeled_row = 64 * max_vector;

// A row in registers is padded to a power of two of packs. The bound on compiles allows one more
// class of lengths, three quarters of this capacity, where the padding costs most.
constexpr int trimmed_capacity = 16;

constexpr std::int64_t min_long_column = 4096;

// The most steps that one thread adds in sequence in a float sum.
constexpr std::int64_t max_chain = 64;
// With fewer groups for each compute unit than the first number, a split reduction pays. It then
// aims for the second number.
constexpr std::int64_t few_groups = 4;
constexpr std::int64_t ample_groups = 32;
constexpr std::int64_t min_steps_per_chunk = 4;

constexpr std::int64_t min_rows_per_column_sum = 8;

int power_of_two_above(const Dim& count, int limit) {
    return 1 << estimated_value(ceil_log2(Dim::min(count, limit)));
}

// Chooses the widest access that suits most of the traffic along the lanes. Returns the bytes that
// are loaded for each element.
std::int64_t choose_vector(Schedule& schedule, const Nest& nest, const Target& target) {
    const Nest split_nest = apply_loop_splits(nest, schedule.loop_splits());
    const std::vector<Loops> inner = inner_dependence(split_nest);
    std::vector<const Term*> runs;
    std::int64_t widest = 1;
    std::int64_t loaded = 0;
    std::vector<bool> counted(split_nest.buffers.size());
    for (const Term& term : split_nest.terms) {
        if (!term.accesses_memory()) continue;
        const auto channels = channels_in_packs(split_nest, schedule, term, 2);
        if (channels.empty() && !is_aligned_run(split_nest, inner, term, schedule.lanes(), 1))
            continue;
        runs.push_back(&term);
        widest = std::max(widest, bytes_of(term.dtype));
        // An operand that is read many times, such as a bias, comes from a cache and does not
        // count.
        const bool is_streamed =
            max_reuse * Estimate(split_nest.buffers[term.buffer].size) >= split_nest.points(term);
        if (!term.writes() && is_streamed && !counted[term.buffer])
            loaded += bytes_of(term.dtype) * (channels.size() == 1 ? channels[0].stride : 1);
        counted[term.buffer] = true;
    }
    const int vector = std::clamp(target.access_bytes / static_cast<int>(widest), 1, max_vector);
    const auto gain_of = [&](const Term& term, int width, const graph::Index& alignment_offset) {
        if (!channels_in_packs(split_nest, schedule, term, width).empty()) return 1;
        if (is_aligned_run(split_nest, inner, term, schedule.lanes(), width, alignment_offset))
            return 1;
        if (term.writes()) return -strided_store_weight;
        return as_shifted_load(split_nest, inner, term, schedule.lanes(), width) ? 0 : -1;
    };
    // Net gain of vectorising at this width: accesses that stay contiguous, less those that become
    // strided.
    const auto net_gain = [&](int width, const graph::Index& alignment_offset = graph::Index()) {
        Estimate points = 0;
        for (const Term* term : runs)
            points += split_nest.points(*term) * gain_of(*term, width, alignment_offset);
        return points;
    };
    const Loop lanes = schedule.lanes();
    const LoopMapping& mapping = schedule[lanes];
    if (Estimate(nest.extents[schedule.lanes()]) >= min_vector_row) {
        if (net_gain(vector) > 0) {
            schedule.apply(Vectorise{lanes, vector});
        } else if (nest.stages() == 0 && vector > 2 && net_gain(vector / 2) > 0) {
            schedule.apply(Vectorise{lanes, vector / 2});
        }
    }
    const bool may_peel = vector > 1 && schedule.lanes() == reduced && !mapping.split.has_outer() &&
                          !nest.has_column_reduction() &&
                          known_at_most(min_peeled_row, mapping.split.inner) &&
                          target.max_group_size >= 2 * max_vector;
    for (const Term* term : runs) {
        if (!may_peel || mapping.vector > 1) break;
        const std::optional<graph::Index> alignment_offset =
            start_of_run(split_nest, *term, reduced);
        if (!alignment_offset || net_gain(vector, *alignment_offset) <= 0) continue;
        schedule.apply(PeelToAlign{lanes, *alignment_offset});
        schedule.apply(Vectorise{lanes, vector});
    }
    return std::max(loaded, widest);
}

int affordable(int unroll, const Nest& nest, int vector) {
    while (unroll > 1 && unroll * vector * nest.cost_of_terms() > cost_of_a_step) unroll /= 2;
    return unroll;
}

void tile_rows(Schedule& schedule, const Nest& nest, const Target& target, int group_size) {
    const Loop lanes = schedule.lanes();
    const LoopMapping& row = schedule[lanes];
    const bool is_nested = lanes >= nested;  // a barrier for each element would be too slow
    const int max_threads = is_nested ? target.subgroup_size : target.max_group_size;
    const int most_held =
        std::max((is_nested ? held_nested_elements : held_elements) / row.vector, 1);
    const Dim packs = row.split.outer * row.pieces_per_row();
    if (Estimate(packs) <= max_threads * most_held) {
        const int capacity = power_of_two_above(packs, max_threads * most_held);
        const bool is_short = row.vector == 1 && capacity >= trimmed_capacity &&
                              capacity <= target.subgroup_size && !is_nested;
        const int unroll = affordable(is_short ? 2 * max_unroll : std::min(most_held, max_unroll),
                                      nest, row.vector);
        schedule.apply(Bind{lanes, std::clamp(capacity / unroll, 1, max_threads)});
        const int held = capacity / row.threads;
        const bool is_trimmed = capacity == trimmed_capacity && held % 4 == 0 && row.vector == 1 &&
                                known_at_most(4 * packs, 3 * capacity);
        schedule.apply(Unroll{lanes, is_trimmed ? held / 4 * 3 : held});
    } else {
        // Passes after the first find the row in the cache only if few rows are in flight.
        schedule.apply(
            Bind{lanes, nest.passes() > 1 ? max_threads : std::min(max_threads, group_size)});
        schedule.apply(Unroll{
            lanes, affordable(row.vector == 1 ? 2 * max_unroll : max_unroll, nest, row.vector)});
        schedule.apply(ExitEarly{lanes});
        if (nest.passes() > 1 && !is_nested && !row.split.has_outer() &&
            row.threads >= group_size && !nest.has_column_reduction() &&
            !terms_to_cache(nest, row, target).empty())
            schedule.apply(CacheRows{});
    }
    schedule.apply(Bind{parallel, std::max(group_size / row.threads, 1)});
}

void tile_columns(Schedule& schedule, const Nest& nest, const Target& target, int group_size) {
    const LoopMapping& columns = schedule[parallel];
    schedule.apply(Bind{parallel, group_size});
    if (is_all_pairs(nest)) {
        schedule.apply(Unroll{
            parallel, affordable(std::max(max_unroll / columns.vector, 1), nest, columns.vector)});
        schedule.apply(ExitEarly{reduced});
    } else {
        const bool is_long = Estimate(nest.extents[reduced]) >= min_long_column;
        schedule.apply(Unroll{
            reduced, affordable(is_long ? 2 * max_unroll : max_unroll, nest, columns.vector)});
    }
    // An ordered scatter needs one thread for each column, and a short column is not worth a
    // barrier.
    const int subgroups = group_size / target.subgroup_size;
    if (nest.stages() == 0 || Estimate(nest.extents[reduced]) <= subgroups * max_unroll) return;
    const Dim packs = columns.split.outer * ceil_div(columns.split.inner, columns.vector);
    schedule.apply(Bind{parallel, power_of_two_above(packs, target.subgroup_size)});
    schedule.apply(Bind{reduced, group_size / columns.threads});
}

void tile_elements(Schedule& schedule, const Nest& nest, const Target& target, int group_size,
                   std::int64_t loaded_bytes) {
    const LoopMapping& mapping = schedule[parallel];
    schedule.apply(Bind{parallel, group_size});
    const bool is_strided =
        mapping.split.has_outer() && has_strided_access(nest, schedule.loop_splits());
    if (Estimate(mapping.units()) < (is_strided ? 1 : ample_groups) * target.compute_units) return;
    const Dim unroll =
        ceil_div(bytes_in_flight, loaded_bytes * mapping.vector * nest.extents[reduced]);
    if (!is_strided || mapping.vector == 1)  // a strided pack is several loads already
        schedule.apply(Unroll{parallel, affordable(power_of_two_above(unroll, 2 * max_unroll), nest,
                                                   mapping.vector)});
    if (!mapping.split.has_outer()) return;

    // Unroll less if that makes tiles fit: fewer loads in flight cost less than a division for
    // each.
    LoopMapping tiled = mapping;
    tiled.tile_rows = is_strided ? std::min(target.subgroup_size, group_size) : 1;
    for (; 4 * tiled.unroll >= mapping.unroll; tiled.unroll /= 2) {
        if (Estimate(tiled.units()) * tiled.unroll * min_filled_percent <=
            Estimate(mapping.units()) * mapping.unroll * 100) {
            schedule.apply(Unroll{parallel, tiled.unroll});
            return schedule.apply(loops::Tile{parallel, tiled.tile_rows});
        }
    }
}

void factor_if_long(Schedule& schedule, const Nest& nest, const Target& target) {
    if (!can_factor(nest)) return;
    const Dim groups = schedule[parallel].units();
    // A row whose steps are too few to give each unit one gets shorter steps.
    if (const LoopMapping& row = schedule[reduced];
        schedule.lanes() == reduced && row.unroll > 1 &&
        Estimate(row.units()) > 2 * min_steps_per_chunk &&
        Estimate(row.units() * groups) < target.compute_units)
        schedule.apply(Unroll{reduced, row.unroll / 2});
    const Dim steps = schedule[reduced].units();
    const Dim chain = rounds(nest) ? max_chain : steps;
    if (Estimate(steps) > chain || (Estimate(steps) > 2 * min_steps_per_chunk &&
                                    Estimate(groups) < few_groups * target.compute_units)) {
        const Dim wanted = ceil_div(ample_groups * target.compute_units, groups);
        // Each chunk of long columns stores a whole row of partial results, so those chunks are
        // longer.
        const bool is_long = schedule.lanes() == parallel && schedule[reduced].unroll > max_unroll;
        const std::int64_t usual = (is_long ? 2 : 1) * min_steps_per_chunk;
        // A small reduction is quickest with a group on every unit, however little each does. But a
        // chunk must span several elements, or the next kernel's rows would be as long as these.
        const Dim fewest =
            ceil_div(Dim(usual), schedule[reduced].threads * schedule[reduced].slots());
        const Dim least = clamped(steps * groups / target.compute_units, fewest, usual);
        schedule.apply(Factor{clamped(ceil_div(steps, wanted), least, chain)});
    }
    while (loops_too_long(nest, schedule, target) && Estimate(schedule.units_per_chunk()) > 1)
        schedule.apply(Factor{Dim::max(schedule.units_per_chunk() / 2, 1)});
}

void cache_columns(Schedule& schedule, const Nest& nest, const Target& target) {
    const LoopMapping& rows = schedule[parallel];
    const LoopMapping& row = schedule[reduced];
    const std::int64_t capacity = room_for(row.units() * row.threads * row.unroll * row.vector);
    // Each group adds partial results, so there are only as many groups as can run at once.
    const std::int64_t groups = std::max(target.max_group_size / schedule.group_size(), 2) *
                                std::int64_t{target.compute_units};
    if (schedule.lanes() != reduced || row.split.has_outer() ||
        Estimate(rows.units()) < min_rows_per_column_sum * groups ||
        capacity > shared_buffer_budget(target) / (rows.threads * nest.accumulator_bytes(parallel)))
        return;
    schedule.apply(CacheColumns{capacity});
    schedule.apply(
        Coarsen{ceil_div(rows.units(), round_up(ceil_div(rows.units(), max_chain), groups))});
    schedule.apply(Prefetch{1});
}

}  // namespace

bool has_long_chain(const Nest& /*nest*/, const Schedule& schedule) {
    return Estimate(schedule[reduced].units()) > 4 * max_chain;
}

void complete(Schedule& schedule, const Nest& nest, const Target& target) {
    const int group_size = std::min(usual_group_size, target.max_group_size);
    const std::int64_t loaded_bytes = choose_vector(schedule, nest, target);
    if (schedule.lanes() != parallel) {
        tile_rows(schedule, nest, target, group_size);
    } else if (schedule[reduced].style != LoopMapping::Style::unrolled) {
        tile_columns(schedule, nest, target, group_size);
    } else {
        tile_elements(schedule, nest, target, group_size, loaded_bytes);
    }
    if (nest.has_column_reduction()) cache_columns(schedule, nest, target);
    factor_if_long(schedule, nest, target);
}

}  // namespace fusile::schedule::gpu
