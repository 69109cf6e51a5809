#pragma once

#include "workloads.hpp"

namespace bench {

/// Runs one workload for worker.py, so that it can take turns with the peers. Until its standard
/// input ends, it reads commands, one a line, and answers each with one line:
///
///     inputs       the inputs' types, as "float32 16384 4096;bfloat16 4096"
///     ranges       the least and the largest value of each input
///     prepare      answers "ready" after warming up, with inputs of its own
///     load         is followed by the inputs' bytes; answers "ready" after warming up
///     burst CALLS  the seconds a call
///     kernels      the kernels a call
///     memory       the most bytes that a call takes
///     results      the results' types, and after that line their bytes
void serve(const Workload& workload, fu::Device device);

}  // namespace bench
