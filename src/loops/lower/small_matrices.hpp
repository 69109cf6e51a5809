// The two lowerings of nests whose rows are small matrices.
#pragma once

#include "loops/lower/tiles.hpp"

namespace fusile::loops {

/// Traces the kernel of a nest whose schedule has `RowPerThread`.
void write_unrolled_rows(const Nest& nest, const Schedule& schedule, const Target& target,
                         const Numbering& numbering, Arguments& arguments);

/// Traces the kernel of a nest whose schedule has `ComputeAtRows`.
void write_row_stages(const Nest& nest, const Schedule& schedule, const Target& target,
                      const Numbering& numbering, Arguments& arguments);

}  // namespace fusile::loops
