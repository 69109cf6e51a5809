// The float32 math functions, written in the kernel language. They inline into CPU loops, and stand
// in wherever a device's own function is missing or loose. Special values follow C99 Annex F.
#pragma once

#include "lang/value.hpp"

namespace fusile::lang::math {

using Float = Value<float>;

Float exp(const Float& x);
Float log(const Float& x);
Float sin(const Float& x);
Float cos(const Float& x);
Float tanh(const Float& x);
Float erf(const Float& x);

}  // namespace fusile::lang::math
