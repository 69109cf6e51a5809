#pragma once

#include "schedule/planner.hpp"

namespace fusile::schedule {

/// Has a library add a bias and a residual to its product, where that saves a kernel. Every Matmul
/// of the program is a library's.
graph::Program offer_epilogues(graph::Program program, const LibraryTest& has_library);

}  // namespace fusile::schedule
