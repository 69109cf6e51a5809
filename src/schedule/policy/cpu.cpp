// On a CPU a group is one vector of lanes, or a few. It goes through long runs of memory, so that
// the prefetchers keep up, and the cores share the groups.

#include <algorithm>
#include <bit>

#include "loops/borders.hpp"
#include "loops/channels.hpp"
#include "loops/factor.hpp"
#include "schedule/policy/policy.hpp"

namespace fusile::schedule::cpu {
namespace {

// Independent vectors in one step hide the latency of a sum and the overhead of the loop. Past this
// cost the core overlaps enough by itself, and more code only takes longer to compile.
constexpr double cost_of_a_step = 56;
constexpr int max_unroll = 4;

// A group is widened only for runs of this length, since shorter ones would be mostly masked tails.
constexpr std::int64_t min_widened_run = 1024;

// With fewer lanes, bytes would not fill even the shortest vector.
constexpr int min_narrow_lanes = 16;

// A float sum is a chain of steps within a run and then a chain of runs. Both are kept short.
constexpr std::int64_t steps_per_run = 64;
constexpr std::int64_t max_chain = 256;

// A group takes about this many elements: enough to hide its set-up, and few enough to balance the
// cores. With many cores, groups shrink so that each has one of a small tensor. A chain of kernels
// then divides its tensors alike, and each core finds its part in its own cache.
constexpr std::int64_t max_map_run = 8192;
constexpr std::int64_t max_chunk = 32768;
constexpr std::int64_t min_group_elements = 4096;
constexpr std::int64_t small_tensor = 65536;
// Dividing a row takes a second kernel, which pays sooner the more cores there are.
constexpr std::int64_t min_factored_row_on_two_cores = 8 * max_chunk;

// A strided operand is transposed one tile at a time, which stays in the second-level cache. The
// operand is contiguous along the tile's columns, so those are the longer side.
constexpr int max_tile_rows = 256;
constexpr std::int64_t tile_columns = 64;

// In shorter rows, the peeled elements would be too large a share of the cache lines.
constexpr std::int64_t min_peeled_row = 256;
constexpr std::int64_t min_rows_per_column_sum = 16;

// A border takes at least a vector at each end, so a shorter interior would gain nothing.
constexpr std::int64_t min_interior_vectors = 3;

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
void widen(Schedule& schedule, const Nest& nest, const Target& target) {
    const LoopMapping& lanes = schedule[parallel];
    if (lanes.unroll > 1 || nest.has(reduced) || nest.has_inner_loop() ||
        nest.has(Term::Kind::position) || Estimate(lanes.split.inner) < min_widened_run)
        return;
    const Nest split_nest = apply_loop_splits(nest, schedule.loop_splits());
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
    schedule.apply(Bind{parallel, std::max<int>(lanes.threads, target.max_group_size *
                                                                   bytes_of(float32) / widest)});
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

std::int64_t map_run(const Target& target) {
    return std::clamp(small_tensor / std::bit_ceil<unsigned>(target.compute_units),
                      min_group_elements, max_map_run);
}

void sweep(Schedule& schedule, const Nest& nest, const Target& target) {
    const LoopSplit& columns = schedule[parallel].split;
    const LoopMapping& rows = schedule[reduced];
    schedule.apply(Unroll{parallel, 1});
    schedule.apply(Unroll{
        reduced, nest.stages() == 0 ? 1 : std::min(sweep_rows, 2 * unroll_for(nest, reduced))});
    schedule.apply(StripMine{reduced, sweep_rows_per_chunk});

    // Long runs are read fastest, so the cores divide the rows first, and the columns
    // only if some are left idle.
    const bool shares_rows = can_factor(nest) && Estimate(rows.units()) > 1;
    const Dim pieces =
        ceil_div(target.compute_units, columns.outer * (shares_rows ? rows.units() : 1));
    const std::int64_t capacity = std::min(
        max_sweep_run,
        static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(
            target.shared_bytes / 2 / std::max<std::int64_t>(nest.accumulator_bytes(reduced), 1))));
    const Dim run =
        clamped(round_up(ceil_div(columns.inner, pieces), min_sweep_run), min_sweep_run, capacity);
    schedule.apply(StripMine{parallel, run});
    schedule.apply(Interchange{target.knows_sizes ? room_for(run) : capacity});
    if (shares_rows)
        schedule.apply(Factor{sweep_rows_per_chunk / Dim::min(rows.run, rows.split.inner)});
}

Dim elements_of_a_row(const Nest& nest) { return nest.extents[reduced] * nest.extents[nested]; }

void factor_if_long(Schedule& schedule, const Nest& nest, const Target& target) {
    if (!can_factor(nest)) return;
    const Dim elements = elements_of_a_row(nest);
    const std::int64_t min_factored_row =
        std::max(2 * min_factored_row_on_two_cores / target.compute_units, max_chunk);
    const bool leaves_cores_idle = Estimate(elements) > Dim(min_factored_row) &&
                                   Estimate(schedule[parallel].units()) < target.compute_units;
    if (!leaves_cores_idle && !(rounds(nest) && has_long_chain(nest, schedule))) return;
    const Dim chunk = clamped(elements / target.compute_units, min_group_elements, max_chunk);
    const Dim units = chunk * schedule[reduced].units() / elements;
    schedule.apply(Factor{clamped(units, 1, max_chain / 4)});
}

bool is_streamed(const Term& term, const Nest& nest, const Target& target) {
    return term.kind == Term::Kind::store &&
           is_past_caches(nest.buffers[term.buffer].bytes(), target);
}

// Peels the start of each row, because non-temporal stores need whole cache lines.
void align_stores(Schedule& schedule, const Nest& nest, const Target& target) {
    const Loop loop = schedule.lanes();
    const LoopMapping& lanes = schedule[loop];
    if (nest.has_column_reduction() ||
        !known_at_most(min_peeled_row, Dim::min(lanes.split.inner, lanes.run)))
        return;
    const Nest split_nest = apply_loop_splits(nest, schedule.loop_splits());
    const Term& store = *std::ranges::find_if(
        split_nest.terms, [&](const Term& term) { return is_streamed(term, nest, target); });
    if (is_aligned_run(split_nest, inner_dependence(split_nest), store, loop, lanes.threads))
        return;
    if (const auto start = start_of_run(split_nest, store, loop))
        schedule.apply(PeelToAlign{loop, *start});
}

// What is left over after the last unrolled step goes to the border, so a short interior is
// unrolled less.
void peel_border(Schedule& schedule, const Nest& nest) {
    if (!nest.has(Term::Kind::inside) && !nest.has(Term::Kind::coordinate)) return;
    const Loop loop = schedule.lanes();
    const LoopMapping& lanes = schedule[loop];
    const std::optional<PeelBorder> peel =
        find_interior(apply_loop_splits(nest, schedule.loop_splits()), loop, lanes.split.inner);
    if (!peel) return;
    const Estimate length = peel->end - peel->begin;
    if (length < min_interior_vectors * lanes.threads) return;
    schedule.apply(*peel);
    if (length < min_interior_vectors * lanes.threads * max_unroll) schedule.apply(Unroll{loop, 1});
}

bool streams_stores(const Nest& nest, const Target& target) {
    return std::ranges::any_of(nest.terms,
                               [&](const Term& term) { return is_streamed(term, nest, target); });
}

// Whether every access that moves with the lanes takes whole vectors.
bool is_in_whole_vectors(const Nest& nest, const Schedule& schedule) {
    const Nest split_nest = apply_loop_splits(nest, schedule.loop_splits());
    const std::vector<Loops> inner_loops = inner_dependence(split_nest);
    for (std::size_t id = 0; const Term& term : split_nest.terms) {
        const bool moves = (inner_loops[id++] & only(parallel)) != 0;
        if (term.kind == Term::Kind::position || (term.function && term.function->has_loops))
            return false;
        if (moves && term.accesses_memory() && !as_channel(term.index, parallel) &&
            !is_aligned_run(split_nest, inner_loops, term, parallel, 1))
            return false;
    }
    return true;
}

// How many lanes a nest needs to fill its vectors, if it accesses narrow integers, or else 0.
int lanes_for_narrow_integers(const Nest& nest, const Target& target) {
    if (std::ranges::none_of(nest.terms, accesses_narrow_integers)) return 0;
    const std::int64_t widest = widest_value(nest);
    if (widest > bytes_of(float32)) return 0;
    return std::max<int>(target.subgroup_size * bytes_of(float32) / widest, min_narrow_lanes);
}

// Narrow integers get more lanes. Their masked accesses go lane by lane, as do those of interleaved
// channels, so these nests shift their tails.
void avoid_masks(Schedule& schedule, const Nest& nest, const Target& target) {
    const LoopMapping& lanes = schedule[parallel];
    if (!schedule.is_flat() || schedule.has<loops::Tile>()) return;
    const int wanted = lanes_for_narrow_integers(nest, target);
    if ((wanted == 0 && !schedule.has<Deinterleave>()) || schedule.has<TransposeRows>() ||
        Estimate(nest.extents[parallel]) < min_deinterleaved)
        return;
    const int threads = std::max(lanes.threads, wanted);
    const int unroll = std::max(lanes.unroll * lanes.threads / threads, 1);
    const int step = threads * unroll;
    const Dim begin = lanes.interior ? lanes.interior->begin : 0;
    const Dim end = lanes.interior ? lanes.interior->end : lanes.split.inner;
    const Dim border = lanes.split.inner - (end - begin);
    if (Estimate(end - begin) < step || Estimate(border) > threads / 2.0 ||
        !is_in_whole_vectors(nest, schedule) || !known_at_most(0, begin) ||
        !known_at_most(end, lanes.split.inner) || !known_at_most(border, step) ||
        !assume_at_most(step, end - begin))
        return;
    schedule.apply(Bind{parallel, threads});
    schedule.apply(Unroll{parallel, unroll});
    if (lanes.interior || !known_multiple(lanes.split.inner, step))
        schedule.apply(ShiftTail{parallel});
}

void cache_columns(Schedule& schedule, const Nest& nest, const Target& target) {
    const Dim& rows = nest.extents[parallel];
    const std::int64_t capacity = target.shared_bytes / 2 / nest.accumulator_bytes(parallel);
    const LoopSplit& row = schedule[reduced].split;
    if (schedule.lanes() != reduced || row.has_outer() || !known_at_most(row.inner, capacity) ||
        Estimate(rows) < min_rows_per_column_sum * target.compute_units)
        return;
    schedule.apply(
        CacheColumns{target.knows_sizes ? std::min(room_for(row.inner), capacity) : capacity});
    schedule.apply(Coarsen{
        clamped(rows / (4 * target.compute_units), min_rows_per_column_sum, max_chain / 2)});
}

// Interleaves long rows whose cost is mostly reading them, as in a matrix-vector product.
void interleave_rows(Schedule& schedule, const Nest& nest, const Target& target) {
    const LoopMapping& row = schedule[reduced];
    if (!can_factor(nest) || row.unroll != max_unroll || row.alignment_offset ||
        nest.has_inner_loop() || schedule.is_factored())
        return;
    const Estimate read = nest.bytes_moved(false);
    const bool has_many_long_rows =
        read >= min_interleaved_bytes && Estimate(row.split.inner) >= min_peeled_row &&
        Estimate(nest.extents[parallel]) >= 4 * rows_to_interleave * target.compute_units;
    if (!has_many_long_rows || 16 * nest.bytes_moved(true) >= read) return;
    schedule.apply(Interleave{parallel, rows_to_interleave});
    schedule.apply(Unroll{reduced, 1});
}

// Later passes find their row in the cache and leave memory idle, so the second fetches the next
// row.
void prefetch_rows(Schedule& schedule, const Nest& nest, const Target& target) {
    const Estimate bytes = nest.bytes_moved(false);
    if (nest.passes() > 1 && bytes > min_prefetched_bytes &&
        bytes / nest.extents[parallel] <= target.shared_bytes &&
        Estimate(nest.extents[reduced]) >= min_peeled_row)
        schedule.apply(Prefetch{2});
}

void bind_lanes(Schedule& schedule, const Nest& nest, const Target& target) {
    const Loop lanes = schedule.lanes();
    const int threads = nest.has(lanes) ? target.subgroup_size : 1;
    // A masked load waits for any nearby store, which can take most of a tiny graph's time. So a
    // tiny kernel gets only as many lanes as it needs.
    if (target.knows_sizes && !nest.has(reduced) && !nest.has_inner_loop() &&
        known_at_most(nest.extents[parallel] + 1, threads))
        return schedule.apply(Bind{lanes, 1 << room_for(ceil_log2(nest.extents[parallel]))});
    schedule.apply(Bind{lanes, threads});
    if (lanes != parallel || !nest.has(reduced))
        schedule.apply(Unroll{lanes, unroll_for(nest, lanes)});
}

}  // namespace

bool has_long_chain(const Nest& nest, const Schedule& schedule) {
    const LoopMapping& row = schedule[reduced];
    return schedule.has<Interchange>() ? Estimate(nest.extents[reduced]) > max_chain * row.unroll
                                       : Estimate(row.units()) > max_chain;
}

void complete(Schedule& schedule, const Nest& nest, const Target& target) {
    const Loop along = schedule.lanes();
    const LoopMapping& lanes = schedule[along];
    bind_lanes(schedule, nest, target);
    bool is_flat = true;
    for (const Loop loop : nest.loops().subspan(reduced)) {
        const LoopMapping& mapping = schedule[loop];
        if (mapping.is_resident()) continue;
        is_flat = false;
        if (along == parallel && nest.stages() > 0)
            schedule.apply(Unroll{loop, unroll_for(nest, loop)});
        schedule.apply(StripMine{
            loop, steps_per_run * mapping.threads * (loop == along ? max_unroll : mapping.unroll)});
    }

    if (along == parallel && is_flat && has_strided_access(nest, schedule.loop_splits())) {
        schedule.apply(StripMine{parallel, tile_columns});
        schedule.apply(loops::Tile{parallel, rows_in_a_tile(nest, target)});
        schedule.apply(Unroll{parallel, 1});
    } else if (along == parallel) {
        schedule.apply(StripMine{parallel, is_flat ? map_run(target) : lanes.threads});
    }
    if (along == parallel && is_flat && lanes.threads > 1 &&
        nest.extents[reduced] > max_unrolled_extent && nest.extents[reduced] <= 2 * lanes.threads)
        schedule.apply(TransposeRows{});

    const bool goes_down_columns = along == parallel && !schedule[reduced].is_resident();
    if (goes_down_columns && Estimate(lanes.split.inner) > lanes.threads && !is_all_pairs(nest))
        return sweep(schedule, nest, target);
    factor_if_long(schedule, nest, target);
    if (nest.has_column_reduction()) cache_columns(schedule, nest, target);
    if (along == reduced && nest.passes() > 1 && !lanes.split.has_outer() &&
        !nest.has_column_reduction() &&
        known_at_most(lanes.split.inner * bytes_of(float32), target.shared_bytes))
        schedule.apply(CacheRows{});
}

void refine(Schedule& schedule, const Nest& nest, const Target& target) {
    if (schedule.lanes() == parallel && !schedule.has<loops::Tile>()) widen(schedule, nest, target);
    peel_border(schedule, nest);
    avoid_masks(schedule, nest, target);
    if (!schedule.has<ShiftTail>() && streams_stores(nest, target)) {
        schedule.apply(StreamStores{most_cached_bytes(target)});
        if (!schedule.has<Interchange>() && !schedule.has<TransposeRows>() &&
            !schedule.is_factored())
            align_stores(schedule, nest, target);
    }
    if (schedule.lanes() != reduced) return;
    interleave_rows(schedule, nest, target);
    prefetch_rows(schedule, nest, target);
}

}  // namespace fusile::schedule::cpu
