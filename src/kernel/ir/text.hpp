#pragma once

#include <string>

#include "kernel/ir/kernel.hpp"

namespace fusile::ir {

/// The kernel as text, one instruction a line, for people to read.
std::string to_string(const Kernel& kernel);

/// One instruction, without the blocks that it owns.
std::string to_string(const Kernel& kernel, Id id);

}  // namespace fusile::ir
