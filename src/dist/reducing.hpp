#pragma once

#include <string>

#include <fusile/dist.hpp>

#include "api/call.hpp"
#include "ops/table/op.hpp"

namespace fusile::dist {

FUSILE_ENUMERATORS(Reduction, sum, mean, min, max, prod)
FUSILE_FIELDS(BucketOptions, bucket_bytes)

const char* name_of(Reduction reduction);

/// Reduces `x` over the ranks, and gives this rank's row. It has one row for each rank.
Tensor reduce_to_own_row(const Call& call, std::string label, const Tensor& x, Reduction reduction);

}  // namespace fusile::dist
