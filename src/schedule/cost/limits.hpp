// Refusing, by name, what no schedule can fit to a device.
#pragma once

#include <string_view>

#include "schedule/fusion/nest_builder.hpp"

namespace fusile::schedule {

/// Throws MemoryError for a tensor past the device's limit, and TypeError for float64 that it
/// lacks.
void require_supported(const graph::Program& program, const BuiltNest& built, const Target& target);

/// Likewise for the code of a user's kernel or lambda.
void require_supported(const ir::Kernel& code, std::string_view name, const Target& target);

/// Throws DeviceError if the kernel needs more groups or iterations than the device allows.
void require_launchable(std::string_view name, const Dim& groups, const Dim& iterations,
                        const Target& target);

}  // namespace fusile::schedule
