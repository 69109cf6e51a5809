// On a CPU a group is one vector of lanes, or a few. It goes through long runs of memory, so that
// the prefetchers keep up, and the cores share the groups.

#include <algorithm>
#include <bit>

#include "schedule/policy/tiling.hpp"

namespace fusile::schedule::cpu {
namespace {

// Independent vectors in one step hide the latency of a sum, and the loop's own cost. Past this
// cost the core overlaps enough by itself, and more code only takes longer to compile.
constexpr double cost_of_a_step = 56;
constexpr int max_unroll = 4;

// Shorter runs would spend much of a wider group on their ends.
constexpr std::int64_t min_widened_run = 1024;

// A float sum is a chain of steps within a run and then a chain of runs. Both are kept short.
constexpr std::int64_t steps_per_run = 64;
constexpr std::int64_t max_chain = 256;

// Elements of one group: enough to hide its set-up, few enough to share out well.
constexpr std::int64_t map_run = 8192;
constexpr std::int64_t elements_per_split = 32768;

// A transposed operand is turned a tile at a time, which stays in the second-level cache.
// Its lines, which are the tile's columns, are the ones to keep long.
constexpr int max_tile_rows = 256;
constexpr std::int64_t tile_columns = 64;

// Shorter rows would have too many of their cache lines peeled off.
constexpr std::int64_t min_peeled_row = 256;
constexpr std::int64_t min_folded_rows = 16;

// More than this is not in the cores' own caches.
constexpr std::int64_t min_prefetched_bytes = 4 << 20;

// A core's prefetchers follow each stream only so far ahead, so several get more out of memory.
constexpr int row_strands = 8;
constexpr std::int64_t min_stranded_bytes = 1 << 20;

// A sweep's sums stay in the first-level cache. Each is loaded and stored once for `sweep_rows`
// rows.
constexpr std::int64_t max_sweep_run = 4096;
constexpr std::int64_t min_sweep_run = 64;
constexpr int sweep_rows = 8;
constexpr std::int64_t sweep_rows_per_split = 256;

int unroll_for(const Nest& nest, Loop loop) {
    double cost = 0;
    for (const Term& term : nest.terms)
        cost += term.is_in(loop) || term.reduces(loop) ? cost_of(term) : 0;
    cost /= std::max(nest.passes(), 1);
    int unroll = 1;
    while (unroll < max_unroll && 2 * unroll * cost <= cost_of_a_step) unroll *= 2;
    return unroll;
}

// A long formula is one chain, and a core sees too little past it to start the next. In a group of
// several vectors their instructions alternate, which they do not in an unrolled loop.
void widen(Tiling& tiling, const Nest& nest, const Target& target) {
    Walk& lanes = tiling.walks[parallel];
    if (lanes.unroll > 1 || nest.has(reduced) || nest.has(nested) ||
        nest.has(Term::Kind::position) || Estimate(lanes.cut.inner) < min_widened_run)
        return;
    const Nest cut = apply_cuts(nest, tiling.cuts());
    const std::vector<Loops> inner_loops = inner_dependence(cut);
    std::int64_t widest = bytes_of(float32);
    for (std::size_t id = 0; const Term& term : cut.terms) {
        const bool moves = (inner_loops[id++] & only(parallel)) != 0;
        if (term.kind == Term::Kind::call || (moves && term.accesses_memory() &&
                                              !is_aligned_run(cut, inner_loops, term, parallel, 1)))
            return;
        widest = std::max(widest, bytes_of(term.dtype));
    }
    lanes.members =
        std::max<int>(lanes.members, target.max_group_size * bytes_of(float32) / widest);
}

int rows_in_a_tile(const Nest& nest, const Target& target) {
    std::int64_t row_bytes = 0;
    for (const Term& term : nest.terms)
        row_bytes += term.kind == Term::Kind::load
                         ? (tile_columns + target.subgroup_size) * bytes_of(term.dtype)
                         : 0;
    int rows = max_tile_rows;
    while (rows > target.subgroup_size && rows * row_bytes > target.shared_bytes) rows /= 2;
    return rows;
}

void sweep(Tiling& tiling, const Nest& nest, const Target& target) {
    Walk& columns = tiling.walks[parallel];
    Walk& rows = tiling.walks[reduced];
    columns.unroll = 1;
    rows.unroll = nest.stages() == 0 ? 1 : std::min(sweep_rows, 2 * unroll_for(nest, reduced));
    rows.run = sweep_rows_per_split;

    // Long runs read best, so the cores share the rows where they can, and else the columns.
    const bool shares_rows = can_split(nest) && Estimate(rows.units()) > 1;
    const Dim pieces = shares_rows ? 1 : ceil_div(target.compute_units, columns.cut.outer);
    tiling.sweep_capacity = std::min(
        max_sweep_run,
        static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(
            target.shared_bytes / 2 / std::max<std::int64_t>(nest.bytes_of_sums(reduced), 1))));
    columns.run = clamped(round_up(ceil_div(columns.cut.inner, pieces), min_sweep_run),
                          min_sweep_run, tiling.sweep_capacity);

