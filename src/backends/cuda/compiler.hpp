#pragma once

#include <memory>
#include <optional>
#include <string>

#include "compile/backend.hpp"

namespace fusile::cuda {

/// 90 for "sm_90" or "compute_90", and 0 if there is no number.
int capability_of(std::string_view architecture);

/// Compiles kernels for an architecture, and for a driver if one is given. Needs NVRTC, and no GPU.
std::unique_ptr<compile::Compiler> make_compiler(const std::string& architecture,
                                                 std::optional<int> driver_version);

}  // namespace fusile::cuda
