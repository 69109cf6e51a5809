// Emits a nest with its tiling as a kernel, in the kernel language.
#pragma once

#include <string>

#include "kernel/ir/kernel.hpp"
#include "plan/plan.hpp"
#include "schedule/emit/tiles.hpp"
#include "schedule/policy/tiling.hpp"

namespace fusile::schedule {

struct EmittedKernel {
    ir::Kernel kernel;
    runtime::LaunchStep launch;  // without its kernel and its slots
};

/// The kernel's buffers are the nest's, and then the status words if it checks an index.
EmittedKernel emit_kernel(std::string name, const Nest& nest, const Tiling& tiling,
                          const Target& target, const Numbering& numbering);

}  // namespace fusile::schedule
