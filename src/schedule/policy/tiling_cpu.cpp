// On a CPU a group is one vector of lanes, or a few. It goes through long runs of memory, so that
// the prefetchers keep up, and the cores share the groups.

#include <algorithm>
#include <bit>

#include "schedule/policy/tiling.hpp"

namespace fusile::schedule::cpu {
namespace {

// Independent vectors in one step hide the latency of a sum and the overhead of the loop. Past this
// cost the core overlaps enough by itself, and more code only takes longer to compile.
constexpr double cost_of_a_step = 56;
constexpr int max_unroll = 4;

// A group is widened only for runs of this length, since shorter ones would be mostly masked tails.
constexpr std::int64_t min_widened_run = 1024;

// A float sum is a chain of steps within a run and then a chain of runs. Both are kept short.
constexpr std::int64_t steps_per_run = 64;
constexpr std::int64_t max_chain = 256;

// A group takes this many elements: enough to hide its set-up, and few enough to balance the cores.
constexpr std::int64_t map_run = 8192;
constexpr std::int64_t elements_per_chunk = 32768;

// A strided operand is transposed one tile at a time, which stays in the second-level cache. The
// operand is contiguous along the tile's columns, so those are the longer side.
constexpr int max_tile_rows = 256;
constexpr std::int64_t tile_columns = 64;

// In shorter rows, the peeled elements would be too large a share of the cache lines.
constexpr std::int64_t min_peeled_row = 256;
constexpr std::int64_t min_rows_per_column_sum = 16;

// Data larger than this does not fit the cores' own caches, so it is worth prefetching.
constexpr std::int64_t min_prefetched_bytes = 4 << 20;

// A core's prefetchers run only so far ahead in each stream, so reading several rows at once gets
// more bandwidth.
constexpr int rows_to_interleave = 8;
constexpr std::int64_t min_interleaved_bytes = 1 << 20;

// A sweep's accumulators stay in the first-level cache. Each is loaded and stored once for every
// `sweep_rows` rows.
constexpr std::int64_t max_sweep_run = 4096;
constexpr std::int64_t min_sweep_run = 64;
constexpr int sweep_rows = 8;
constexpr std::int64_t sweep_rows_per_chunk = 256;

int unroll_for(const Nest& nest, Loop loop) {
    double cost = 0;
    for (const Term& term : nest.terms)
        cost += term.is_in(loop) || term.reduces(loop) ? cost_of(term) : 0;
    cost /= std::max(nest.passes(), 1);
    int unroll = 1;
    while (unroll < max_unroll && 2 * unroll * cost <= cost_of_a_step) unroll *= 2;
    return unroll;
}

// Makes a group several vectors wide. A long formula is one dependency chain, and a core cannot
// look far enough ahead to overlap it with the next. A wide group interleaves the instructions of
// its vectors, which an unrolled loop does not.
void widen(Tiling& tiling, const Nest& nest, const Target& target) {
    LoopMapping& lanes = tiling.mappings[parallel];
    if (lanes.unroll > 1 || nest.has(reduced) || nest.has(nested) ||
        nest.has(Term::Kind::position) || Estimate(lanes.split.inner) < min_widened_run)
        return;
    const Nest split_nest = apply_loop_splits(nest, tiling.loop_splits());
    const std::vector<Loops> inner_loops = inner_dependence(split_nest);
    std::int64_t widest = bytes_of(float32);
    for (std::size_t id = 0; const Term& term : split_nest.terms) {
        const bool moves = (inner_loops[id++] & only(parallel)) != 0;
        if (term.kind == Term::Kind::call ||
            (moves && term.accesses_memory() &&
             !is_aligned_run(split_nest, inner_loops, term, parallel, 1)))
            return;
        widest = std::max(widest, bytes_of(term.dtype));
    }
    lanes.threads =
        std::max<int>(lanes.threads, target.max_group_size * bytes_of(float32) / widest);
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
    LoopMapping& columns = tiling.mappings[parallel];
    LoopMapping& rows = tiling.mappings[reduced];
    columns.unroll = 1;
    rows.unroll = nest.stages() == 0 ? 1 : std::min(sweep_rows, 2 * unroll_for(nest, reduced));
    rows.run = sweep_rows_per_chunk;

    // Long runs are read fastest, so the cores divide the rows if they can, and otherwise the
    // columns.
    const bool shares_rows = can_split_reduction(nest) && Estimate(rows.units()) > 1;
    const Dim pieces = shares_rows ? 1 : ceil_div(target.compute_units, columns.split.outer);
    tiling.sweep_capacity = std::min(
        max_sweep_run,
        static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(
            target.shared_bytes / 2 / std::max<std::int64_t>(nest.accumulator_bytes(reduced), 1))));
    columns.run = clamped(round_up(ceil_div(columns.split.inner, pieces), min_sweep_run),
                          min_sweep_run, tiling.sweep_capacity);

