#pragma once

#include "backends/cpu/llvm.hpp"
#include "backends/cpu/machine.hpp"
#include "kernel/ir/kernel.hpp"

namespace fusile::cpu {

/// Adds a lowered kernel to the module, as a function of type EntryPoint.
void generate(LLVMModuleRef module, const ir::Kernel& kernel, const Machine& machine);

}  // namespace fusile::cpu
