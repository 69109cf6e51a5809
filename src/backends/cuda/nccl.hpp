#pragma once

#include <memory>

#include "backends/cuda/queue.hpp"
#include "runtime/transport.hpp"

namespace fusile::cuda {

bool has_nccl();
std::unique_ptr<runtime::DeviceChannel> open_nccl(Queue& queue, runtime::Transport& host);

}  // namespace fusile::cuda