    if (target.knows_sizes) tiling.sweep_capacity = room_for(columns.run);
    const Dim rows_per_unit = Dim::min(rows.run, rows.split.inner);
    tiling.units_per_chunk = shares_rows ? sweep_rows_per_chunk / rows_per_unit : rows.units();
    tiling.is_starved = !can_split_reduction(nest) && rounds(nest) &&
                        Estimate(nest.extents[reduced]) > max_chain * rows.unroll;
}

void split_reduction_if_long(Tiling& tiling, const Nest& nest, const Target& target) {
    const LoopMapping& mapping = tiling.mappings[reduced];
    const Dim elements = nest.extents[reduced] * nest.extents[nested];
    const bool is_inaccurate = rounds(nest) && Estimate(mapping.units()) > max_chain;
    const bool leaves_cores_idle =
        Estimate(elements) > 8 * elements_per_chunk &&
        Estimate(tiling.mappings[parallel].units()) < target.compute_units;
    tiling.units_per_chunk = mapping.units();
    if (!is_inaccurate && !leaves_cores_idle) return;
    if (can_split_reduction(nest)) {
        tiling.units_per_chunk =
            clamped(elements_per_chunk * mapping.units() / elements, 1, max_chain / 4);
    } else {
        tiling.is_starved = nest.stages() > 0;
    }
}

// Peels the start of each row, because non-temporal stores need whole cache lines.
void align_stores(Tiling& tiling, const Nest& nest, const Target& target) {
    LoopMapping& lanes = tiling.mappings[tiling.lanes];

    const auto is_streamed = [&](const Term& term) {
        return term.kind == Term::Kind::store &&
               is_past_caches(nest.buffers[term.buffer].bytes(), target);
    };
    if (nest.has_column_reduction() || std::ranges::none_of(nest.terms, is_streamed) ||
        !known_at_most(min_peeled_row, Dim::min(lanes.split.inner, lanes.run)))
        return;
    const Nest split_nest = apply_loop_splits(nest, tiling.loop_splits());
    const Term& store = *std::ranges::find_if(split_nest.terms, is_streamed);
    if (!is_aligned_run(split_nest, inner_dependence(split_nest), store, tiling.lanes,
                        lanes.threads))
        lanes.alignment_offset = start_of_run(split_nest, store, tiling.lanes);
}

void tile_column_reductions(Tiling& tiling, const Nest& nest, const Target& target) {
    const Dim& rows = nest.extents[parallel];
    const std::int64_t capacity = target.shared_bytes / 2 / nest.accumulator_bytes(parallel);
    const LoopSplit& row = tiling.mappings[reduced].split;
    if (tiling.lanes != reduced || row.has_outer() || !known_at_most(row.inner, capacity) ||
        Estimate(rows) < min_rows_per_column_sum * target.compute_units)
        return;
    tiling.column_capacity =
        target.knows_sizes ? std::min(room_for(row.inner), capacity) : capacity;
    tiling.units_per_group =
        clamped(rows / (4 * target.compute_units), min_rows_per_column_sum, max_chain / 2);
}

// Interleaves long rows whose cost is mostly reading them, as in a matrix-vector product.
void interleave_rows(Tiling& tiling, const Nest& nest, const Target& target) {
    LoopMapping& row = tiling.mappings[reduced];
    if (!can_split_reduction(nest) || row.unroll != max_unroll || row.alignment_offset ||
        nest.has(nested) || tiling.is_split_reduction())
        return;
    const Estimate read = nest.bytes_moved(false);
    const bool has_many_long_rows =
        read >= min_interleaved_bytes && Estimate(row.split.inner) >= min_peeled_row &&
        Estimate(nest.extents[parallel]) >= 4 * rows_to_interleave * target.compute_units;
    if (!has_many_long_rows || 16 * nest.bytes_moved(true) >= read) return;
    tiling.mappings[parallel].interleaved_rows = rows_to_interleave;
    row.unroll = 1;
}

// Later passes find their row in the cache and leave memory idle, so the second fetches the next
// row.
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
    LoopMapping& lanes = tiling.mappings[tiling.lanes];
    const bool has_inner_loop =
        !tiling.mappings[reduced].is_resident() || !tiling.mappings[nested].is_resident();
    lanes.threads = nest.has(tiling.lanes) ? target.subgroup_size : 1;
    lanes.unroll =
        tiling.lanes == parallel && nest.has(reduced) ? 1 : unroll_for(nest, tiling.lanes);
    // A masked load waits for any nearby store, which can take most of a tiny graph's time. So a
    // tiny kernel gets only as many lanes as it needs.
    if (target.knows_sizes && !nest.has(reduced) && !nest.has(nested) &&
        known_at_most(nest.extents[parallel] + 1, lanes.threads)) {
        lanes.threads = 1 << room_for(ceil_log2(nest.extents[parallel]));
        lanes.unroll = 1;
    }
    for (const Loop loop : {reduced, nested}) {
        LoopMapping& mapping = tiling.mappings[loop];
        if (tiling.lanes == parallel && nest.stages() > 0) mapping.unroll = unroll_for(nest, loop);
        mapping.run =
            steps_per_run * mapping.threads * (loop == tiling.lanes ? max_unroll : mapping.unroll);
    }
    tiling.mappings[parallel].run = tiling.lanes != parallel ? 1
                                    : has_inner_loop         ? lanes.threads
                                                             : map_run;

