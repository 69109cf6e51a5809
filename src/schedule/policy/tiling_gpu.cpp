// On a GPU neighbouring threads read neighbouring memory, 16 bytes each where alignment allows,
// with several loads in flight before the first is used.

#include <algorithm>

#include "schedule/emit/shared_buffer.hpp"
#include "schedule/policy/tiling.hpp"

namespace fusile::schedule::gpu {
namespace {

constexpr int usual_group_size = 256;
constexpr int max_vector = 8;  // wider vectors take too many registers
// The bytes that a thread requests at once. At full occupancy, that hides the latency of memory.
constexpr std::int64_t bytes_in_flight = 32;
constexpr int max_unroll = 4;
constexpr double max_reuse = 4;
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
std::int64_t choose_vector(Tiling& tiling, const Nest& nest, const Target& target) {
    const Nest split_nest = apply_loop_splits(nest, tiling.loop_splits());
    const std::vector<Loops> inner = inner_dependence(split_nest);
    std::vector<const Term*> runs;
    std::int64_t widest = 1;
    std::int64_t loaded = 0;
    std::vector<bool> counted(split_nest.buffers.size());
    for (const Term& term : split_nest.terms) {
        if (term.kind == Term::Kind::accumulate) return bytes_of(term.dtype);
        if (!term.accesses_memory() || !is_aligned_run(split_nest, inner, term, tiling.lanes, 1))
            continue;
        runs.push_back(&term);
        widest = std::max(widest, bytes_of(term.dtype));
        // An operand that is read many times, such as a bias, comes from a cache and does not
        // count.
        const bool is_streamed =
            max_reuse * Estimate(split_nest.buffers[term.buffer].size) >= split_nest.points(term);
        if (!term.writes() && is_streamed && !counted[term.buffer]) loaded += bytes_of(term.dtype);
        counted[term.buffer] = true;
    }
    const int vector = std::clamp(target.access_bytes / static_cast<int>(widest), 1, max_vector);
    // Net gain of vectorising at this width: accesses that stay contiguous, less those that become
    // strided.
    const auto net_gain = [&](int width, const graph::Index& alignment_offset = graph::Index()) {
        Estimate points = 0;
        for (const Term* term : runs)
            points +=
                split_nest.points(*term) *
                (is_aligned_run(split_nest, inner, *term, tiling.lanes, width, alignment_offset)
                     ? 1
                     : -1);
        return points;
    };
    LoopMapping& mapping = tiling.mappings[tiling.lanes];
    if (Estimate(nest.extents[tiling.lanes]) >= min_vector_row) {
        if (net_gain(vector) > 0) {
            mapping.vector = vector;
        } else if (nest.stages() == 0 && vector > 2 && net_gain(vector / 2) > 0) {
            mapping.vector = vector / 2;
        }
    }
    const bool may_peel = vector > 1 && tiling.lanes == reduced && !mapping.split.has_outer() &&
                          !nest.has_column_reduction() &&
                          known_at_most(min_peeled_row, mapping.split.inner) &&
                          target.max_group_size >= 2 * max_vector;
    for (const Term* term : runs) {
        if (!may_peel || mapping.vector > 1) break;
        const std::optional<graph::Index> alignment_offset =
            start_of_run(split_nest, *term, reduced);
        if (!alignment_offset || net_gain(vector, *alignment_offset) <= 0) continue;
        mapping.alignment_offset = alignment_offset;
        mapping.vector = vector;
    }
    return std::max(loaded, widest);
}

int affordable(int unroll, const Nest& nest, int vector) {
    while (unroll > 1 && unroll * vector * nest.cost_of_terms() > cost_of_a_step) unroll /= 2;
    return unroll;
}

void tile_rows(Tiling& tiling, const Nest& nest, const Target& target, int group_size) {
    LoopMapping& row = tiling.mappings[tiling.lanes];
    const bool is_nested = tiling.lanes == nested;  // a barrier for each element would be too slow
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
        row.threads = std::clamp(capacity / unroll, 1, max_threads);
        row.unroll = capacity / row.threads;
        if (capacity == trimmed_capacity && row.unroll % 4 == 0 && row.vector == 1 &&
            known_at_most(4 * packs, 3 * capacity))
            row.unroll = row.unroll / 4 * 3;
    } else {
        // Passes after the first find the row in the cache only if few rows are in flight.
        row.threads = nest.passes() > 1 ? max_threads : std::min(max_threads, group_size);
        row.unroll = affordable(row.vector == 1 ? 2 * max_unroll : max_unroll, nest, row.vector);
        row.is_exact = true;
        tiling.caches_rows = nest.passes() > 1 && !is_nested && !row.split.has_outer() &&
                             row.threads >= group_size && !nest.has_column_reduction() &&
                             !terms_to_cache(nest, row, target).empty();
    }
    tiling.mappings[parallel].threads = std::max(group_size / row.threads, 1);
}

void tile_columns(Tiling& tiling, const Nest& nest, const Target& target, int group_size) {
    LoopMapping& columns = tiling.mappings[parallel];
    LoopMapping& rows = tiling.mappings[reduced];
    columns.threads = group_size;
    if (is_all_pairs(nest)) {
        columns.unroll = affordable(std::max(max_unroll / columns.vector, 1), nest, columns.vector);
        rows.is_exact = true;
    } else {
        rows.unroll = affordable(
            Estimate(nest.extents[reduced]) >= min_long_column ? 2 * max_unroll : max_unroll, nest,
            columns.vector);
    }
    // An ordered scatter needs one thread for each column, and a short column is not worth a
    // barrier.
    const int subgroups = group_size / target.subgroup_size;
    if (nest.stages() == 0 || Estimate(nest.extents[reduced]) <= subgroups * max_unroll) return;
    const Dim packs = columns.split.outer * ceil_div(columns.split.inner, columns.vector);
    columns.threads = power_of_two_above(packs, target.subgroup_size);
    rows.threads = group_size / columns.threads;
}

void tile_elements(Tiling& tiling, const Nest& nest, const Target& target, int group_size,
                   std::int64_t loaded_bytes) {
    LoopMapping& mapping = tiling.mappings[parallel];
    mapping.threads = group_size;
    const bool is_strided =
        mapping.split.has_outer() && has_strided_access(nest, tiling.loop_splits());
    if (Estimate(mapping.units()) < (is_strided ? 1 : ample_groups) * target.compute_units) return;
    const Dim unroll =
        ceil_div(bytes_in_flight, loaded_bytes * mapping.vector * nest.extents[reduced]);
    mapping.unroll = affordable(power_of_two_above(unroll, 2 * max_unroll), nest, mapping.vector);
    if (is_strided && mapping.vector > 1) mapping.unroll = 1;  // a strided pack is several loads
    if (!mapping.split.has_outer()) return;

    // Unroll less if that makes tiles fit: fewer loads in flight cost less than a division for
    // each.
    LoopMapping tiled = mapping;
    tiled.tile_rows = is_strided ? std::min(target.subgroup_size, group_size) : 1;
    for (; 4 * tiled.unroll >= mapping.unroll; tiled.unroll /= 2) {
        if (Estimate(tiled.units()) * tiled.unroll * min_filled_percent <=
            Estimate(mapping.units()) * mapping.unroll * 100) {
            mapping = tiled;
            return;
        }
    }
}

void split_reduction_if_long(Tiling& tiling, const Nest& nest, const Target& target) {
    const Dim steps = tiling.mappings[reduced].units();
    const Dim groups = tiling.mappings[parallel].units();
    const Dim chain = rounds(nest) ? max_chain : steps;
    tiling.units_per_chunk = steps;
    if (!can_split_reduction(nest)) {
        const bool is_narrow = Estimate(steps) > max_chain / 2.0 &&
                               Estimate(groups * few_groups) < target.compute_units;
        tiling.is_starved = nest.stages() > 0 && (Estimate(steps) > 4 * chain || is_narrow);
    } else if (Estimate(steps) > chain || (Estimate(steps) > 2 * min_steps_per_chunk &&
                                           Estimate(groups) < few_groups * target.compute_units)) {
        const Dim wanted = ceil_div(ample_groups * target.compute_units, groups);
        // Each chunk of long columns stores a whole row of partial results, so those chunks are
        // longer.
        const bool is_long =
            tiling.lanes == parallel && tiling.mappings[reduced].unroll > max_unroll;
        const std::int64_t least = (is_long ? 2 : 1) * min_steps_per_chunk;
        tiling.units_per_chunk = clamped(ceil_div(steps, wanted), least, chain);
    }
}

void tile_column_reductions(Tiling& tiling, const Nest& nest, const Target& target) {
    const LoopMapping& rows = tiling.mappings[parallel];
    const LoopMapping& row = tiling.mappings[reduced];
    const std::int64_t capacity = room_for(row.units() * row.threads * row.unroll * row.vector);
    // Each group adds partial results, so there are only as many groups as can run at once.
    const std::int64_t groups = std::max(target.max_group_size / tiling.group_size(), 2) *
                                std::int64_t{target.compute_units};
    if (tiling.lanes != reduced || row.split.has_outer() ||
        Estimate(rows.units()) < min_rows_per_column_sum * groups ||
        capacity > shared_buffer_budget(target) / (rows.threads * nest.accumulator_bytes(parallel)))
        return;
    tiling.column_capacity = capacity;
    tiling.units_per_group =
        ceil_div(rows.units(), round_up(ceil_div(rows.units(), max_chain), groups));
    tiling.prefetching_pass = 1;
}

}  // namespace

void tile(Tiling& tiling, const Nest& nest, const Target& target) {
    const int group_size = std::min(usual_group_size, target.max_group_size);
    const std::int64_t loaded_bytes = choose_vector(tiling, nest, target);
    if (tiling.lanes != parallel) {
        tile_rows(tiling, nest, target, group_size);
    } else if (tiling.mappings[reduced].style != LoopMapping::Style::unrolled) {
        tile_columns(tiling, nest, target, group_size);
    } else {
        tile_elements(tiling, nest, target, group_size, loaded_bytes);
    }
    if (nest.has_column_reduction()) tile_column_reductions(tiling, nest, target);
    split_reduction_if_long(tiling, nest, target);
    while (can_split_reduction(nest) && loops_too_long(nest, tiling, target) &&
           Estimate(tiling.units_per_chunk) > 1) {
        tiling.units_per_chunk = Dim::max(tiling.units_per_chunk / 2, 1);
    }
}

}  // namespace fusile::schedule::gpu
