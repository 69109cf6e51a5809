// Dependence analysis of a sequential nest: along which axes its state falls into independent rows.
#pragma once

#include "loops/sequential.hpp"

namespace fusile::loops {

/// Some neighbouring axes of a tensor, taken as the rows.
struct RowAxes {
    int tensor = 0;
    Dim rows = 1;
    Dim stride = 1;
};

/// The axes that are worth a try, from the most rows down to a single one.
std::vector<RowAxes> row_candidates(const SequentialNest& whole);

/// Divides a nest of one row into these rows, and decides what they keep on chip. Fails if a row
/// would read what another writes, or if its temporaries are not small.
std::optional<SequentialNest> split_into_rows(const SequentialNest& whole, const RowAxes& axes);

}  // namespace fusile::loops