    if (target.knows_sizes) tiling.sweep_capacity = room_for(columns.run);
    const Dim rows_per_unit = Dim::min(rows.run, rows.cut.inner);
    tiling.units_per_split = shares_rows ? sweep_rows_per_split / rows_per_unit : rows.units();
    tiling.is_starved = !can_split(nest) && rounds(nest) &&
                        Estimate(nest.extents[reduced]) > max_chain * rows.unroll;
}

void split_if_long(Tiling& tiling, const Nest& nest, const Target& target) {
    const Walk& walk = tiling.walks[reduced];
    const Dim elements = nest.extents[reduced] * nest.extents[nested];
    const bool is_inaccurate = rounds(nest) && Estimate(walk.units()) > max_chain;
    const bool leaves_cores_idle = Estimate(elements) > 8 * elements_per_split &&
                                   Estimate(tiling.walks[parallel].units()) < target.compute_units;
    tiling.units_per_split = walk.units();
    if (!is_inaccurate && !leaves_cores_idle) return;
    if (can_split(nest)) {
        tiling.units_per_split =
            clamped(elements_per_split * walk.units() / elements, 1, max_chain / 4);
    } else {
        tiling.is_starved = nest.stages() > 0;
    }
}

// Only whole cache lines can go round the caches.
void align_stores(Tiling& tiling, const Nest& nest, const Target& target) {
    Walk& lanes = tiling.walks[tiling.lanes];

    const auto is_streamed = [&](const Term& term) {
        return term.kind == Term::Kind::store &&
               is_past_caches(nest.buffers[term.buffer].bytes(), target);
    };
    if (nest.folds() || std::ranges::none_of(nest.terms, is_streamed) ||
        !known_at_most(min_peeled_row, Dim::min(lanes.cut.inner, lanes.run)))
        return;
    const Nest cut = apply_cuts(nest, tiling.cuts());
    const Term& store = *std::ranges::find_if(cut.terms, is_streamed);
    if (!is_aligned_run(cut, inner_dependence(cut), store, tiling.lanes, lanes.members))
        lanes.phase = start_of_run(cut, store, tiling.lanes);
}

void fold(Tiling& tiling, const Nest& nest, const Target& target) {
    const Dim& rows = nest.extents[parallel];
    const std::int64_t capacity = target.shared_bytes / 2 / nest.bytes_of_sums(parallel);
    const Cut& row = tiling.walks[reduced].cut;
    if (tiling.lanes != reduced || row.has_outer() || !known_at_most(row.inner, capacity) ||
        Estimate(rows) < min_folded_rows * target.compute_units)
        return;
    tiling.fold_capacity = target.knows_sizes ? std::min(room_for(row.inner), capacity) : capacity;
    tiling.units_per_group =
        clamped(rows / (4 * target.compute_units), min_folded_rows, max_chain / 2);
}

// For long rows that take little more than reading, as a matrix's do in its product with a vector.
void spread_rows(Tiling& tiling, const Nest& nest, const Target& target) {
    Walk& row = tiling.walks[reduced];
    if (!can_split(nest) || row.unroll != max_unroll || row.phase || nest.has(nested) ||
        tiling.is_split())
        return;
    const Estimate read = nest.bytes_moved(false);
    const bool has_many_long_rows =
        read >= min_stranded_bytes && Estimate(row.cut.inner) >= min_peeled_row &&
        Estimate(nest.extents[parallel]) >= 4 * row_strands * target.compute_units;
    if (!has_many_long_rows || 16 * nest.bytes_moved(true) >= read) return;
    tiling.walks[parallel].strands = row_strands;
    row.unroll = 1;
}

// Memory would stand idle in the later passes, which find their row in the cache.
int pass_to_prefetch_in(const Nest& nest, const Target& target) {
    const Estimate bytes = nest.bytes_moved(false);
    return nest.passes() > 1 && bytes > min_prefetched_bytes &&
                   bytes / nest.extents[parallel] <= target.shared_bytes &&
                   Estimate(nest.extents[reduced]) >= min_peeled_row
               ? 2
               : 0;
}

}  // namespace

