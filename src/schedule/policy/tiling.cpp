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
    const bool rows_fill_lanes =
        target.processor == Processor::gpu || nest.extents[parallel] >= target.subgroup_size;
    Loop best = parallel;
    double most = rows_fill_lanes ? tiling.walks[parallel].cut.contiguous_bytes : 0;
    for (const Loop loop : {reduced, nested}) {
        const double bytes = tiling.walks[loop].cut.contiguous_bytes;
        if (tiling.walks[loop].style == Walk::Style::unrolled || bytes < most) continue;
        best = loop;
        most = bytes;
    }
    return best;
}

// A row of a vector or two would be reduced across the lanes, at several times the cost.
// With a lane for each row the length is part of the kernel, so there must be enough rows to pay.
bool has_many_short_rows(const Nest& nest, const Target& target) {
    const std::int64_t length = nest.extents[reduced];
    const std::int64_t min_rows = length > max_shared_row ? min_long_turned_rows : min_turned_rows;
    const auto along = [&](Loop loop) {
        return choose_cut(nest, loop, max_elements).contiguous_bytes;
    };
    return target.processor == Processor::cpu && length <= std::int64_t{2} * target.subgroup_size &&
           nest.extents[parallel] >= min_rows && nest.extents[nested] == 1 &&
           !nest.has(Term::Kind::position) && !nest.folds() &&
           static_cast<double>(length) * nest.cost_of_terms() <= max_turned_cost &&
           along(reduced) > along(parallel);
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

std::int64_t Walk::piece_length() const {
    if (style != Style::packs) return run;
    return tile_rows > 0 ? vector * members * unroll / tile_rows : vector;
}

std::int64_t Walk::pieces_per_row() const {
    return style == Style::packs && phase ? cut.inner / vector
                                          : ceil_div(cut.inner, piece_length());
}

std::int64_t Walk::units() const {
    if (style == Style::unrolled) return 1;
    if (tile_rows > 0) return ceil_div(cut.outer, tile_rows) * pieces_per_row();
    return ceil_div(cut.outer * pieces_per_row(),
                    style == Style::packs ? members * unroll : strands);
}

// Such an output would leave little in the cache for its next reader anyway. A server's large
// cache is shared by many cores, and hardly faster for one of them than memory is.
bool is_past_caches(std::int64_t bytes, const Target& target) {
    return target.processor == Processor::cpu && target.cache_bytes > 0 &&
           bytes > std::min<std::int64_t>(target.cache_bytes / 2, 16 << 20);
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
    return nest.stages() > 0 && nest.extents[parallel] >= min_paired_rows &&
           nest.extents[nested] <= max_unrolled_extent &&
           std::ranges::none_of(nest.terms, [](const Term& term) {
               return term.accesses_memory() && term.is_in(parallel) && term.is_in(reduced);
           });
}

std::int64_t most_iterations(const Nest& nest, const Tiling& tiling, const Target& target) {
    std::int64_t in_a_step = 1;
    for (const Term& term : nest.terms) {
        std::int64_t iterations = iterations_in(term, target);
        for (const Walk& walk : tiling.walks)
            iterations *=
                walk.style == Walk::Style::unrolled ? walk.cut.inner : walk.vector * walk.unroll;
        in_a_step += iterations;
    }
    const auto nested_loops =
        std::ranges::count_if(nest.terms, [](const Term& term) { return term.reduces(nested); });
    const std::int64_t passes =
        std::max(nest.passes(), 1) * tiling.units_per_group + (nest.folds() ? 2 : 0);
    return passes * tiling.units_per_split * (1 + nested_loops * tiling.walks[nested].units()) *
           in_a_step;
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
            loop != parallel && (has_short_rows || nest.extents[loop] <= longest_unrolled);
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
    if (nest.extents[reduced] == 1 || !nest.has(Term::Kind::reduce)) return "elementwise";
    const bool is_held = tiling.walks[reduced].is_resident() || tiling.stashes;
    const bool is_column =
        tiling.lanes == parallel && tiling.walks[reduced].style != Walk::Style::unrolled;
    return fmt::format("{}{}", tiling.splits() > 1 ? "split " : "",
                       is_column ? "column"
                       : is_held ? "row held on chip"
                                 : "looped row");
}

std::string describe_layout(const Nest& nest, const Tiling& tiling) {
    std::string text = fmt::format("{} in parallel", nest.extents[parallel]);
    if (nest.extents[reduced] > 1) text += fmt::format(" x {} reduced", nest.extents[reduced]);
    if (nest.extents[nested] > 1) text += fmt::format(" x {} nested", nest.extents[nested]);
    text += "; " + describe_groups(tiling.groups(), tiling.group_size());
    if (const Walk& walk = tiling.walks[parallel]; walk.tile_rows > 1) {
        text += fmt::format(", tiles of {} x {}", walk.tile_rows, walk.piece_length());
    }
    if (const int strands = tiling.walks[parallel].strands; strands > 1)
        text += fmt::format(", {} rows at once", strands);
    if (tiling.team() > 1) text += fmt::format(", {} to a reduction", tiling.team());
    if (nest.folds())
        text += fmt::format(", columns summed over {} rows a team", tiling.units_per_group);
    if (tiling.splits() > 1) text += fmt::format(", {} groups to a row", tiling.splits());
    if (const int vector = tiling.walks[tiling.lanes].vector; vector > 1) {
        text += fmt::format(", {} elements an access", vector);
    }
    return text;
}

}  // namespace fusile::schedule
