#pragma once

#include <cstdint>

#include "workloads.hpp"

namespace bench {

Tensors random_inputs(const Workload& workload, fu::Device device);

/// Seconds a call, over `calls` calls and one wait at their end. Each call builds its expression
/// anew and evaluates it.
double time_burst(const Workload& workload, const Tensors& inputs, int calls);

/// Takes one-off costs that are not compiling out of the workload's first call: an unrelated
/// kernel loads the compiler, and the allocator gets memory for the results.
void warm_up(const Workload& workload, const Tensors& inputs);

std::int64_t kernels_per_call(const Workload& workload, const Tensors& inputs);

}  // namespace bench
