// Seven kernels, each in a file of its own. Read them in order. The first six are in Python too.
#pragma once

#include <fusile/fusile.hpp>

namespace lessons {

namespace fu = fusile;

/// `a * x + y`, for vectors of any float type.
fu::Tensor saxpy(double a, const fu::Tensor& x, const fu::Tensor& y);

/// For each pixel of a picture of the Mandelbrot set, how soon its point escapes.
fu::Tensor mandelbrot(int width, int height, int max_steps, fu::Device device);
/// The same in plain C++, on one core.
std::vector<int> mandelbrot_on_host(int width, int height, int max_steps);

/// Of a float32 vector.
fu::Tensor total(const fu::Tensor& x);

inline constexpr int histogram_bins = 256;
/// How often each value occurs among uint32 keys, which must be below `histogram_bins`.
fu::Tensor histogram(const fu::Tensor& keys);

using TunedMatmul = fu::Autotuned<fu::Tensor(const fu::Tensor&, const fu::Tensor&)>;

/// Of float32 matrices.
extern const TunedMatmul tiled_matmul;

/// Of bfloat16 matrices.
fu::Tensor tensor_core_matmul(const fu::Tensor& a, const fu::Tensor& b);
/// What that runs on a device that has tensor cores.
extern const TunedMatmul on_tensor_cores;

/// Of bfloat16 matrices whose rows are a multiple of 8 long, on a device that has warpgroups.
fu::Tensor warpgroup_matmul(const fu::Tensor& a, const fu::Tensor& b);

}  // namespace lessons
