#include "loops/contiguity.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>

namespace fusile::loops {
namespace {

using graph::Index;

// A scattered store costs more than a scattered load: it cannot share its cache lines.
constexpr double store_weight = 2;
// A test or a fold that changes this often, such as once for each pixel, does not end an inner
// part.
constexpr std::int64_t max_channels = 64;

// The longest inner part of the loop within which no digit of any index wraps round.
Dim longest_inner_part(const Nest& nest, Loop loop, const Dim& divisor) {
    Dim length = nest.extents[loop] / divisor;
    for (const Term& term : nest.terms) {
        for (const auto& [digit, scale] : term.index.terms()) {
            if (!digit.is_of(loop)) continue;
            const bool spans_channels =
                (term.kind == Term::Kind::inside || term.kind == Term::Kind::coordinate) &&
                Estimate(digit.divisor) <= max_channels;
            for (const Dim& edge :
                 {spans_channels ? 1 : digit.divisor, digit.divisor * digit.extent}) {
                if (!known_at_most(edge, divisor) && !known_at_most(nest.extents[loop], edge) &&
                    known_multiple(edge, divisor)) {
                    length = known_gcd(length, edge / divisor);
                }
            }
        }
    }
    return length;
}

// Whether a mask is the same throughout each aligned pack of the loop's inner part.
bool keeps_packs_whole(const Term& mask, Loop loop, std::int64_t width, const Index& offset) {
    const auto is_multiple = [&](const Dim& x) { return known_multiple(x, width); };
    const auto is_fine = [&](const Index::Term& part) {
        return part.digit.is_of(inner_variable(loop)) && !is_multiple(part.digit.divisor);
    };
    if (!mask.inputs.empty() || mask.index.depth() > 0 || offset != Index()) return false;
    if (std::ranges::none_of(mask.index.terms(), is_fine)) return true;
    return is_multiple(mask.extent) && is_multiple(mask.index.offset()) &&
           std::ranges::all_of(mask.index.terms(), [&](const Index::Term& part) {
               return is_fine(part) ? part.digit.is_lowest() && !part.digit.wraps() &&
                                          known_equal(part.scale, 1)
                                    : is_multiple(part.scale);
           });
}

}  // namespace

LoopSplit choose_loop_split(const Nest& nest, Loop loop, std::int64_t min_inner) {
    const Dim& extent = nest.extents[loop];
    std::map<Dim, Estimate, SizeOrder> votes{{1, 0}};  // by divisor
    for (const Term& term : nest.terms) {
        if (!term.accesses_memory()) continue;
        for (const Index::Term& part : term.index.terms()) {
            if (!part.digit.is_of(loop) || !part.is_contiguous() ||
                !known_multiple(extent, part.digit.divisor))
                continue;
            votes[part.digit.divisor] +=
                nest.points(term) * (bytes_of(term.dtype) * (term.writes() ? store_weight : 1));
        }
    }
    const auto [divisor, bytes] =
        *std::ranges::max_element(votes, std::less(), [](const auto& vote) { return vote.second; });
    const Dim inner = longest_inner_part(nest, loop, divisor);
    if (known_equal(inner, extent) || Estimate(inner) < min_inner) return {1, extent, 1, votes[1]};
    return {divisor, inner, extent / inner, bytes};
}

Nest apply_loop_splits(Nest nest, const PerLoop<LoopSplit>& loop_splits) {
    for (const Loop loop : nest.loops()) {
        const LoopSplit& split = loop_splits[loop];
        const auto [high, low] = Index::variable(loop, split.outer).divide(split.divisor);
        const Index counter =
            (high * split.inner + Index::variable(inner_variable(loop), split.inner)) *
                split.divisor +
            low;
        for (Term& term : nest.terms) {
            if (term.is_in(loop)) term.index = term.index.substitute(loop, counter);
        }
    }
    return nest;
}

std::vector<Loops> inner_dependence(const Nest& nest) {
    std::vector<Loops> dependence;
    for (const Term& term : nest.terms) {
        Loops loops = 0;
        term.index.for_each_variable([&](int variable) {
            for (const Loop loop : nest.loops())
                loops |= variable == inner_variable(loop) ? only(loop) : 0;
        });
        for (const int input : term.inputs) loops |= dependence[input];
        dependence.push_back(loops & term.loops);
    }
    return dependence;
}

bool has_strided_access(const Nest& nest, const PerLoop<LoopSplit>& loop_splits) {
    const auto is_strided = [](const Term& term) {
        bool is_along_outer = false;
        bool jumps_along_inner = false;
        for (const Index::Term& part : term.index.terms()) {
            is_along_outer |=
                part.digit.is_of(parallel) && part.digit.is_lowest() && part.is_contiguous();
            jumps_along_inner |=
                part.digit.is_of(inner_variable(parallel)) && !part.is_contiguous();
        }
        return term.accesses_memory() && is_along_outer && jumps_along_inner;
    };
    return std::ranges::any_of(apply_loop_splits(nest, loop_splits).terms, is_strided);
}

bool is_strided_load(const Term& term, int lanes) {
    if (term.kind != Term::Kind::load || term.loops != only(parallel) || !term.inputs.empty())
        return false;
    bool is_along_outer = false;
    bool jumps_along_inner = false;
    for (const Index::Term& part : term.index.terms()) {
        const auto& [digit, scale] = part;
        if (digit.nested) return false;
        jumps_along_inner |= digit.is_of(inner_variable(parallel)) && !part.is_contiguous();
        if (!digit.is_of(parallel) || known_multiple(digit.divisor, lanes)) continue;
        if (!digit.is_lowest() || !known_equal(scale, 1) ||
            (digit.wraps() && !known_multiple(digit.extent, lanes)))
            return false;
        is_along_outer = Estimate(digit.extent) >= lanes;
    }
    return is_along_outer && jumps_along_inner;
}

bool is_aligned_run(const Nest& nest, const std::vector<Loops>& inner_loops, const Term& access,
                    Loop loop, std::int64_t alignment, const Index& alignment_offset) {
    const auto moves_with_inner = [&](int variable) {
        if (variable < first_position_variable) return variable == inner_variable(loop);
        const auto position = std::ranges::find(nest.terms, variable, &Term::variable);
        return (inner_loops[position - nest.terms.begin()] & only(loop)) != 0;
    };
    int moving = 0;
    access.index.for_each_variable(
        [&](int variable) { moving += moves_with_inner(variable) ? 1 : 0; });

    const auto splits_packs = [&](int input) {
        return nest.terms[input].kind == Term::Kind::inside &&
               (inner_loops[input] & only(loop)) != 0 &&
               !keeps_packs_whole(nest.terms[input], loop, alignment, alignment_offset);
    };
    if (alignment > 1 && std::ranges::any_of(access.inputs, splits_packs)) return false;

    const Index shifted = access.index + alignment_offset * -1;
    const auto is_inner = [&](const Index::Term& part) {
        return part.digit.is_of(inner_variable(loop));
    };
    const auto run = std::ranges::find_if(shifted.terms(), is_inner);
    return moving == 1 && run != shifted.terms().end() && known_equal(run->scale, 1) &&
           run->digit.is_lowest() && !run->digit.wraps() &&
           known_multiple(shifted.offset(), alignment) &&
           std::ranges::all_of(shifted.terms(), [&](const Index::Term& part) {
               return is_inner(part) || known_multiple(part.scale, alignment);
           });
}

std::optional<Index> start_of_run(const Nest& nest, const Term& access, Loop loop) {
    if (!access.accesses_memory() || access.kind == Term::Kind::accumulate ||
        access.loops >= 2 * only(loop) || nest.has(Term::Kind::position) ||
        std::ssize(access.inputs) != (access.writes() ? 1 : 0) ||
        !is_aligned_run(nest, {}, access, loop, 1))
        return std::nullopt;
    return access.index.substitute(inner_variable(loop), Index());
}

}  // namespace fusile::loops
