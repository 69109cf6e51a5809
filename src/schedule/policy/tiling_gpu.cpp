// On a GPU neighbouring invocations read neighbouring memory, 16 bytes each where alignment allows,
// with several loads in flight before the first is used.

#include <algorithm>

#include "schedule/emit/shelf.hpp"
#include "schedule/policy/tiling.hpp"

namespace fusile::schedule::gpu {
namespace {

constexpr int usual_group_size = 256;
constexpr int max_vector = 8;  // wider, and the elements crowd the registers
// Bytes that an invocation asks for at once. With every unit full, that covers memory's latency.
constexpr std::int64_t bytes_in_flight = 32;
constexpr int max_unroll = 4;
constexpr double max_reuse = 4;
// Code that costs more than this for one step is not unrolled further.
constexpr double cost_of_a_step = 1024;

// Rows are cut into tiles if this many of the invocations still have work.
constexpr std::int64_t min_filled_percent = 75;

// Elements of a row that one invocation holds in registers.
constexpr int held_elements = 16;
constexpr int held_nested_elements = 32;
// Shorter rows gain little from vectors, and each class of length is another compile.
constexpr std::int64_t min_vector_row = 33;

// Peeling a row costs a step, and its team needs a member for each element peeled.
constexpr std::int64_t min_peeled_row = 64 * max_vector;

// A row is held in a power of two of packs. The bound on compiles leaves room for one class
// between, and idle slots cost most in the shortest rows that fill several invocations.
constexpr int trimmed_capacity = 16;

constexpr std::int64_t min_deep_column = 4096;

// Steps of one invocation in a float sum.
constexpr std::int64_t max_chain = 64;
// Groups for each compute unit: below the first a split pays, and it aims at the second.
constexpr std::int64_t few_groups = 4;
constexpr std::int64_t ample_groups = 32;
constexpr std::int64_t min_steps_per_split = 4;

constexpr std::int64_t min_folded_rows = 8;

int power_of_two_above(const Dim& count, int limit) {
    return 1 << estimated_value(ceil_log2(Dim::min(count, limit)));
}

// The widest access that suits most of the traffic along the lanes. Returns the bytes loaded per
// element.
std::int64_t choose_vector(Tiling& tiling, const Nest& nest, const Target& target) {
    const Nest cut = apply_cuts(nest, tiling.cuts());
    const std::vector<Loops> inner = inner_dependence(cut);
    std::vector<const Term*> runs;
    std::int64_t widest = 1;
    std::int64_t loaded = 0;
    std::vector<bool> counted(cut.buffers.size());
    for (const Term& term : cut.terms) {
        if (term.kind == Term::Kind::accumulate) return bytes_of(term.dtype);
        if (!term.accesses_memory() || !is_aligned_run(cut, inner, term, tiling.lanes, 1)) continue;
        runs.push_back(&term);
        widest = std::max(widest, bytes_of(term.dtype));
        // What is read over and over, as a bias is, comes from a cache.
        const bool is_streamed =
            max_reuse * Estimate(cut.buffers[term.buffer].size) >= cut.points(term);
        if (!term.writes() && is_streamed && !counted[term.buffer]) loaded += bytes_of(term.dtype);
        counted[term.buffer] = true;
    }
    const int vector = std::clamp(target.access_bytes / static_cast<int>(widest), 1, max_vector);
    // Of the aligned accesses over those that would become strided.
    const auto lead = [&](int width, const graph::Index& phase = graph::Index()) {
        Estimate points = 0;
        for (const Term* term : runs)
            points += cut.points(*term) *
                      (is_aligned_run(cut, inner, *term, tiling.lanes, width, phase) ? 1 : -1);
        return points;
    };
    Walk& walk = tiling.walks[tiling.lanes];
    if (Estimate(nest.extents[tiling.lanes]) >= min_vector_row) {
        if (lead(vector) > 0) {
            walk.vector = vector;
        } else if (nest.stages() == 0 && vector > 2 && lead(vector / 2) > 0) {
            walk.vector = vector / 2;
        }
    }
    const bool may_peel = vector > 1 && tiling.lanes == reduced && !walk.cut.has_outer() &&
                          !nest.folds() && known_at_most(min_peeled_row, walk.cut.inner) &&
                          target.max_group_size >= 2 * max_vector;
    for (const Term* term : runs) {
        if (!may_peel || walk.vector > 1) break;
        const std::optional<graph::Index> phase = start_of_run(cut, *term, reduced);
        if (!phase || lead(vector, *phase) <= 0) continue;
        walk.phase = phase;
        walk.vector = vector;
    }
    return std::max(loaded, widest);
}

int affordable(int unroll, const Nest& nest, int vector) {
    while (unroll > 1 && unroll * vector * nest.cost_of_terms() > cost_of_a_step) unroll /= 2;
    return unroll;
}

void tile_rows(Tiling& tiling, const Nest& nest, const Target& target, int group_size) {
    Walk& row = tiling.walks[tiling.lanes];
    const bool is_nested = tiling.lanes == nested;  // a barrier for each element would be too slow
    const int largest_team = is_nested ? target.subgroup_size : target.max_group_size;
    const int most_held =
        std::max((is_nested ? held_nested_elements : held_elements) / row.vector, 1);
    const Dim packs = row.cut.outer * row.pieces_per_row();
    if (Estimate(packs) <= largest_team * most_held) {
        const int capacity = power_of_two_above(packs, largest_team * most_held);
        const bool is_short = row.vector == 1 && capacity >= trimmed_capacity &&
                              capacity <= target.subgroup_size && !is_nested;
        const int unroll = affordable(is_short ? 2 * max_unroll : std::min(most_held, max_unroll),
                                      nest, row.vector);
        row.members = std::clamp(capacity / unroll, 1, largest_team);
        row.unroll = capacity / row.members;
        if (capacity == trimmed_capacity && row.unroll % 4 == 0 && row.vector == 1 &&
            known_at_most(4 * packs, 3 * capacity))
            row.unroll = row.unroll / 4 * 3;
    } else {
        // Passes after the first find the row in the cache only if few rows are in flight.
        row.members = nest.passes() > 1 ? largest_team : std::min(largest_team, group_size);
        row.unroll = affordable(row.vector == 1 ? 2 * max_unroll : max_unroll, nest, row.vector);
        row.is_exact = true;
        tiling.stashes = nest.passes() > 1 && !is_nested && !row.cut.has_outer() &&
                         row.members >= group_size && !nest.folds() &&
                         !terms_to_stash(nest, row, target).empty();
    }
    tiling.walks[parallel].members = std::max(group_size / row.members, 1);
}

void tile_columns(Tiling& tiling, const Nest& nest, const Target& target, int group_size) {
    Walk& columns = tiling.walks[parallel];
    Walk& rows = tiling.walks[reduced];
    columns.members = group_size;
    if (pairs_rows_with_positions(nest)) {
        columns.unroll = affordable(std::max(max_unroll / columns.vector, 1), nest, columns.vector);
        rows.is_exact = true;
    } else {
        rows.unroll = affordable(
            Estimate(nest.extents[reduced]) >= min_deep_column ? 2 * max_unroll : max_unroll, nest,
            columns.vector);
    }
    // An ordered scatter goes down a column alone, and a short column is not worth a barrier.
    const int team = group_size / target.subgroup_size;
    if (nest.stages() == 0 || Estimate(nest.extents[reduced]) <= team * max_unroll) return;
    const Dim packs = columns.cut.outer * ceil_div(columns.cut.inner, columns.vector);
    columns.members = power_of_two_above(packs, target.subgroup_size);
    rows.members = group_size / columns.members;
}

void tile_elements(Tiling& tiling, const Nest& nest, const Target& target, int group_size,
                   std::int64_t loaded_bytes) {
    Walk& walk = tiling.walks[parallel];
    walk.members = group_size;
    const bool is_crosswise = walk.cut.has_outer() && has_crosswise_access(nest, tiling.cuts());
    if (Estimate(walk.units()) < (is_crosswise ? 1 : ample_groups) * target.compute_units) return;
    const Dim unroll =
        ceil_div(bytes_in_flight, loaded_bytes * walk.vector * nest.extents[reduced]);
    walk.unroll = affordable(power_of_two_above(unroll, 2 * max_unroll), nest, walk.vector);
    if (is_crosswise && walk.vector > 1) walk.unroll = 1;  // a pack's crosswise loads are several
    if (!walk.cut.has_outer()) return;

    // Fewer loads in flight cost less than a division for each, if that is what makes tiles fit.
    Walk tiled = walk;
    tiled.tile_rows = is_crosswise ? std::min(target.subgroup_size, group_size) : 1;
    for (; 4 * tiled.unroll >= walk.unroll; tiled.unroll /= 2) {
        if (Estimate(tiled.units()) * tiled.unroll * min_filled_percent <=
            Estimate(walk.units()) * walk.unroll * 100) {
            walk = tiled;
            return;
        }
    }
}

void split_if_long(Tiling& tiling, const Nest& nest, const Target& target) {
    const Dim steps = tiling.walks[reduced].units();
    const Dim groups = tiling.walks[parallel].units();
    const Dim chain = rounds(nest) ? max_chain : steps;
    tiling.units_per_split = steps;
    if (!can_split(nest)) {
        const bool is_narrow =
            Estimate(steps) > max_chain / 2 && Estimate(groups * few_groups) < target.compute_units;
        tiling.is_starved = nest.stages() > 0 && (Estimate(steps) > 4 * chain || is_narrow);
    } else if (Estimate(steps) > chain || (Estimate(steps) > 2 * min_steps_per_split &&
                                           Estimate(groups) < few_groups * target.compute_units)) {
        const Dim wanted = ceil_div(ample_groups * target.compute_units, groups);
        // Each split of deep columns leaves a whole row of partial results.
        const bool is_deep = tiling.lanes == parallel && tiling.walks[reduced].unroll > max_unroll;
        const std::int64_t least = (is_deep ? 2 : 1) * min_steps_per_split;
        tiling.units_per_split = clamped(ceil_div(steps, wanted), least, chain);
    }
}

void fold(Tiling& tiling, const Nest& nest, const Target& target) {
    const Walk& rows = tiling.walks[parallel];
    const Walk& row = tiling.walks[reduced];
    const std::int64_t capacity = room_for(row.units() * row.members * row.unroll * row.vector);
    // The partial results grow with the groups, so there are just as many as run at once.
    const std::int64_t groups = std::max(target.max_group_size / tiling.group_size(), 2) *
                                std::int64_t{target.compute_units};
    if (tiling.lanes != reduced || row.cut.has_outer() ||
        Estimate(rows.units()) < min_folded_rows * groups ||
        capacity > shelf_bytes(target) / (rows.members * nest.bytes_of_sums(parallel)))
        return;
    tiling.fold_capacity = capacity;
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
    } else if (tiling.walks[reduced].style != Walk::Style::unrolled) {
        tile_columns(tiling, nest, target, group_size);
    } else {
        tile_elements(tiling, nest, target, group_size, loaded_bytes);
    }
    if (nest.folds()) fold(tiling, nest, target);
    split_if_long(tiling, nest, target);
    while (can_split(nest) && loops_too_long(nest, tiling, target) &&
           Estimate(tiling.units_per_split) > 1) {
        tiling.units_per_split = Dim::max(tiling.units_per_split / 2, 1);
    }
}

}  // namespace fusile::schedule::gpu
