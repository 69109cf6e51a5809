#include "loops/borders.hpp"

#include <algorithm>

namespace fusile::loops {
namespace {

// A test of the outer part is presumed if at most this share of it gets the other outcome.
constexpr double max_exceptional_share = 0.125;

// A stretch of a loop's inner part over which an index is always in range, or never.
struct Stretch {
    std::optional<Dim> begin;  // either end may be open
    std::optional<Dim> end;
    bool is_in_range;
};

Dim rounded_up_quotient(const Dim& a, const Dim& b) { return -floor_div(-a, b); }

// Empty unless the index rises or falls steadily along the inner part.
std::vector<Stretch> stretches_of(const Term& term, graph::Index index, Loop loop) {
    if (term.kind != Term::Kind::inside && term.kind != Term::Kind::coordinate) return {};
    const int variable = inner_variable(loop);
    int uses = 0;
    index.for_each_variable([&](int x) { uses += x == variable ? 1 : 0; });
    const auto is_along = [&](const graph::Index::Term& x) { return x.digit.is_of(variable); };
    const auto along = std::ranges::find_if(index.terms(), is_along);
    if (uses != 1 || along == index.terms().end() || along->digit.wraps()) return {};

    const Dim width = along->digit.divisor;
    Dim scale = along->scale;
    if (scale < 0) {  // its mirror image is in range at the same places
        scale = -scale;
        index = index * -1 + graph::Index(term.extent - 1);
    }
    const auto [least, most] = index.substitute(variable, graph::Index()).bounds();
    const auto reaching = [&](const Dim& gap) { return rounded_up_quotient(gap, scale) * width; };
    std::vector<Stretch> found = {{reaching(-least), reaching(term.extent - most), true}};
    if (term.kind == Term::Kind::inside) {
        found.push_back({std::nullopt, reaching(-most), false});
        found.push_back({reaching(term.extent - least), std::nullopt, false});
    }
    return found;
}

// It picks among the ends rather than take their minimum, so that proofs about them stay easy.
PeelBorder narrowed(PeelBorder peel, const Stretch& stretch) {
    if (stretch.begin && Estimate(*stretch.begin) > peel.begin) peel.begin = *stretch.begin;
    if (stretch.end && Estimate(*stretch.end) < peel.end) peel.end = *stretch.end;
    return peel;
}

Estimate length_of(const PeelBorder& peel) { return peel.end - peel.begin; }

bool uses_variable(const graph::Index& index, int variable) {
    bool found = false;
    index.for_each_variable([&](int x) { found = found || x == variable; });
    return found;
}

// The usual outcome of a test of nothing but the loop's outer part.
std::optional<bool> usual_outcome(const Term& term, Loop loop) {
    bool is_of_outer = term.kind == Term::Kind::inside;
    term.index.for_each_variable([&](int variable) { is_of_outer &= variable == loop; });
    if (!is_of_outer) return std::nullopt;
    const auto [least, most] = term.index.bounds();
    const Estimate all = most - least + 1;
    const Estimate in_range = Estimate::min(most + 1, term.extent) - Estimate::max(least, 0);
    if (all - in_range <= max_exceptional_share * all) return true;
    if (in_range <= max_exceptional_share * all) return false;
    return std::nullopt;
}

// Replaces the variable of coordinate `id` with its index, in all later terms.
template <class Terms>
void unfold(Terms& terms, std::size_t id, int variable) {
    for (std::size_t later = id + 1; later < terms.size(); ++later) {
        if (uses_variable(terms[later].index, variable))
            terms[later].index = terms[later].index.substitute(variable, terms[id].index);
    }
}

}  // namespace

Nest with_coordinates_unfolded(Nest nest) {
    for (std::size_t id = 0; id < nest.terms.size(); ++id) {
        if (nest.terms[id].kind == Term::Kind::coordinate)
            unfold(nest.terms, id, nest.terms[id].variable);
    }
    return nest;
}

std::optional<PeelBorder> find_interior(const Nest& nest, Loop loop, const Dim& inner) {
    std::optional<PeelBorder> interior;
    for (const Term& term : nest.terms) {
        const PeelBorder so_far = interior.value_or(PeelBorder{loop, 0, inner});
        if (usual_outcome(term, loop)) interior = so_far;
        for (const Stretch& stretch : stretches_of(term, term.index, loop)) {
            const PeelBorder shorter = narrowed(so_far, stretch);
            if (2 * length_of(shorter) > Estimate(inner)) interior = shorter;
        }
    }
    return interior;
}

std::vector<InteriorTerm> interior_terms(const Nest& nest, const PeelBorder& peel) {
    std::vector<InteriorTerm> interior;
    for (const Term& term : nest.terms) interior.push_back({term.index});
    for (std::size_t id = 0; id < interior.size(); ++id) {
        const Term& term = nest.terms[id];
        interior[id].outcome = usual_outcome(term, peel.loop);
        interior[id].is_presumed = interior[id].outcome.has_value();
        for (const auto& [begin, end, is_in_range] :
             stretches_of(term, interior[id].index, peel.loop)) {
            if ((begin && !known_at_most(*begin, peel.begin)) ||
                (end && !known_at_most(peel.end, *end)))
                continue;
            if (term.kind == Term::Kind::inside) {
                interior[id].outcome = is_in_range;
            } else {
                unfold(interior, id, term.variable);
            }
        }
    }
    return interior;
}

}  // namespace fusile::loops
