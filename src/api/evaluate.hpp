#pragma once

#include <vector>

#include <fusile/tensor.hpp>

#include "api/capture.hpp"

namespace fusile {

class Destinations;

/// The tensors' nodes, in one list for each device. Traced ones have nothing to run yet, and are
/// left out.
std::vector<std::vector<NodePtr>> nodes_by_device(const std::vector<Tensor>& tensors);

/// Starts the work behind nodes of one device, and gives them their buffers. Nodes that are written
/// straight to `destinations` get no buffer unless they replace their input, and their index checks
/// are returned.
IndexChecks start_evaluating(std::span<const NodePtr> roots, Keep keep,
                             Destinations* destinations = nullptr);

/// Starts work that nobody has asked for. It does not wait for other threads, and it leaves any
/// error for whoever reads the tensors. Returns whether the nodes were evaluated.
bool try_evaluating(std::span<const NodePtr> roots);

}  // namespace fusile
