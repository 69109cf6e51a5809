// Finding symbolic sizes for a program that was traced at plain ones.
#pragma once

#include <span>

#include "base/sizes/size_program.hpp"

namespace fusile::graph {

/// Expressions that explain every size of a few traces of one structure. They are a guess, which
/// is safe because a later trace uses them only if they explain it too.
class Generalisation {
public:
    /// Each sample lists the sizes of one trace, in the order of `map_sizes`. The last gives the
    /// examples.
    explicit Generalisation(std::span<const Shape> samples);

    const std::vector<Dim>& symbols() const { return symbols_; }
    /// What stands for the size at this place of a sample.
    const Dim& at(std::size_t place) const { return expressions_[explanations_[place]]; }

    /// The symbols' values in another trace.
    Shape values_in(const Shape& sample) const;
    bool explains(const Shape& sample) const;

private:
    std::vector<Dim> symbols_;
    std::vector<std::size_t> sources_;  // the place of each symbol
    std::vector<Dim> expressions_;      // all different
    std::vector<int> explanations_;     // by place
    sizes::SizeProgram program_;
    std::vector<int> registers_;  // by expression
};

}  // namespace fusile::graph
