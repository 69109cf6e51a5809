#pragma once

#include <fusile/quantized.hpp>

#include "api/call.hpp"

namespace fusile::nn {

/// The product of 8-bit activations and a weight without its offsets, summed in integers within
/// each block. `levels` are int8 of shape (rows, blocks, block), and `scales` are (rows, blocks).
/// It is written in `dot_bytes`, so it cannot be saved.
Tensor product_by_block_dots(const Call& call, const Tensor& levels, const Tensor& scales,
                             const Quantized& weight);

}  // namespace fusile::nn
