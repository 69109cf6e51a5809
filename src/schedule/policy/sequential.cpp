#include "schedule/policy/sequential.hpp"

#include <algorithm>
#include <bit>

#include "loops/independent_rows.hpp"
#include "loops/unroll_rows.hpp"
#include "schedule/cost/loop_time.hpp"

namespace fusile::schedule {
namespace {

// A thread's state has to leave it registers to compute with.
constexpr std::int64_t max_state_bytes = 256;
// Enough for a Kalman filter of 4 x 4. Longer code takes too long to compile.
constexpr std::int64_t max_row_terms = 2048;
// The copies of a pass that hide the latency of loads may take this many terms together.
constexpr std::int64_t max_pipelined_terms = 768;
// A thread's chain of additions in one reduction, which bounds its rounding error.
constexpr std::int64_t max_chain_length = 1024;

int power_of_two_within(std::int64_t value, int least, int most) {
    return static_cast<int>(std::bit_floor<std::uint64_t>(
        std::clamp<std::int64_t>(value, least, std::max(least, most))));
}

int power_of_two_over(std::int64_t value) {
    return static_cast<int>(std::bit_ceil<std::uint64_t>(value));
}

// Halves `value`, but not below `least`, until the rows have `each * value` for every compute unit.
int as_rows_allow(int value, int least, double each, const Dim& rows, const Target& target) {
    while (value > least && Estimate(rows) < each * value * target.compute_units) value /= 2;
    return value;
}

std::int64_t state_bytes(const SequentialNest& loop) {
    std::int64_t bytes = 0;
    for (const LoopTensor& tensor : loop.tensors)
        bytes += tensor.is_cached() ? tensor.on_chip * bytes_of(tensor.type.dtype) : 0;
    return bytes;
}

// How many of a stage's accesses go to memory anew in each pass. Writes count only on request.
int streams_of(const SequentialNest& loop, const Nest& stage, bool counts_writes) {
    const std::vector<Variation> variations = variations_of(loop, stage);
    int streams = 0;
    for (std::size_t id = 0; id < stage.terms.size(); ++id) {
        const Term& term = stage.terms[id];
        if (!term.accesses_memory() || loop.tensor_of(stage, term).on_chip > 0) continue;
        if (variations[id] == Variation::with_counter ||
            (counts_writes && variations[id] == Variation::with_state))
            ++streams;
    }
    return streams;
}

void bind_unrolled_on_gpu(SequentialSchedule& schedule, const SequentialNest& loop,
                          const Target& target) {
    const Nest& nest = loop.stages[0];
    const std::int64_t terms = std::ssize(nest.terms);
    // Few rows go to as many compute units as they can.
    const int threads = known_equal(loop.rows, 1)
                            ? 1
                            : as_rows_allow(std::min(128, target.max_group_size),
                                            target.subgroup_size, 4, loop.rows, target);
    // A second row shares the work on the counter, if there are threads to spare.
    const bool is_full = Estimate(loop.rows) >= 4096 * target.compute_units;
    const int rows = is_full && loop.count && terms <= 64 ? 2 : 1;
    schedule.stages[0].apply(Bind{parallel, threads});
    schedule.stages[0].apply(Unroll{parallel, rows});
    // On a full device other threads hide most of the latency.
    if (const int loads = streams_of(loop, nest, false)) {
        const std::int64_t depth = std::min<std::int64_t>(max_pipelined_terms / (terms * rows),
                                                          (is_full ? 8 : 32) / (loads * rows));
        schedule.passes.apply(PipelinePasses{power_of_two_within(depth, 1, 16)});
    }
}

void bind_unrolled_on_cpu(SequentialSchedule& schedule, const SequentialNest& loop,
                          const Target& target) {
    // Several vectors hide each other's latency, as long as their state fits the registers.
    constexpr std::int64_t roomy_state_bytes = 24;
    // A page of each row of a scanned input is long enough for the hardware prefetcher.
    constexpr int longest_run = 1024;
    constexpr int prefetched_streams = 16;
    const int widest =
        state_bytes(loop) <= roomy_state_bytes ? target.max_group_size : target.subgroup_size;
    const int threads = known_equal(loop.rows, 1)
                            ? 1
                            : as_rows_allow(widest, target.subgroup_size, 1, loop.rows, target);
    const int streams = loop.count ? streams_of(loop, loop.stages[0], true) : 0;
    const int run = streams == 0 || threads == 1
                        ? threads
                        : as_rows_allow(longest_run, threads, 2, loop.rows, target);
    schedule.stages[0].apply(Bind{parallel, threads});
    schedule.stages[0].apply(StripMine{parallel, run});
    if (run > threads)
        schedule.passes.apply(TilePasses{std::max(4, prefetched_streams / streams / 2)});
}

std::optional<ScheduledLoop> in_registers(const SequentialNest& rows, const Target& target) {
    if (state_bytes(rows) > max_state_bytes) return std::nullopt;
    std::optional<SequentialNest> loop = unroll_rows(rows, max_row_terms);
    if (!loop) return std::nullopt;
    SequentialSchedule schedule{{{}, target.processor}, {{loop->stages[0], target.processor}}};
    (target.processor == Processor::cpu ? bind_unrolled_on_cpu : bind_unrolled_on_gpu)(
        schedule, *loop, target);
    return ScheduledLoop{std::move(*loop), std::move(schedule)};
}

// What matters of a stage that a group runs.
struct StageShape {
    StageShape(const SequentialNest& loop, const Nest& stage)
        : positions(stage.extents[parallel].value()), length(stage.extents[reduced].value()) {
        const std::vector<Variation> variations = variations_of(loop, stage);
        for (std::size_t id = 0; id < stage.terms.size(); ++id) {
            const Term& term = stage.terms[id];
            if (term.kind != Term::Kind::load || !term.is_in(reduced) || !term.is_in(parallel))
                continue;
            if (variations[id] == Variation::never)
                weight_words += ceil_div(bytes_of(term.dtype), 4);
            shares_weights |= !term.is_in(row_loop_of(stage));
            is_contiguous_in_sum |= std::ranges::any_of(term.index.terms(), [](const auto& part) {
                return part.digit.is_of(reduced) && part.is_contiguous();
            });
        }
    }

