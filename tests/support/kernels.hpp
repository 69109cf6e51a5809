#pragma once

#include <functional>
#include <vector>

#include <fusile/device.hpp>

#include "kernel/dsl/control.hpp"
#include "kernel/dsl/memory.hpp"
#include "kernel/dsl/trace.hpp"

namespace fusile::testing {

/// Traces a kernel over one int32 buffer, launches it, and returns the buffer.
std::vector<int> run_kernel(Device device, int groups, int group_size, std::vector<int> buffer,
                            const std::function<void(const lang::Array&)>& body);

}  // namespace fusile::testing
