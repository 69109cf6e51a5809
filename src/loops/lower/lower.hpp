// Lowers a nest with its schedule to a kernel, in the kernel language.
#pragma once

#include <string>

#include "kernel/ir/kernel.hpp"
#include "loops/lower/tiles.hpp"
#include "loops/schedule.hpp"
#include "plan/plan.hpp"

namespace fusile::loops {

struct LoweredNest {
    ir::Kernel kernel;
    runtime::LaunchStep launch;  // without its kernel and its slots
};

/// The kernel's buffers are the nest's, and then the status words if it checks an index.
LoweredNest lower_nest(std::string name, const Nest& nest, const Schedule& schedule,
                       const Target& target, const Numbering& numbering);

}  // namespace fusile::loops