    std::int64_t points() const { return positions * length; }

    std::int64_t positions;
    std::int64_t length;            // of each position's reduction
    std::int64_t weight_words = 0;  // that each point loads, and that are the same in all passes
    bool shares_weights = false;    // whether all rows load the same matrix
    bool is_contiguous_in_sum = false;
};

// A short loop that no threads share is unrolled, as are those that run once.
Schedule bound_stage(const Nest& stage, Loop lanes, int parallel_threads, int reducing_threads,
                     const Target& target) {
    Schedule schedule(stage, target.processor);
    schedule.apply(Vectorise{lanes});
    schedule.apply(Bind{parallel, parallel_threads});
    schedule.apply(Bind{reduced, reducing_threads});
    for (const Loop loop : stage.loops()) {
        if (loop != parallel && schedule[loop].threads == 1 && is_short(stage.extents[loop]))
            schedule.apply(UnrollFully{loop});
    }
    return schedule;
}

// If it holds its weights, all its loops are unrolled, so that they are loaded before the passes.
Schedule stage_on_gpu(const Nest& nest, const StageShape& shape, int threads, bool holds_weights,
                      const Target& target) {
    constexpr std::int64_t loads_in_flight = 16;
    // Threads that the positions leave idle share their reductions.
    int reducing =
        shape.length == 1 ? 1 : std::max(1, threads / power_of_two_over(shape.positions));
    const bool follows_sum =
        shape.is_contiguous_in_sum && !holds_weights && shape.length >= target.subgroup_size / 2;
    if (follows_sum) reducing = std::max(reducing, target.subgroup_size);
    // Neighbours combine their sums by shuffles, so they share one unless loads would suffer.
    const bool is_along_sum =
        reducing > 1 && (follows_sum || holds_weights || shape.positions < target.subgroup_size);
    Schedule stage =
        bound_stage(nest, is_along_sum ? reduced : parallel, threads / reducing, reducing, target);

    std::int64_t turns = ceil_div(shape.positions, threads / reducing);
    std::int64_t chain = ceil_div(shape.length, reducing);
    if (!holds_weights) {
        chain = std::min(chain, loads_in_flight);
        turns = std::clamp<std::int64_t>(loads_in_flight / 2 / chain, 1, turns);
    }
    stage.apply(Unroll{parallel, static_cast<int>(turns)});
    if (stage[reduced].style != LoopMapping::Style::unrolled)
        stage.apply(Unroll{reduced, static_cast<int>(chain)});
    return stage;
}

void bind_group_on_gpu(SequentialSchedule& schedule, const SequentialNest& loop,
                       const std::vector<StageShape>& shapes, const Target& target) {
    // Weights may take half of a thread's registers, and half of a compute unit's.
    constexpr std::int64_t max_words_in_thread = 128;
    constexpr std::int64_t max_words_in_group = 1 << 15;
    std::int64_t words = 0;
    std::int64_t positions = 1;
    std::int64_t points = 1;
    for (const StageShape& shape : shapes) {
        words += shape.weight_words * shape.points();
        positions = std::max(positions, shape.positions);
        points = std::max(points, shape.points());
    }
    const bool holds_weights =
        words <= std::min(max_words_in_group, max_words_in_thread * target.max_group_size);
    const std::int64_t wanted = holds_weights ? ceil_div(words, max_words_in_thread) : points / 32;
    const int threads = power_of_two_within(
        power_of_two_over(
            std::max({wanted, std::min<std::int64_t>(positions, 256), positions / 8})),
        target.subgroup_size, target.max_group_size);

    bool crosses_subgroups = false;
    int loads = 0;
    for (std::size_t number = 0; number < shapes.size(); ++number) {
        const StageShape& shape = shapes[number];
        const Nest& nest = loop.stages[number];
        const Schedule& stage = schedule.stages.emplace_back(
            stage_on_gpu(nest, shape, threads, holds_weights && shape.weight_words > 0, target));
        crosses_subgroups |=
            stage[reduced].threads > (stage.lanes() == parallel ? 1 : target.subgroup_size);
        loads += streams_of(loop, nest, false);
    }
    // Each copy of a pass takes code, and shared memory of its own for sums across subgroups.
    const double thread_cost = loop.row_cost() * schedule.rows_per_group() / threads;
    if (loads > 0)
        schedule.passes.apply(
            PipelinePasses{crosses_subgroups || thread_cost > max_pipelined_terms * 2 ? 1 : 2});
}

void bind_group_on_cpu(SequentialSchedule& schedule, const SequentialNest& loop,
                       const std::vector<StageShape>& shapes, const Target& target) {
    const int lanes = target.subgroup_size;
    // Half of the vector registers hold sums.
    const int sums = 4 * target.max_group_size / lanes / schedule.rows_per_group();
    for (std::size_t number = 0; number < shapes.size(); ++number) {
        const StageShape& shape = shapes[number];
        const bool follows_sum = shape.length > shape.positions
                                     ? shape.is_contiguous_in_sum || shape.positions < lanes
                                     : shape.is_contiguous_in_sum && shape.length >= lanes;
        const Nest& nest = loop.stages[number];
        Schedule& stage = schedule.stages.emplace_back(
            bound_stage(nest, follows_sum ? reduced : parallel, follows_sum ? 1 : lanes,
                        follows_sum ? lanes : 1, target));
        stage.apply(Split{parallel, choose_loop_split(nest, parallel, stage[parallel].threads)});
        const std::int64_t inner = stage[parallel].split.inner.value();
        stage.apply(StripMine{parallel, round_up(inner, stage[parallel].threads)});
        stage.apply(Unroll{parallel, power_of_two_within(
                                         inner / stage[parallel].threads, 1,
                                         shape.length > 1 ? sums : 2 / schedule.rows_per_group())});
        if (stage[reduced].style == LoopMapping::Style::unrolled) continue;
        stage.apply(StripMine{reduced, shape.length});
        if (!follows_sum) stage.apply(Unroll{reduced, shape.length % 2 == 0 ? 2 : 1});
    }
}

std::optional<ScheduledLoop> in_group(const SequentialNest& loop, const Target& target) {
    std::vector<StageShape> shapes;
    for (const Nest& stage : loop.stages) shapes.emplace_back(loop, stage);
    // Rows that a group takes together share the loads of their weights.
    const bool is_cpu = target.processor == Processor::cpu;
    int rows = std::ranges::any_of(shapes, &StageShape::shares_weights)
                   ? as_rows_allow(4, 1, is_cpu ? 1 : 2, loop.rows, target)
                   : 1;
    while (rows > 1 && loop.bytes_on_chip(rows, target) > target.shared_bytes / 2) rows /= 2;

    SequentialSchedule schedule{{{}, target.processor}, {}};
    if (rows > 1) schedule.passes.apply(JamRows{rows});
    (is_cpu ? bind_group_on_cpu : bind_group_on_gpu)(schedule, loop, shapes, target);
    for (std::size_t stage = 0; stage < shapes.size(); ++stage) {
        if (shapes[stage].length > max_chain_length * schedule.stages[stage][reduced].threads)
            return std::nullopt;
    }
    return ScheduledLoop{loop, std::move(schedule)};
}

// Limits a launch to a fraction of a second, so that an interrupt need not wait long.
void chunk_passes(ScheduledLoop& loop, const Estimate& pass_time, const Target& target) {
    constexpr double max_time = 1e8;
    // A launch of a conditional loop is taken to run all its passes when threads are woken for it.
    std::int64_t passes = loop.nest.count ? 1 << 24 : 1 << 14;
    while (passes > 16 && pass_time * static_cast<double>(passes) > max_time) passes /= 8;
    loop.schedule.passes.apply(
        ChunkPasses{std::min(passes, most_passes(loop.nest, loop.schedule, target))});
}

}  // namespace

std::optional<ScheduledLoop> schedule_loop(const SequentialNest& whole, const Target& target,
                                           const LoopRescheduler& reschedule) {
    for (const RowAxes& axes : row_candidates(whole)) {
        const std::optional<SequentialNest> rows = split_into_rows(whole, axes);
        if (!rows) continue;
        std::optional<ScheduledLoop> best;
        Estimate least = pass_time_in_launches(*rows, target);
        for (const auto way : {in_registers, in_group}) {
            std::optional<ScheduledLoop> loop = way(*rows, target);
            if (!loop) continue;
            const Estimate time = pass_time_in_kernel(loop->nest, loop->schedule, target);
            chunk_passes(*loop, time, target);
            if (why_illegal(loop->nest, loop->schedule, target) || time >= least) continue;
            least = time;
            best = std::move(loop);
        }
        if (best) return reschedule ? reschedule(*rows, std::move(*best), target) : best;
    }
    return std::nullopt;
}

}  // namespace fusile::schedule
