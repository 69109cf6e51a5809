// The float32 math functions, written in the kernel language. They inline into CPU loops, and stand
// in wherever a device's own function is missing or loose. Special values follow C99 Annex F.
#pragma once

#include "lang/value.hpp"

namespace fusile::lang::math {

using Float = Value<float>;

/// What sin and cos do past 2^17. The exact reduction is most of their code, and of a compile.
enum class LargeAngles : std::uint8_t { reduce_here, leave_to_device };

Float exp(const Float& x);
Float log(const Float& x);
Float sin(const Float& x, LargeAngles large = LargeAngles::reduce_here);
Float cos(const Float& x, LargeAngles large = LargeAngles::reduce_here);
Float tanh(const Float& x);
Float erf(const Float& x);

}  // namespace fusile::lang::math
