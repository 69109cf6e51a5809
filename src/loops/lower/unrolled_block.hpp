// Some terms of a subdivided nest, at each point of a small block. Within the block the indices
// differ by constants. So the choices among the pieces of a concatenation are settled, positions
// are numbers, and neighbouring loads become vectors.
#pragma once

#include <map>
#include <tuple>

#include "loops/lower/point_evaluator.hpp"

namespace fusile::loops {

class UnrolledBlock {
public:
    /// A loop of the nest, and a position in it.
    using Place = std::vector<std::pair<Loop, int>>;

    /// Appends copies of the terms to the nest, for each place in turn.
    UnrolledBlock(Nest& nest, std::span<const int> terms, std::span<const Place> places);

    /// The values that are in hand before any is computed. `at` has the other loops.
    std::map<int, lang::Expr> load(PointEvaluator& terms, const Coordinates& at) const;
    /// Hints that those will be loaded soon.
    void prefetch(PointEvaluator& terms, const Coordinates& at) const {
        for (const std::vector<int>& run : vectors_) terms.prefetch(run[0], at);
    }
    /// The copies' values.
    Tuple compute(PointEvaluator& terms, const Coordinates& at,
                  const std::map<int, lang::Expr>& loaded) const {
        return terms.compute(results_, at, loaded);
    }

private:
    int copy_of(Nest& nest, int id, const Place& place, std::map<int, int>& copies);
    void find_vectors(const Nest& nest);

    std::vector<int> results_;
    /// The copies, by the term that they are of, their inputs and their index.
    std::map<std::tuple<int, std::vector<int>, graph::Index>, int> known_;
    /// The loads that have no mask, by buffer and index.
    std::map<std::pair<int, graph::Index>, int> loads_;
    std::vector<std::vector<int>> vectors_;
    std::map<int, Number> numbers_;
};

}  // namespace fusile::loops
