#pragma once

#include <string>

#include "kernel/ir/kernel.hpp"

namespace fusile::ir {

/// Prints the kernel for people to read, with one instruction on each line.
std::string to_string(const Kernel& kernel);

/// Prints one instruction, without the blocks that it owns.
std::string to_string(const Kernel& kernel, Id id);

}  // namespace fusile::ir