void tile(Tiling& tiling, const Nest& nest, const Target& target) {
    Walk& lanes = tiling.walks[tiling.lanes];
    const bool has_inner_loop =
        !tiling.walks[reduced].is_resident() || !tiling.walks[nested].is_resident();
    lanes.members = nest.has(tiling.lanes) ? target.subgroup_size : 1;
    lanes.unroll =
        tiling.lanes == parallel && nest.has(reduced) ? 1 : unroll_for(nest, tiling.lanes);
    // A masked load waits for any store near it, which can be most of a tiny graph's time.
    if (target.knows_sizes && !nest.has(reduced) && !nest.has(nested) &&
        known_at_most(nest.extents[parallel] + 1, lanes.members)) {
        lanes.members = 1 << room_for(ceil_log2(nest.extents[parallel]));
        lanes.unroll = 1;
    }
    for (const Loop loop : {reduced, nested}) {
        Walk& walk = tiling.walks[loop];
        if (tiling.lanes == parallel && nest.stages() > 0) walk.unroll = unroll_for(nest, loop);
        walk.run = steps_per_run * walk.members * (loop == tiling.lanes ? max_unroll : walk.unroll);
    }
    tiling.walks[parallel].run = tiling.lanes != parallel ? 1
                                 : has_inner_loop         ? lanes.members
                                                          : map_run;

    if (tiling.lanes == parallel && !has_inner_loop && has_crosswise_access(nest, tiling.cuts())) {
        lanes.run = tile_columns;
        lanes.tile_rows = rows_in_a_tile(nest, target);
        lanes.unroll = 1;
    } else if (tiling.lanes == parallel) {
        widen(tiling, nest, target);
    }
    tiling.turns_rows = tiling.lanes == parallel && !has_inner_loop && lanes.members > 1 &&
                        nest.extents[reduced] > max_unrolled_extent &&
                        nest.extents[reduced] <= 2 * lanes.members;

    const bool goes_down_columns = tiling.lanes == parallel && !tiling.walks[reduced].is_resident();
    if (goes_down_columns && Estimate(lanes.cut.inner) > lanes.members &&
        !pairs_rows_with_positions(nest))
        return sweep(tiling, nest, target);
    split_if_long(tiling, nest, target);
    if (!tiling.turns_rows && !tiling.is_split()) align_stores(tiling, nest, target);
    if (nest.folds()) fold(tiling, nest, target);
    if (tiling.lanes != reduced) return;
    spread_rows(tiling, nest, target);
    tiling.stashes = nest.passes() > 1 && !lanes.cut.has_outer() && !nest.folds() &&
                     known_at_most(lanes.cut.inner * bytes_of(float32), target.shared_bytes);
    tiling.prefetching_pass = pass_to_prefetch_in(nest, target);
}

}  // namespace fusile::schedule::cpu
