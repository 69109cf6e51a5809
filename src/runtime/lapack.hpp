#pragma once

#include <span>

#include "plan/host_calls.hpp"
#include "runtime/driver.hpp"

namespace fusile::runtime {

/// Factorises the first buffer into the others. Throws DeviceError if OpenBLAS is not installed.
void factorise(const FactorCall& call, std::span<const Memory> buffers, Driver& driver);

}  // namespace fusile::runtime
