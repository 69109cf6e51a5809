#pragma once

#include "api/call.hpp"

namespace fusile {

/// A collective of a tensor of any dtype and size. Without a launcher it is only a view.
Tensor exchange(const Call& call, graph::Collective collective, const Tensor& x);
/// The same for a collective that was traced before, perhaps in another job.
Tensor exchange_again(const Call& call, const graph::Collective& collective, const Tensor& x);

/// What the ranks add a dtype's values in.
DType summed_as(DType dtype);

}  // namespace fusile
