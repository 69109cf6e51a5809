#include "schedule/policy/policy.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "loops/blocking.hpp"
#include "loops/borders.hpp"
#include "loops/channels.hpp"
#include "loops/factor.hpp"
#include "loops/lower/arguments.hpp"
#include "loops/scatter.hpp"
#include "schedule/cost/accesses.hpp"
#include "schedule/policy/blocks.hpp"
#include "schedule/policy/scatters.hpp"

namespace fusile::schedule {
namespace {

constexpr std::int64_t min_paired_rows = 256;
constexpr std::int64_t min_transposed_rows = 1024;
constexpr std::int64_t min_long_transposed_rows =
    16 * min_transposed_rows;  // they are slow to compile
constexpr double max_transposed_cost = 2048;

Loop most_contiguous_loop(const Nest& nest, const Schedule& schedule, const Target& target) {
    // When rows are few, a GPU puts more threads on each row, but a CPU's lanes would stay idle.
    const bool rows_fill_lanes = target.processor == Processor::gpu ||
                                 Estimate(nest.extents[parallel]) >= target.subgroup_size;
    Loop best = parallel;
    Estimate most = rows_fill_lanes ? schedule[parallel].split.contiguous_bytes : Estimate(0);
    for (const Loop loop : nest.loops().subspan(reduced)) {
        const Estimate& bytes = schedule[loop].split.contiguous_bytes;
        if (schedule[loop].style == LoopMapping::Style::unrolled || bytes < most) continue;
        best = loop;
        most = bytes;
    }
    return best;
}

void choose_lanes(Schedule& schedule, const Nest& nest, const Target& target) {
    // In an all-pairs reduction each lane keeps its row in registers, and the lanes share the
    // loads.
    if (is_all_pairs(nest)) return schedule.apply(Vectorise{parallel});
    Loop best = most_contiguous_loop(nest, schedule, target);
    schedule.apply(Vectorise{best});
    if (!nest.has(Term::Kind::reduce)) return;

    // An operand that is contiguous along that loop may be a mere broadcast along another, as the
    // vector of a vector-matrix product is, and so lose nothing there.
    Estimate least = scattered_time(nest, schedule, target);
    for (const Loop first = best; const Loop loop : nest.loops()) {
        if (loop == first || schedule[loop].style == LoopMapping::Style::unrolled || least <= 0 ||
            Estimate(schedule[loop].split.inner) < target.subgroup_size)
            continue;
        schedule.apply(Vectorise{loop});
        if (const Estimate time = scattered_time(nest, schedule, target); time < least) {
            best = loop;
            least = time;
        }
    }
    schedule.apply(Vectorise{best});
}

// Reducing a row of one or two vectors across the lanes costs several times as much as giving each
// lane its own row. But that compiles the length into the kernel, so it needs many rows to pay.
bool has_many_short_rows(const Nest& nest, const Target& target) {
    if (target.processor != Processor::cpu || !nest.has(reduced) || nest.has_inner_loop() ||
        nest.has(Term::Kind::position) || nest.has_column_reduction())
        return false;
    const Dim& length = nest.extents[reduced];
    const auto along = [&](Loop loop) {
        return choose_loop_split(nest, loop, max_elements).contiguous_bytes;
    };
    const Estimate rows = nest.extents[parallel];
    // The length is tested last, because reading its value specialises the plan to it.
    return rows >= min_transposed_rows && Estimate(length) <= 2 * target.subgroup_size &&
           (Estimate(length) <= max_shared_row || rows >= min_long_transposed_rows) &&
           Estimate(length) * nest.cost_of_terms() <= max_transposed_cost &&
           along(reduced) > along(parallel) && small_value(length, 2 * target.subgroup_size);
}

}  // namespace

// An output this large would leave little in the cache for its next reader anyway. The size is
// capped because a server's large cache is shared by many cores, and hardly faster than memory.
std::int64_t most_cached_bytes(const Target& target) {
    return std::min<std::int64_t>(target.cache_bytes / 2, 16 << 20);
}

bool is_past_caches(const Dim& bytes, const Target& target) {
    return target.processor == Processor::cpu && target.cache_bytes > 0 &&
           Estimate(bytes) > most_cached_bytes(target);
}

bool rounds(const Nest& nest) {
    return std::ranges::any_of(nest.terms, [](const Term& term) {
        return term.reduces(reduced) && term.combiner->rounds;
    });
}

bool is_all_pairs(const Nest& nest) {
    return nest.stages() > 0 &&
           std::ranges::none_of(nest.terms,
                                [](const Term& term) {
                                    return term.accesses_memory() && term.is_in(parallel) &&
                                           term.is_in(reduced);
                                }) &&
           Estimate(nest.extents[parallel]) >= min_paired_rows &&
           std::ranges::all_of(nest.inner_loops(),
                               [&](Loop loop) { return is_short(nest.extents[loop]); });
}

void deinterleave_if_long(Schedule& schedule, const Nest& nest) {
    if (Estimate(nest.extents[parallel] * nest.extents[reduced]) >= min_deinterleaved &&
        has_channels(nest, schedule))
        schedule.apply(Deinterleave{});
}

bool loops_too_long(const Nest& nest, const Schedule& schedule, const Target& target) {
    return Estimate(most_iterations(nest, schedule, target)) > target.max_iterations;
}

Schedule choose_schedule(const Nest& given, const Target& target, Detail detail) {
    if (auto blocks = choose_blocks(given, target)) return *std::move(blocks);
    const auto unfolded = given.has(Term::Kind::coordinate)
                              ? std::optional(with_coordinates_unfolded(given))
                              : std::nullopt;
    const Nest& nest = unfolded ? *unfolded : given;
    if (is_scatter(nest)) return schedule_scatter(nest, target);
    const bool is_cpu = target.processor == Processor::cpu;
    // An inner part must fill a CPU's lanes, whereas a GPU can put short ones side by side.
    const std::int64_t min_inner = is_cpu ? target.subgroup_size : max_unrolled_extent;
    const bool only_shares = !nest.has(Term::Kind::reduce);
    const std::int64_t longest_unrolled = only_shares ? max_shared_row : max_unrolled_extent;
    const bool has_short_rows = has_many_short_rows(nest, target);
    Schedule schedule(nest, target.processor);
    for (const Loop loop : nest.loops()) {
        const bool is_unrolled =
            loop != parallel &&
            (has_short_rows || small_value(nest.extents[loop], longest_unrolled));
        schedule.apply(is_unrolled ? Transform(UnrollFully{loop})
                                   : Split{loop, choose_loop_split(nest, loop, min_inner)});
    }
    choose_lanes(schedule, nest, target);
    deinterleave_if_long(schedule, nest);
    (is_cpu ? cpu::complete : gpu::complete)(schedule, nest, target);
    if (is_cpu && detail == Detail::full) cpu::refine(schedule, nest, target);
    return schedule;
}

bool is_inaccurate(const Nest& nest, const Schedule& schedule, const Target& target) {
    const bool is_cpu = target.processor == Processor::cpu;
    return rounds(nest) && !can_factor(nest) &&
           (is_cpu ? cpu::has_long_chain : gpu::has_long_chain)(nest, schedule);
}

std::string schedule_name(const Nest& nest, const Schedule& schedule) {
    if (is_blocked(schedule)) return name_of_blocks(schedule);
    if (is_scatter(nest)) return "scatter";
    if (!nest.has(reduced) || !nest.has(Term::Kind::reduce)) return "elementwise";
    const bool is_held = schedule[reduced].is_resident() || schedule.has<CacheRows>();
    const bool is_column =
        schedule.lanes() == parallel && schedule[reduced].style != LoopMapping::Style::unrolled;
    return fmt::format("{}{}", schedule.is_factored() ? "split " : "",
                       is_column ? "column"
                       : is_held ? "row held on chip"
                                 : "looped row");
}

SizedText describe_layout(const Nest& nest, const Schedule& schedule) {
    SizedText text("{} in parallel", {nest.extents[parallel]});
    if (nest.has(reduced)) text += {" x {} reduced", {nest.extents[reduced]}};
    for (const Loop loop : nest.inner_loops()) {
        if (nest.has(loop)) text += {" x {} nested", {nest.extents[loop]}};
    }
    text += {"; "};
    text += describe_groups(schedule.groups(), schedule.group_size());
    if (const LoopMapping& mapping = schedule[parallel]; mapping.tile_rows > 1)
        text += {", tiles of {} x {}", {mapping.tile_rows, mapping.piece_length()}};
    if (const int interleaved_rows = schedule[parallel].interleaved_rows; interleaved_rows > 1)
        text += {", {} rows at once", {interleaved_rows}};
    if (schedule.threads_per_reduction() > 1)
        text += {", {} to a reduction", {schedule.threads_per_reduction()}};
    if (nest.has_column_reduction())
        text += {", columns summed over {} rows at a time", {schedule.units_per_group()}};
    if (schedule.is_factored()) text += {", {} groups to a row", {schedule.chunks()}};
    if (const int vector = schedule[schedule.lanes()].vector; vector > 1)
        text += {", {} elements an access", {vector}};
    return text;
}

}  // namespace fusile::schedule
