// Hopper's wgmma, as inline PTX.
#pragma once

#include <span>
#include <string>

#include "kernel/ir/kernel.hpp"

namespace fusile::source {

std::string tile_product_in_cuda(const ir::Kernel& kernel, const ir::Instruction& instruction,
                                 std::span<const std::string> operands);
std::string tile_wait_in_cuda(const ir::Kernel& kernel, const ir::Instruction& instruction);
std::string tile_copy_in_cuda(const ir::Kernel& kernel, const ir::Instruction& copy,
                              std::span<const std::string> operands);
std::string register_limit_in_cuda(const ir::Kernel& kernel, const ir::Instruction& limit);

}  // namespace fusile::source
