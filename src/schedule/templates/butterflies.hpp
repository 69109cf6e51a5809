// Short Fourier transforms in registers, and the roots of unity that join them.
#pragma once

#include <cstdint>
#include <vector>

#include "kernel/math/complex.hpp"

namespace fusile::schedule {

/// `exp(-2 pi i steps / n)`, for `steps` from 0 up to `n`.
lang::Complex root_of_unity(lang::Expr steps, std::int64_t n, DType dtype);

/// The product by two multiplications and two FMAs, with no care for infinities.
lang::Complex rotated(const lang::Complex& x, const lang::Complex& root);

/// The forward transform, fully unrolled.
std::vector<lang::Complex> butterfly(const std::vector<lang::Complex>& x);

/// Splits `n` into as few factors as it can, of at most `largest` and of like sizes. A prime factor
/// that is larger stands alone.
std::vector<std::int64_t> split_evenly(std::int64_t n, std::int64_t largest);

}  // namespace fusile::schedule
