#include "schedule/cost/profitability.hpp"

#include <algorithm>

#include "schedule/cost/model.hpp"
#include "schedule/fusion/row_stages.hpp"
#include "schedule/paging.hpp"
#include "schedule/policy/policy.hpp"
#include "schedule/policy/short_axis.hpp"

namespace fusile::schedule {
namespace {

// A longer reduction needs its own threads or groups, which a nested loop cannot have.
constexpr std::int64_t max_nested_extent = 2048;
// A kernel that writes more than this many times what it reads is storing a broadcast. The excess
// takes memory as well as time, so each of its bytes counts as several more.
constexpr double usual_growth = 16;
constexpr double weight_of_excess = 8;
// The model cannot tell closer times apart, and one kernel needs less memory and compiles sooner.
constexpr double tolerance = 1.05;
// Keeps a lower bound below the estimate, however the two are rounded.
constexpr double rounding_margin = 0.99;

Estimate price_of_excess(const Nest& nest, const Target& target) {
    const Estimate usual = usual_growth * nest.bytes_moved(false);
    Estimate excess = 0;
    for (const NestBuffer& buffer : nest.buffers) {
        if (buffer.is_written) excess += Estimate::max(buffer.bytes() - usual, 0);
    }
    return excess * (weight_of_excess / profile_of(target).shared_bandwidth / target.compute_units);
}

// Answers a question about estimates for the example sizes, and leaves no guard.
template <class Question>
auto at_example(const Question& question) {
    const sizes::Assumptions unguarded(sizes::Fit::general);
    return question();
}

// Blames what the merge added most of.
Refusal reason_for_loss(const Demand& merged, const Demand& a, const Demand& b,
                        const Target& target) {
    Demand spread = merged;
    spread.groups = target.compute_units;
    spread.steps = 0;
    if (estimate_time(spread, target) <= estimate_time(a, target) + estimate_time(b, target))
        return "together they would leave much of the device idle";
    if (merged.launches >= a.launches + b.launches)
        return "together they would have to be split, which saves no kernel";
    return merged.scattered - a.scattered - b.scattered >
                   Estimate::max(merged.arithmetic - a.arithmetic - b.arithmetic, 0)
               ? "their memory lies along different axes"
               : "recomputing it for each use would cost more than storing it";
}

Estimate least_time(const Nest& nest, const Target& target) {
    return rounding_margin * estimate_time(least_demand_of(nest, target), target);
}

Demand demand_as_planned(const Nest& fused, const Target& target) {
    const Nest nest = with_short_axis_unrolled(fused, target);
    return demand_of(nest, choose_schedule(nest, target, Detail::outline), target);
}

std::optional<Refusal> compare_times(const Nest& merged, const Demand& of_merged, const Nest& a,
                                     const Nest& b, const Target& target) {
    const Estimate together = estimate_time(of_merged, target) / tolerance +
                              price_of_excess(merged, target) - price_of_excess(a, target) -
                              price_of_excess(b, target);

    // Most merges beat any schedule of their parts. Choosing those would take time, and leave
    // guards for kernels that are never made. A merge that wins by a launch alone would fail this
    // test at larger sizes, so a plan that serves many does not count on that.
    const bool has_symbols = std::ranges::any_of(merged.extents, &Dim::is_symbolic);
    const Estimate least_apart = least_time(a, target) + least_time(b, target) -
                                 (has_symbols ? profile_of(target).launch : 0);
    if (at_example([&] { return together <= least_apart; }) && together <= least_apart)
        return std::nullopt;

    const Demand of_a = demand_as_planned(a, target);
    const Demand of_b = demand_as_planned(b, target);
    if (together <= estimate_time(of_a, target) + estimate_time(of_b, target)) return std::nullopt;
    return at_example([&] { return reason_for_loss(of_merged, of_a, of_b, target); });
}

bool nests_badly(const Nest& nest) {
    const auto is_beside = [](const Term& term) {
        return term.reduces(nested) && !term.is_in(reduced);
    };
    return !is_short(nest.extents[nested]) &&
           (Estimate(nest.extents[nested]) > max_nested_extent || nest.passes() > 1 ||
            std::ranges::any_of(nest.terms, is_beside));
}

// Such a product would be computed again for each use. Left apart, it becomes a stage of a chain.
bool nests_a_small_product(const Nest& nest) {
    const auto is_nested_product = [](const Term& term) {
        return term.reduces(nested) && term.combiner->contraction == graph::Contraction::thin;
    };
    if (std::ranges::none_of(nest.terms, is_nested_product)) return false;
    const bool is_lone = known_at_most(nest.extents[parallel], max_matrix_side);
    return (is_lone || !is_short(nest.extents[nested])) &&
           Estimate(nest.extents[nested]) <= max_matrix_side &&
           Estimate(nest.extents[reduced]) <= max_matrix_side * max_matrix_side;
}

// When a device ends a user's loop early, all of the kernel's results are wrong, but only those
// that depend on that loop report the error.
bool has_unwatched_result(const Nest& nest) {
    std::vector<bool> is_watched;
    for (const Term& term : nest.terms) {
        const auto& function = term.combiner ? term.combiner->function : term.function;
        is_watched.push_back(
            (function && function->has_loops) ||
            std::ranges::any_of(term.inputs, [&](int id) { return bool(is_watched[id]); }));
    }
    if (std::ranges::count(is_watched, true) == 0) return false;
    for (std::size_t id = 0; id < nest.terms.size(); ++id) {
        if (nest.terms[id].writes() && !is_watched[id]) return true;
    }
    return false;
}

}  // namespace

std::optional<Refusal> check_profitability(const Nest& merged, const Nest& a, const Nest& b,
                                           const Target& target) {
    // One buffer is reserved for the status words, which report a bad index.
    if (merged.most_buffers() + extra_pages(merged.buffers, target) + 1 > target.max_buffers)
        return too_many_buffers;
    if (nests_a_small_product(merged)) return "a product would be computed again for each use";
    if (nests_badly(merged)) return "their reductions run along different axes";
    const Nest planned = with_short_axis_unrolled(merged, target);
    const Schedule schedule = choose_schedule(planned, target, Detail::outline);
    if (is_inaccurate(planned, schedule, target))
        return "its reduction has to be split, so it is complete only when its kernel is";
    if (loops_too_long(planned, schedule, target))
        return "together they pass the device's limit on iterations";
    if (target.limits_loops() && has_unwatched_result(merged))
        return "a lambda's loops could use up the iterations that the device allows them both";
    if (merged.has_column_reduction() && !schedule.has<CacheColumns>())
        return "their reductions run along different axes";
    return compare_times(merged, demand_of(planned, schedule, target), a, b, target);
}

}  // namespace fusile::schedule
