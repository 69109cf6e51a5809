#pragma once

#include "api/call.hpp"

namespace fusile {

/// The forward transform, unscaled, along the last axis of a complex tensor.
Tensor fourier_transform(const Call& call, const Tensor& x);

}  // namespace fusile
