// Goes through the axes within a GEMM's K, which k_axes.hpp describes.
#pragma once

#include "loops/lower/point_evaluator.hpp"

namespace fusile::loops {

/// The loops of a GEMM's subdivided nest. K is last, so that the rest of each index is hoisted out
/// of its loops. A term has either the whole of K, or its axes from `run` on.
struct GemmLoop {
    static constexpr Loop batch{0}, row{1}, line{2}, column{3}, k{4}, run{5}, period{6},
        first_unrolled{7};
};

/// One step of K, or one in each lane.
struct KStep {
    lang::Expr number;
    lang::Expr exists = true;
    Coordinates axes = {};
    /// The unrolled axes on which it is past the start.
    Loops advanced = 0;
};

class KSteps {
public:
    using Expr = lang::Expr;

    /// Gets the steps of one period.
    using Body = std::function<void(std::span<const KStep>)>;

    KSteps(const Tensorise& tiling, Arguments& arguments);

    /// `first` and `end` are multiples of the period.
    void for_each_period(Expr first, Expr end, const Body& body) const;

    /// Finds the axes of a step by dividing.
    KStep numbered(Expr number) const;

    /// For a prefetch: the step that is to `to` what `step` is to `from`. It may be out of range.
    KStep moved(KStep step, Expr from, Expr to) const;

private:
    std::vector<KStep> steps_of(Expr first, Expr run, Expr period) const;

    KAxes axes_;
    int lanes_;
    std::optional<Divisor> periods_in_a_run_;
};

}  // namespace fusile::loops
