#pragma once

#include <memory>

#include "backends/cuda/queue.hpp"
#include "runtime/driver.hpp"

namespace fusile::cuda {

/// Replays commands as CUDA graphs.
std::unique_ptr<runtime::Recording> make_recording(Queue& queue);

}  // namespace fusile::cuda
