// How an FFT is divided into kernels. A pass is a kernel whose groups do whole transforms in shared
// memory, in stages of butterflies. A transform that is too long for that takes several passes,
// each of which is one stage of Stockham's self-sorting FFT, with a large radix.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/types/target.hpp"
#include "graph/ir/primitive.hpp"
#include "kernel/dsl/expr.hpp"

namespace fusile::schedule {

/// A radix, and the product of the radices before it.
struct FftStage {
    std::int64_t radix;
    std::int64_t done;

    /// Where the butterfly `j` puts its first result. The others follow at strides of `done`.
    lang::Expr first_result(lang::Expr j) const { return j / done * (done * radix) + j % done; }
};

/// The operand, as complex numbers of the shape (outer, length, inner).
struct FftProblem {
    graph::Fft fft;
    DType part;
    Dim outer;
    std::int64_t length;
    Dim inner;
};

struct FftPass {
    enum class Mapping : std::uint8_t {
        lane_for_each_transform,  // on a CPU, for short or strided transforms
        lanes_along_transform,    // on a CPU, for a row that fits the cache
        threads_share_butterflies,
    };

    FftPass(const FftProblem& whole, FftStage own, const Target& target);

    bool is_on_cpu() const { return mapping != Mapping::threads_share_butterflies; }
    bool is_first() const { return place.done == 1; }
    bool is_last() const { return place.done * place.radix == problem.length; }
    /// The terms that each transform gives.
    std::int64_t results() const { return place.radix + (problem.fft.untangles ? 1 : 0); }
    Dim count() const { return element_count(extents); }
    Dim groups() const;
    /// Such as "16 x 8".
    std::string radices() const;

    /// Where a GPU keeps a point of a transform. If the first radix is even, it skips a place after
    /// that many, so that the first stage's writes spread over the banks.
    template <class Number>
    Number padded(Number t) const {
        return stages[0].radix % 2 == 0 ? t + t / stages[0].radix : t;
    }
    /// The distance between a GPU's transforms in shared memory.
    std::int64_t pitch() const;

    FftProblem problem;
    FftStage place;
    Mapping mapping = Mapping::threads_share_butterflies;
    std::vector<FftStage> stages;
    // Whether a transform's elements are neighbours in memory, or else those of several are.
    bool reads_rows;
    bool writes_rows;
    // A transform's number has four digits: its inner position, its place among the transforms of
    // the earlier passes and among those of the later ones, and its outer position.
    std::array<Dim, 4> extents;
    // If a CPU's lanes differ in just one of them, their addresses are evenly spaced.
    std::optional<std::size_t> digit_of_lanes;
    std::int64_t transforms = 1;  // of a group
    int group_size = 1;
    /// Whether a kernel before this one makes a table of its twiddle factors.
    bool has_table = false;

private:
    void map_to_lanes(const Target& target);
    void map_to_threads(const Target& target);
};

std::vector<FftPass> passes_of(const FftProblem& problem, const Target& target);

/// Whether one pass does rows of this length, with room for the last term that untangling adds.
bool fits_one_group(std::int64_t length, DType part, const Target& target);

}  // namespace fusile::schedule
