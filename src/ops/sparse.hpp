#pragma once

#include <fusile/sparse.hpp>

#include "api/call.hpp"
#include "ops/table/fields.hpp"

namespace fusile::sparse {

FUSILE_FIELDS(Matrix, rows, columns, values, extents)

/// Throws unless its parts suit each other, since a caller may have put them together.
void require_consistent(const Call& call, const Matrix& a);

}  // namespace fusile::sparse