    if (tiling.lanes == parallel && !has_inner_loop &&
        has_strided_access(nest, tiling.loop_splits())) {
        lanes.run = tile_columns;
        lanes.tile_rows = rows_in_a_tile(nest, target);
        lanes.unroll = 1;
    } else if (tiling.lanes == parallel) {
        widen(tiling, nest, target);
    }
    tiling.transposes_rows = tiling.lanes == parallel && !has_inner_loop && lanes.threads > 1 &&
                             nest.extents[reduced] > max_unrolled_extent &&
                             nest.extents[reduced] <= 2 * lanes.threads;

    const bool goes_down_columns =
        tiling.lanes == parallel && !tiling.mappings[reduced].is_resident();
    if (goes_down_columns && Estimate(lanes.split.inner) > lanes.threads && !is_all_pairs(nest))
        return sweep(tiling, nest, target);
    split_reduction_if_long(tiling, nest, target);
    if (!tiling.transposes_rows && !tiling.is_split_reduction()) align_stores(tiling, nest, target);
    if (nest.has_column_reduction()) tile_column_reductions(tiling, nest, target);
    if (tiling.lanes != reduced) return;
    interleave_rows(tiling, nest, target);
    tiling.caches_rows = nest.passes() > 1 && !lanes.split.has_outer() &&
                         !nest.has_column_reduction() &&
                         known_at_most(lanes.split.inner * bytes_of(float32), target.shared_bytes);
    tiling.prefetching_pass = pass_to_prefetch_in(nest, target);
}

}  // namespace fusile::schedule::cpu
