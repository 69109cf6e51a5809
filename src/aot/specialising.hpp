#pragma once

#include "kernel/ir/kernel.hpp"
#include "plan/lowering.hpp"

namespace fusile::aot {

/// Writes the launch's constant arguments into its kernel, and leaves it only the others.
void specialise(runtime::code::Launch& launch, ir::Kernel& kernel, const sizes::SizeProgram& sizes);

}  // namespace fusile::aot
