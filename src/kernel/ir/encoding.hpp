// Serialises kernels, for cache keys and for the interpreter. Only the build that wrote the bytes
// can read them.
#pragma once

#include <string>
#include <string_view>

#include "kernel/ir/kernel.hpp"

namespace fusile::ir {

std::string encode(const Kernel& kernel);
Kernel decode(std::string_view bytes);

}  // namespace fusile::ir
