#pragma once

#include <vector>

#include "kernel/ir/kernel.hpp"

namespace fusile::cpu {

/// For each instruction, whether invocations of one group may get different values. What is
/// uniform is computed once, in scalar registers, and branches on it need no mask.
std::vector<bool> find_varying(const ir::Kernel& kernel);

}  // namespace fusile::cpu
