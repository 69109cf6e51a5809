// What the tutorial's kernels are measured against.
#pragma once

namespace bench {

/// A scalar loop, compiled with -O3 -march=native.
void mandelbrot_by_hand(int width, int height, int max_steps, int* steps);

// The same algorithms in CUDA, on its default stream. Each count is a multiple of 4.
void saxpy_by_hand(float a, const float* x, const float* y, float* result, int count);
void total_by_hand(const float* x, float* sum, int count);
void histogram_by_hand(const unsigned* keys, unsigned* bins, int count);

}  // namespace bench
