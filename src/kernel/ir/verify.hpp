#pragma once

#include <optional>
#include <string>

#include "kernel/ir/kernel.hpp"

namespace fusile::ir {

/// What is wrong with which instruction, unless the kernel is well formed: every operand is visible
/// where it is used, and types, widths and array accesses agree.
std::optional<std::string> find_fault(const Kernel& kernel);

/// Throws InternalError for such a fault.
void verify(const Kernel& kernel);

}  // namespace fusile::ir
