// Finds the axes of a matrix product in a nest's two flat loops.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "loops/nest.hpp"

namespace fusile::loops {

/// Whether the nest only reduces each row once and then writes results for the whole row. Its
/// reductions can then be done a block of rows at a time.
bool only_reduces_rows(const Nest& nest);

/// The reductions over the reduced loop.
std::vector<int> row_reductions(const Nest& nest);

/// What a reduction combines: the two factors of a contraction, and the inputs of any other.
std::vector<int> operands_of(const Nest& nest, int reduction);
/// Whether those are two factors.
bool is_contraction(const Nest& nest, int reduction);

/// Adds terms that combine these tuples of terms in order, and returns the last.
int add_unrolled_reduction(Nest& nest, const graph::Combiner& combiner,
                           std::span<const std::vector<int>> tuples);

/// These terms and all that they are computed from, in order.
std::vector<int> sources_of(const Nest& nest, std::span<const int> terms);

/// The extent of the axis of a flat loop that has this stride: as far as the indices of the terms
/// go on without wrapping round.
Dim axis_extent(const Nest& nest, std::span<const int> terms, Loop loop, const Dim& stride);

/// The extent of the axis of the parallel loop with this stride along which the terms do not
/// change.
Dim invariant_extent(const Nest& nest, std::span<const int> terms, const Dim& stride);

/// How far an index moves when the loop's counter moves by `stride`, within such an axis.
Dim slope_of(const graph::Index& index, Loop loop, const Dim& stride);

/// The parallel loop goes over (batches, rows, columns), and the reduced one over `k`. The left
/// factor is the same in every column, and the right one in every row.
struct GemmShape {
    Dim batches = 1;
    Dim rows = 1;
    Dim columns = 1;
    Dim k = 1;
};

struct Gemm {
    GemmShape shape;
    int sum = 0;  // these three are terms
    int left = 0;
    int right = 0;
    /// Whether `right` is the whole product, which has no two such factors. `left` is then a load.
    bool is_coupled = false;
};

/// Succeeds if the nest's only reduction is a contraction of that form, whatever its factors are
/// computed from.
std::optional<Gemm> find_gemm(const Nest& nest);
/// The same for several reductions of one shape. It is empty unless all are such.
std::vector<Gemm> find_gemms(const Nest& nest);

/// It also succeeds where only the loads have that form, as when each product is the dot product of
/// a block times its scales.
std::optional<Gemm> find_gemm_of_loads(const Nest& nest);

}  // namespace fusile::loops
