#pragma once

#include "base/types/target.hpp"
#include "kernel/ir/kernel.hpp"

namespace fusile::lower {

/// Lowers a traced kernel to one that a back end can print instruction by instruction.
ir::Kernel lower(const ir::Kernel& kernel, const Target& target);

}  // namespace fusile::lower
