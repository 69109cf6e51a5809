// Checks that raise a clear error when no schedule can fit an operation to a device.
#pragma once

#include <string_view>

#include "schedule/fusion/nest_builder.hpp"

namespace fusile::schedule {

/// Throws MemoryError if a tensor exceeds the device's limit, and TypeError if the nest needs
/// float64 that the device lacks.
void require_supported(const graph::Program& program, const BuiltNest& built, const Target& target);

/// Checks the code of a user's kernel or lambda for float64 in the same way.
void require_supported(const ir::Kernel& code, std::string_view name, const Target& target);

/// Throws DeviceError if the kernel needs more groups or iterations than the device allows.
void require_launchable(std::string_view name, const Dim& groups, const Dim& iterations,
                        const Target& target);

}  // namespace fusile::schedule
