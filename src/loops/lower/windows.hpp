#pragma once

#include "loops/lower/tiles.hpp"

namespace fusile::loops {

/// Traces the kernel of a nest whose schedule has `Slide`.
void write_windows(const Nest& nest, const Schedule& schedule, const Target& target,
                   const Numbering& numbering, Arguments& arguments);

}  // namespace fusile::loops
