// Fourier transforms as composites. Each divides by a power of its length.
#pragma once

#include "api/call.hpp"

namespace fusile {

/// Of a complex tensor.
Tensor complex_fft(const Call& call, const Tensor& x, int axis, bool is_inverse, double power);

/// Along the last axis: the forward transform's first `n / 2 + 1` terms, and the inverse of those.
Tensor real_fft(const Call& call, const Tensor& x, double power);
Tensor real_inverse_fft(const Call& call, const Tensor& terms, const Dim& n, double power);

/// A length from `n` on, and near it, whose transform is quick. It is even.
std::int64_t fast_fft_length(std::int64_t n);

}  // namespace fusile
