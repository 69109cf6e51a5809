#include "schedule/policy/short_axis.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "schedule/cost/budget.hpp"
#include "schedule/policy/blocks.hpp"

namespace fusile::schedule {
namespace {

// Unrolling must reduce the work to this fraction, or it does not pay for its strided accesses.
constexpr double max_share_left = 0.7;

Nest unroll_rows(const Nest& nest, std::int64_t count) {
    Nest unrolled{nest.extents, {}, nest.buffers};
    unrolled.extents[parallel] /= count;
    const graph::Index first = graph::Index::variable(parallel, unrolled.extents[parallel]) * count;
    std::map<std::tuple<std::size_t, graph::Index, std::vector<int>>, int> made;
    for (std::int64_t position = 0; position < count; ++position) {
        std::vector<int> renamed;
        for (Term term : nest.terms) {
            term.index = term.index.substitute(parallel, first + graph::Index(position));
            for (int& input : term.inputs) input = renamed[input];
            const auto [entry, is_new] =
                made.try_emplace({renamed.size(), term.index, term.inputs});
            if (is_new) entry->second = unrolled.add(std::move(term));
            renamed.push_back(entry->second);
        }
    }
    return unrolled;
}

bool is_within_limits(const Nest& nest, const Target& target) {
    return nest.most_buffers() <= target.max_buffers && std::ssize(nest.terms) <= max_terms(target);
}

}  // namespace

Nest with_short_axis_unrolled(Nest nest, const Target& target) {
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
        Nest unrolled = unroll_rows(nest, count);
        if (unrolled.work() <= max_share_left * nest.work() && is_within_limits(unrolled, target))
            return unrolled;
    }
    return nest;
}

}  // namespace fusile::schedule
