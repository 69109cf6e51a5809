#pragma once

#include <memory>

#include "backends/cpu/machine.hpp"
#include "compile/backend.hpp"

namespace fusile::cpu {

/// Compiles kernels to position-independent ELF object files.
std::unique_ptr<compile::Compiler> make_compiler(Machine machine);

}  // namespace fusile::cpu
