// The float32 math functions, written in the kernel language. They inline into CPU loops, and stand
// in wherever a device's own function is missing or loose. Special values follow C99 Annex F.
#pragma once

#include "core/target.hpp"
#include "lang/value.hpp"

namespace fusile::lang::math {

using Float = Value<float>;

// Of `features` they heed `ieee_arithmetic`, without which only finite arguments are right, and
// `float32_math_calls`, with which sin and cos leave their large arguments to the device.
Float exp(const Float& x, const Features& features);
Float log(const Float& x, const Features& features);
Float sin(const Float& x, const Features& features);
Float cos(const Float& x, const Features& features);
Float tanh(const Float& x, const Features& features);
Float erf(const Float& x, const Features& features);

}  // namespace fusile::lang::math
