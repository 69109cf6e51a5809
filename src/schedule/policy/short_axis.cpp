#include "schedule/policy/short_axis.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <tuple>

#include "loops/channels.hpp"
#include "loops/scatter.hpp"
#include "schedule/cost/budget.hpp"
#include "schedule/policy/blocks.hpp"
#include "schedule/policy/policy.hpp"

namespace fusile::schedule {
namespace {

// Unrolling must reduce the work to this fraction, or it does not pay for its strided accesses.
constexpr double max_share_left = 0.7;

// An axis among those that the parallel loop flattens.
struct ShortAxis {
    std::int64_t count;
    Dim divisor = 1;
};

Nest unroll_rows(const Nest& nest, const ShortAxis& axis) {
    using graph::Index;
    Nest unrolled{nest.extents, {}, nest.buffers};
    unrolled.extents[parallel] /= axis.count;
    const auto [high, low] =
        Index::variable(parallel, unrolled.extents[parallel]).divide(axis.divisor);
    const Index first = high * (axis.count * axis.divisor) + low;
    int last_variable = std::ranges::max(nest.terms, {}, &Term::variable).variable;
    std::map<std::tuple<std::size_t, Index, std::vector<int>>, int> made;
    for (std::int64_t position = 0; position < axis.count; ++position) {
        std::vector<int> renamed;
        for (Term term : nest.terms) {
            term.index = term.index.substitute(parallel, first + Index(position * axis.divisor));
            for (int& input : term.inputs) {
                const Term& copy = unrolled.terms[renamed[input]];
                if (copy.variable != 0)
                    term.index = term.index.substitute(nest.terms[input].variable,
                                                       Index::variable(copy.variable, copy.extent));
                input = renamed[input];
            }
            if (term.variable != 0) term.variable = ++last_variable;
            const auto [entry, is_new] =
                made.try_emplace({renamed.size(), term.index, term.inputs});
            if (is_new) entry->second = unrolled.add(std::move(term));
            renamed.push_back(entry->second);
        }
    }
    return unrolled;
}

// An axis of a few channels that keeps some access from being contiguous along the loop.
std::optional<ShortAxis> find_channel_axis(const Nest& nest) {
    for (const Term& term : nest.terms) {
        for (const graph::Index::Term& part : term.index.terms()) {
            const graph::Digit& digit = part.digit;
            if (!digit.is_of(parallel)) continue;
            if (!digit.is_lowest() && is_short(digit.divisor))
                return ShortAxis{digit.divisor.value()};
            // Further out, it matters only if the channels are interleaved in memory.
            const bool is_in_the_way = digit.is_lowest()
                                           ? digit.wraps()
                                           : part.is_contiguous() && term.index.terms().size() > 1;
            if (is_in_the_way && is_short(digit.extent))
                return ShortAxis{digit.extent.value(), digit.divisor};
        }
    }
    return std::nullopt;
}

bool is_within_limits(const Nest& nest, const Target& target) {
    return nest.most_buffers() <= target.max_buffers && std::ssize(nest.terms) <= max_terms(target);
}

bool reads_pixels(const Nest& nest) {
    return std::ranges::any_of(nest.terms, accesses_narrow_integers) &&
           Estimate(nest.extents[parallel]) >= min_deinterleaved;
}

std::optional<Nest> with_channels_unrolled(const Nest& nest, const Target& target) {
    if (is_scatter(nest) || nest.has_column_reduction() || nest.matrices != Nest::Matrices::none ||
        Estimate(nest.extents[parallel]) < max_unrolled_extent * min_deinterleaved)
        return std::nullopt;
    const std::optional<ShortAxis> axis = find_channel_axis(nest);
    // Without vectors of several pixels, a GPU does better with a thread for each channel.
    const int pixels = target.processor == Processor::gpu ? 4 : 1;
    if (!axis || !known_multiple(nest.extents[parallel], axis->count * axis->divisor) ||
        !known_multiple(nest.extents[parallel], axis->count * pixels) ||
        !std::ranges::all_of(nest.extents | std::views::drop(1), is_short) ||
        choose_blocks(nest, target))
        return std::nullopt;
    Nest unrolled = unroll_rows(nest, *axis);
    return is_within_limits(unrolled, target) ? std::optional(std::move(unrolled)) : std::nullopt;
}

}  // namespace

Nest with_short_axis_unrolled(Nest nest, const Target& target) {
    // A pixel is too small for a thread, or for a vector, so a colour matrix is a plain nest.
    if (nest.matrices == Nest::Matrices::unrolled && reads_pixels(nest))
        nest.matrices = Nest::Matrices::none;
    if (auto unrolled = with_channels_unrolled(nest, target)) return std::move(*unrolled);
    if (nest.stages() == 0 || nest.has_variables() || nest.has_column_reduction() ||
        choose_blocks(nest, target))
        return nest;
    for (std::int64_t count = max_unrolled_extent; count > 1; --count) {
        const auto skips_them = [&](const Term& term) {
            return std::ranges::any_of(term.index.terms(), [&](const graph::Index::Term& part) {
                return part.digit.is_of(parallel) && known_equal(part.digit.divisor, count);
            });
        };
        if (std::ranges::none_of(nest.terms, skips_them) ||
            !known_multiple(nest.extents[parallel], count) ||
            known_equal(nest.extents[parallel], count) ||
            Estimate(nest.extents[reduced]) <= max_shared_row)
            continue;
        Nest unrolled = unroll_rows(nest, {count});
        if (unrolled.work() <= max_share_left * nest.work() && is_within_limits(unrolled, target))
            return unrolled;
    }
    return nest;
}

}  // namespace fusile::schedule
