// A collective costs much the same for a few numbers as for many thousands, so small tensors travel
// together.
#pragma once

#include <functional>
#include <string>

#include <fusile/dist.hpp>

#include "api/call.hpp"

namespace fusile::dist {

/// "(3, 4) float32"
std::string type_text(const Tensor& x);

/// Gives a tensor of the same shape. `contents` has the types of those that were joined in `x`.
using BucketFunction = std::function<Tensor(const Tensor& x, const std::string& contents)>;

/// What `function` would give for each tensor, if it works element by element.
detail::Tensors in_buckets(const Call& call, const detail::Tensors& tensors, BucketOptions options,
                           const BucketFunction& function);

}  // namespace fusile::dist
