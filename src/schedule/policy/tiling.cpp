#include "schedule/policy/tiling.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "schedule/emit/arguments.hpp"

namespace fusile::schedule {
namespace {

constexpr std::int64_t min_paired_rows = 256;
constexpr std::int64_t min_transposed_rows = 1024;
constexpr std::int64_t min_long_transposed_rows =
    16 * min_transposed_rows;  // they are slow to compile
constexpr double max_transposed_cost = 2048;

Loop choose_lanes(const Nest& nest, const Tiling& tiling, const Target& target) {
    // In an all-pairs reduction each lane keeps its row in registers, and the lanes share the
    // loads.
    if (nest.has(Term::Kind::accumulate) || is_all_pairs(nest)) return parallel;
    // When rows are few, a GPU puts more threads on each row, but a CPU's lanes would stay idle.
    const bool rows_fill_lanes = target.processor == Processor::gpu ||
                                 Estimate(nest.extents[parallel]) >= target.subgroup_size;
    Loop best = parallel;
    Estimate most =
        rows_fill_lanes ? tiling.mappings[parallel].split.contiguous_bytes : Estimate(0);
    for (const Loop loop : {reduced, nested}) {
        const Estimate& bytes = tiling.mappings[loop].split.contiguous_bytes;
        if (tiling.mappings[loop].style == LoopMapping::Style::unrolled || bytes < most) continue;
        best = loop;
        most = bytes;
    }
    return best;
}

// Reducing a row of one or two vectors across the lanes costs several times as much as giving each
// lane its own row. But that compiles the length into the kernel, so it needs many rows to pay.
bool has_many_short_rows(const Nest& nest, const Target& target) {
    if (target.processor != Processor::cpu || !nest.has(reduced) || nest.has(nested) ||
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

// The most loop iterations inside one op. An emulated `fmod` is a long division, whose length is
// bounded by the range of the exponent.
std::int64_t iterations_in(const Term& term, const Target& target) {
    if (term.op == ir::Op::integer_power) return bit_width(term.dtype);
    const bool divides = term.op == ir::Op::quotient || term.op == ir::Op::fmod ||
                         term.op == ir::Op::floor_divide || term.op == ir::Op::remainder;
    if (target.features.remainders || !divides || !is_float(term.dtype)) return 0;
    return term.dtype == float64 ? 192 : 36;
}

}  // namespace

Dim LoopMapping::piece_length() const {
    if (style != Style::packs) return run;
    return tile_rows > 0 ? vector * threads * unroll / tile_rows : vector;
}

Dim LoopMapping::pieces_per_row() const {
    return style == Style::packs && alignment_offset ? split.inner / vector
                                                     : ceil_div(split.inner, piece_length());
}

Dim LoopMapping::units() const {
    if (style == Style::unrolled) return 1;
    if (tile_rows > 0) return ceil_div(split.outer, tile_rows) * pieces_per_row();
    return ceil_div(split.outer * pieces_per_row(),
                    style == Style::packs ? threads * unroll : interleaved_rows);
}

// An output this large would leave little in the cache for its next reader anyway. The size is
// capped because a server's large cache is shared by many cores, and hardly faster than memory.
bool is_past_caches(const Dim& bytes, const Target& target) {
    return target.processor == Processor::cpu && target.cache_bytes > 0 &&
           Estimate(bytes) > std::min<std::int64_t>(target.cache_bytes / 2, 16 << 20);
}

bool can_split_reduction(const Nest& nest) {
    return nest.stages() == 1 && nest.passes() == 1 && !nest.has_column_reduction();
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
           Estimate(nest.extents[parallel]) >= min_paired_rows && is_short(nest.extents[nested]);
}

Dim most_iterations(const Nest& nest, const Tiling& tiling, const Target& target) {
    if (!target.limits_loops()) return 0;
    std::int64_t in_a_step = 1;
    for (const Term& term : nest.terms) {
        std::int64_t iterations = iterations_in(term, target);
        for (const LoopMapping& mapping : tiling.mappings)
            iterations *= mapping.style == LoopMapping::Style::unrolled
                              ? mapping.split.inner.value()
                              : mapping.vector * mapping.unroll;
        in_a_step += iterations;
    }
    const auto nested_loops =
        std::ranges::count_if(nest.terms, [](const Term& term) { return term.reduces(nested); });
    const Dim passes =
        std::max(nest.passes(), 1) * tiling.units_per_group + (nest.has_column_reduction() ? 2 : 0);
    return passes * tiling.units_per_chunk * (1 + nested_loops * tiling.mappings[nested].units()) *
           in_a_step;
}

bool loops_too_long(const Nest& nest, const Tiling& tiling, const Target& target) {
    return Estimate(most_iterations(nest, tiling, target)) > target.max_iterations;
}

Tiling choose_tiling(const Nest& nest, const Target& target) {
    const bool is_cpu = target.processor == Processor::cpu;
    // An inner part must fill a CPU's lanes, whereas a GPU can put short ones side by side.
    const std::int64_t min_inner = is_cpu ? target.subgroup_size : max_unrolled_extent;
    const bool only_shares = !nest.has(Term::Kind::reduce) && !nest.has(Term::Kind::accumulate);
    const std::int64_t longest_unrolled = only_shares ? max_shared_row : max_unrolled_extent;
    const bool has_short_rows = has_many_short_rows(nest, target);
    Tiling tiling;
    for (const Loop loop : all_loops) {
        const bool is_unrolled =
            loop != parallel &&
            (has_short_rows || small_value(nest.extents[loop], longest_unrolled));
        tiling.mappings[loop] = {
            .style = is_unrolled ? LoopMapping::Style::unrolled
                     : is_cpu    ? LoopMapping::Style::runs
                                 : LoopMapping::Style::packs,
            .split = choose_loop_split(nest, loop, is_unrolled ? max_elements : min_inner)};
    }
    tiling.lanes = choose_lanes(nest, tiling, target);
    (is_cpu ? cpu::tile : gpu::tile)(tiling, nest, target);
    return tiling;
}

std::string schedule_name(const Nest& nest, const Tiling& tiling) {
    if (nest.has(Term::Kind::accumulate)) return "scatter";
    if (!nest.has(reduced) || !nest.has(Term::Kind::reduce)) return "elementwise";
    const bool is_held = tiling.mappings[reduced].is_resident() || tiling.caches_rows;
    const bool is_column =
        tiling.lanes == parallel && tiling.mappings[reduced].style != LoopMapping::Style::unrolled;
    return fmt::format("{}{}", tiling.is_split_reduction() ? "split " : "",
                       is_column ? "column"
                       : is_held ? "row held on chip"
                                 : "looped row");
}

SizedText describe_layout(const Nest& nest, const Tiling& tiling) {
    SizedText text("{} in parallel", {nest.extents[parallel]});
    if (nest.has(reduced)) text += {" x {} reduced", {nest.extents[reduced]}};
    if (nest.has(nested)) text += {" x {} nested", {nest.extents[nested]}};
    text += {"; "};
    text += describe_groups(tiling.groups(), tiling.group_size());
    if (const LoopMapping& mapping = tiling.mappings[parallel]; mapping.tile_rows > 1)
        text += {", tiles of {} x {}", {mapping.tile_rows, mapping.piece_length()}};
    if (const int interleaved_rows = tiling.mappings[parallel].interleaved_rows;
        interleaved_rows > 1)
        text += {", {} rows at once", {interleaved_rows}};
    if (tiling.threads_per_reduction() > 1)
        text += {", {} to a reduction", {tiling.threads_per_reduction()}};
    if (nest.has_column_reduction())
        text += {", columns summed over {} rows at a time", {tiling.units_per_group}};
    if (tiling.is_split_reduction()) text += {", {} groups to a row", {tiling.chunks()}};
    if (const int vector = tiling.mappings[tiling.lanes].vector; vector > 1)
        text += {", {} elements an access", {vector}};
    return text;
}

}  // namespace fusile::schedule
