// Lowers a pipeline with its schedule to a kernel, in the kernel language.
#pragma once

#include <string>

#include "loops/lower/lower.hpp"
#include "loops/stencil/schedule.hpp"

namespace fusile::stencil {

/// The kernel's buffers are the pipeline's. In a time loop, its first argument is the number of
/// steps to take, from 0 to the schedule's.
loops::LoweredNest lower_pipeline(std::string name, const Pipeline& pipeline,
                                  const Schedule& schedule, const Target& target,
                                  const loops::Numbering& numbering, const Estimate& work);

}  // namespace fusile::stencil
