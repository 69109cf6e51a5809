#pragma once

#include "loops/lower/tiles.hpp"

namespace fusile::loops {

/// Updates an element that no other thread accesses meanwhile.
void merge_alone(const lang::Array& array, graph::Merge merge, lang::Expr index, lang::Expr value,
                 lang::Expr enabled);

/// Traces the body of a scatter's kernel. The loops of `nest` must already be split.
void write_scatter(const Nest& nest, const Schedule& schedule, const Target& target,
                   const Numbering& numbering, Arguments& arguments);

}  // namespace fusile::loops
