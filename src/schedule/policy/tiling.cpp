#include "schedule/policy/tiling.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "schedule/emit/arguments.hpp"

namespace fusile::schedule {
namespace {

constexpr std::int64_t min_paired_rows = 256;
constexpr std::int64_t min_turned_rows = 1024;
constexpr std::int64_t min_long_turned_rows = 16 * min_turned_rows;  // they are slow to compile
constexpr double max_turned_cost = 2048;

Loop choose_lanes(const Nest& nest, const Tiling& tiling, const Target& target) {
    // Among pairs, each lane keeps its row in registers, and all share each position's loads.
    if (nest.has(Term::Kind::accumulate) || pairs_rows_with_positions(nest)) return parallel;
    // A GPU fills a group with members of the team where rows are few. A CPU's lanes would idle.
    const bool rows_fill_lanes = target.processor == Processor::gpu ||
                                 Estimate(nest.extents[parallel]) >= target.subgroup_size;
    Loop best = parallel;
    Estimate most = rows_fill_lanes ? tiling.walks[parallel].cut.contiguous_bytes : Estimate(0);
    for (const Loop loop : {reduced, nested}) {
        const Estimate& bytes = tiling.walks[loop].cut.contiguous_bytes;
        if (tiling.walks[loop].style == Walk::Style::unrolled || bytes < most) continue;
        best = loop;
        most = bytes;
    }
    return best;
}

// A row of a vector or two would be reduced across the lanes, at several times the cost.
// With a lane for each row the length is part of the kernel, so there must be enough rows to pay.
bool has_many_short_rows(const Nest& nest, const Target& target) {
    if (target.processor != Processor::cpu || !nest.has(reduced) || nest.has(nested) ||
        nest.has(Term::Kind::position) || nest.folds())
        return false;
    const Dim& length = nest.extents[reduced];
    const auto along = [&](Loop loop) {
        return choose_cut(nest, loop, max_elements).contiguous_bytes;
    };
    const Estimate rows = nest.extents[parallel];
    // The length comes last, since asking for it fixes it.
    return rows >= min_turned_rows && Estimate(length) <= 2 * target.subgroup_size &&
           (Estimate(length) <= max_shared_row || rows >= min_long_turned_rows) &&
           Estimate(length) * nest.cost_of_terms() <= max_turned_cost &&
           along(reduced) > along(parallel) && small_value(length, 2 * target.subgroup_size);
}

// An emulated `fmod` is a long division, whose length the exponent's range bounds.
std::int64_t iterations_in(const Term& term, const Target& target) {
    if (term.op == ir::Op::integer_power) return bit_width(term.dtype);
    const bool divides = term.op == ir::Op::quotient || term.op == ir::Op::fmod ||
                         term.op == ir::Op::floor_divide || term.op == ir::Op::remainder;
    if (target.features.remainders || !divides || !is_float(term.dtype)) return 0;
    return term.dtype == float64 ? 192 : 36;
}

}  // namespace

Dim Walk::piece_length() const {
    if (style != Style::packs) return run;
    return tile_rows > 0 ? vector * members * unroll / tile_rows : vector;
}

Dim Walk::pieces_per_row() const {
    return style == Style::packs && phase ? cut.inner / vector
                                          : ceil_div(cut.inner, piece_length());
}

Dim Walk::units() const {
    if (style == Style::unrolled) return 1;
    if (tile_rows > 0) return ceil_div(cut.outer, tile_rows) * pieces_per_row();
    return ceil_div(cut.outer * pieces_per_row(),
                    style == Style::packs ? members * unroll : strands);
}

// Such an output would leave little in the cache for its next reader anyway. A server's large
// cache is shared by many cores, and hardly faster for one of them than memory is.
bool is_past_caches(const Dim& bytes, const Target& target) {
    return target.processor == Processor::cpu && target.cache_bytes > 0 &&
           Estimate(bytes) > std::min<std::int64_t>(target.cache_bytes / 2, 16 << 20);
}

bool can_split(const Nest& nest) {
    return nest.stages() == 1 && nest.passes() == 1 && !nest.folds();
}

bool rounds(const Nest& nest) {
    return std::ranges::any_of(nest.terms, [](const Term& term) {
        return term.reduces(reduced) && term.combiner->rounds;
    });
}

bool pairs_rows_with_positions(const Nest& nest) {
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
        for (const Walk& walk : tiling.walks)
            iterations *= walk.style == Walk::Style::unrolled ? walk.cut.inner.value()
                                                              : walk.vector * walk.unroll;
        in_a_step += iterations;
    }
    const auto nested_loops =
        std::ranges::count_if(nest.terms, [](const Term& term) { return term.reduces(nested); });
    const Dim passes = std::max(nest.passes(), 1) * tiling.units_per_group + (nest.folds() ? 2 : 0);
    return passes * tiling.units_per_split * (1 + nested_loops * tiling.walks[nested].units()) *
           in_a_step;
}

bool loops_too_long(const Nest& nest, const Tiling& tiling, const Target& target) {
    return Estimate(most_iterations(nest, tiling, target)) > target.max_iterations;
}

Tiling choose_tiling(const Nest& nest, const Target& target) {
    const bool is_cpu = target.processor == Processor::cpu;
    // A run must fill a CPU's lanes. A GPU packs short runs side by side.
    const std::int64_t min_inner = is_cpu ? target.subgroup_size : max_unrolled_extent;
    const bool only_shares = !nest.has(Term::Kind::reduce) && !nest.has(Term::Kind::accumulate);
    const std::int64_t longest_unrolled = only_shares ? max_shared_row : max_unrolled_extent;
    const bool has_short_rows = has_many_short_rows(nest, target);
    Tiling tiling;
    for (const Loop loop : all_loops) {
        const bool is_unrolled =
            loop != parallel &&
            (has_short_rows || small_value(nest.extents[loop], longest_unrolled));
        tiling.walks[loop] = {
            .style = is_unrolled ? Walk::Style::unrolled
                     : is_cpu    ? Walk::Style::runs
                                 : Walk::Style::packs,
            .cut = choose_cut(nest, loop, is_unrolled ? max_elements : min_inner)};
    }
    tiling.lanes = choose_lanes(nest, tiling, target);
    (is_cpu ? cpu::tile : gpu::tile)(tiling, nest, target);
    return tiling;
}

std::string schedule_name(const Nest& nest, const Tiling& tiling) {
    if (nest.has(Term::Kind::accumulate)) return "scatter";
    if (!nest.has(reduced) || !nest.has(Term::Kind::reduce)) return "elementwise";
    const bool is_held = tiling.walks[reduced].is_resident() || tiling.stashes;
    const bool is_column =
        tiling.lanes == parallel && tiling.walks[reduced].style != Walk::Style::unrolled;
    return fmt::format("{}{}", tiling.is_split() ? "split " : "",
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
    if (const Walk& walk = tiling.walks[parallel]; walk.tile_rows > 1)
        text += {", tiles of {} x {}", {walk.tile_rows, walk.piece_length()}};
    if (const int strands = tiling.walks[parallel].strands; strands > 1)
        text += {", {} rows at once", {strands}};
    if (tiling.team() > 1) text += {", {} to a reduction", {tiling.team()}};
    if (nest.folds()) text += {", columns summed over {} rows a team", {tiling.units_per_group}};
    if (tiling.is_split()) text += {", {} groups to a row", {tiling.splits()}};
    if (const int vector = tiling.walks[tiling.lanes].vector; vector > 1)
        text += {", {} elements an access", {vector}};
    return text;
}

}  // namespace fusile::schedule
