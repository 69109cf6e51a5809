// Finding elements by their rank in a row, without sorting the row. Ranks are those of `sort`.
#pragma once

#include "api/call.hpp"

namespace fusile {

/// For each row, the elements that a sort would put at `ranks`, which is int64 and has one axis.
Tensor order_statistics(const Call& call, const Tensor& rows, const Tensor& ranks);

}  // namespace fusile
