#pragma once

#include "workloads.hpp"

namespace bench {

/// The tutorial's kernels, and the same written by hand where this device can run those.
std::vector<Workload> kernel_workloads(fu::Device device, bool is_large);

}  // namespace bench
