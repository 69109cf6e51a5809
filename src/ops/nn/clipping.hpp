#pragma once

#include <functional>

#include <fusile/tree.hpp>

#include "api/call.hpp"

namespace fusile::nn {

/// Gives the clipped gradients, and then the norm that `total` makes of the norm of these.
detail::Tensors clip_by_norm(const Call& call, const detail::Tensors& gradients,
                             const Operand& max_norm,
                             const std::function<Tensor(const Tensor&)>& total);

}  // namespace fusile::nn
