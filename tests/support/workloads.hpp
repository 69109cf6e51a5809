#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <fusile/fusile.hpp>

namespace fusile::testing {

struct Workload {
    std::string name;
    std::vector<Tensor> results;  // pending
    std::size_t cpu_kernels = 1;  // that they should take
    std::size_t gpu_kernels = cpu_kernels;
};

/// Typical programs on inputs large enough for the schedules that large tensors get.
std::vector<Workload> workloads(Device device);

}  // namespace fusile::testing
