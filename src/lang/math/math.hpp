// The float32 math functions, written in the kernel language. They inline into CPU loops, and stand
// in wherever a device's own function is missing or loose. Special values follow C99 Annex F.
//
// Each reduces its argument to a short range, evaluates a polynomial there and undoes the
// reduction. They are the inner loops of most kernels, so every instruction counts.
//
// They must serve every device: only float32 and 32-bit integers appear, and nothing is rounded by
// adding a large number and taking it away again, which a driver may simplify to nothing.
#pragma once

#include "core/target.hpp"
#include "lang/value.hpp"

namespace fusile::lang::math {

using Float = Value<float>;

// The commonest leave their special values to IEEE arithmetic. Without it only finite arguments
// are right. With `float32_math_calls`, sin, cos and tan leave large arguments to the device.
Float exp(const Float& x, const Features& features);
Float log(const Float& x, const Features& features);
Float sin(const Float& x, const Features& features);
Float cos(const Float& x, const Features& features);
Float tanh(const Float& x, const Features& features);
Float erf(const Float& x, const Features& features);

// The others choose their special values by comparisons, and may use the ops above.
Float exp2(const Float& x, const Features& features);
Float expm1(const Float& x, const Features& features);
Float log2(const Float& x, const Features& features);
Float log10(const Float& x, const Features& features);
Float log1p(const Float& x, const Features& features);
Float cbrt(const Float& x, const Features& features);
Float pow(const Float& x, const Float& y, const Features& features);
Float tan(const Float& x, const Features& features);
Float asin(const Float& x, const Features& features);
Float acos(const Float& x, const Features& features);
Float atan(const Float& x, const Features& features);
Float atan2(const Float& y, const Float& x, const Features& features);
Float erfc(const Float& x, const Features& features);
Float erfinv(const Float& x, const Features& features);

}  // namespace fusile::lang::math
