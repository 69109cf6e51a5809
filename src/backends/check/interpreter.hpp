#pragma once

#include "base/types/target.hpp"
#include "kernel/ir/kernel.hpp"
#include "runtime/driver.hpp"

namespace fusile::check {

/// Runs a launch as a device with this target would. Throws DeviceError for what such a device
/// would refuse or get wrong: a limit passed, an access out of bounds or misaligned, a data race,
/// a read of unwritten shared memory, or a barrier that only some invocations reach.
void interpret(const ir::Kernel& kernel, const runtime::Launch& launch, const Target& target);

}  // namespace fusile::check
