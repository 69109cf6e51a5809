#include "loops/shifted_loads.hpp"

#include <algorithm>

#include "loops/contiguity.hpp"

namespace fusile::loops {
namespace {

std::optional<int> short_distance(const graph::Index& from, const graph::Index& to, int width) {
    if (!std::ranges::equal(from.terms(), to.terms())) return std::nullopt;
    const Dim biased = to.offset() - from.offset() + (width - 1);
    const auto value = known_at_most(0, biased) ? small_value(biased, 2 * width - 2) : std::nullopt;
    return value ? std::optional(static_cast<int>(*value) - (width - 1)) : std::nullopt;
}

// Whether the coordinate needs no folding wherever the loop, `shift` positions on, is in range.
bool is_unfolded_at(const Term& coordinate, int shift, Loop loop) {
    const std::span parts = coordinate.index.terms();
    if (parts.size() != 1 || !coordinate.inputs.empty()) return false;
    const auto& [digit, scale] = parts[0];
    return digit.is_of(inner_variable(loop)) && digit.is_lowest() && !digit.wraps() &&
           known_equal(scale, 1) && known_at_most(shift, coordinate.index.offset()) &&
           known_at_most(coordinate.index.offset() - shift + digit.extent, coordinate.extent);
}

}  // namespace

std::optional<ShiftedLoad> as_shifted_load(const Nest& nest, const std::vector<Loops>& inner_loops,
                                           const Term& load, Loop loop, int width) {
    if (load.kind != Term::Kind::load) return std::nullopt;
    graph::Index index = load.index;
    std::vector<const Term*> folded;
    for (const int input : load.inputs) {
        const Term& term = nest.terms[input];
        if (term.kind != Term::Kind::coordinate || (inner_loops[input] & only(loop)) == 0) continue;
        index = index.substitute(term.variable, term.index);
        folded.push_back(&term);
    }
    for (int id = 0; id < std::ssize(nest.terms); ++id) {
        const Term& other = nest.terms[id];
        // With no mask that the load lacks, the other is enabled wherever the load is.
        const auto is_shared = [&](int input) {
            return std::ranges::count(load.inputs, input) != 0;
        };
        if (other.kind != Term::Kind::load || other.buffer != load.buffer ||
            !std::ranges::all_of(other.inputs, is_shared))
            continue;
        const std::optional<int> shift = short_distance(other.index, index, width);
        if (shift && is_aligned_run(nest, inner_loops, other, loop, width) &&
            std::ranges::all_of(folded,
                                [&](const Term* x) { return is_unfolded_at(*x, *shift, loop); }))
            return ShiftedLoad{id, *shift};
    }
    return std::nullopt;
}

}  // namespace fusile::loops
