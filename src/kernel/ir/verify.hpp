#pragma once

#include "kernel/ir/kernel.hpp"

namespace fusile::ir {

/// Throws InternalError, naming the instruction, unless the kernel is well formed: every operand is
/// visible where it is used, and types, widths and array accesses agree.
void verify(const Kernel& kernel);

}  // namespace fusile::ir
