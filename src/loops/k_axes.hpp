// The axes within a GEMM's K. Quantised weights have the levels of a word and the inputs of a
// block, and a convolution has the rows of its window. A CPU gives them loops of their own, so that
// its indices need no division, and unrolls the shortest, so that their steps share loads.
#pragma once

#include <optional>
#include <vector>

#include "loops/contraction.hpp"

namespace fusile::loops {

/// K is a loop over runs, each of which is a loop over periods. A period is unrolled.
struct KAxes {
    static constexpr std::size_t max_unrolled = 3;

    /// The steps of a run. Without it, all of K is one.
    std::optional<Dim> run = {};
    /// The axes of a period, the outermost first.
    std::vector<int> unrolled = {};
    /// Which of those axes the lanes take, if they do not go along the columns.
    std::optional<int> lane_axis = {};

    int period() const;
    /// How far apart the steps of neighbouring lanes are.
    int lane_stride() const;
    /// Of the runs, of the periods in each, and of the unrolled axes.
    Dims extents(const Dim& k) const;
};

/// The load that has most of the right factor's bytes, if any changes along both its axes.
std::optional<int> main_load_of(const Nest& nest, const Gemm& gemm);

/// For lanes that go along the columns. The period is at most `max_period`.
KAxes find_k_axes(const Nest& nest, const Gemm& gemm, int max_period);

/// For lanes that go along K, as the main load does. Nothing unless they fill whole vectors.
std::optional<KAxes> find_k_axes_for_lanes(const Nest& nest, const Gemm& gemm, int lanes);

}  // namespace fusile::loops
