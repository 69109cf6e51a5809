#pragma once

#include <memory>
#include <string>

#include "compile/backend.hpp"

namespace fusile::cuda {

/// Compiles kernels to cubins for an architecture such as "sm_90". Needs NVRTC, and no GPU.
std::unique_ptr<compile::Compiler> make_compiler(const std::string& architecture);

}  // namespace fusile::cuda
