// A first kernel: parameters, ids, a branch, and vectors.

#include <algorithm>
#include <numeric>

#include "lessons.hpp"

namespace lessons {

fu::Tensor saxpy(double a, const fu::Tensor& x, const fu::Tensor& y) {
    // The lambda runs once, to be traced. T is the first tensor's dtype, and a new `scale` compiles
    // nothing.
    static const auto kernel =
        fu::kernel("saxpy", []<fu::Float T>(fu::Value<T> scale, fu::In<fu::Vec<T>> xs,
                                            fu::In<fu::Vec<T>> ys, fu::Out<fu::Vec<T>> result) {
            const fu::Index i = fu::global_id();
            // The last group has invocations to spare.
            fu::when(i < result.size(), [&] { result[i] = scale * xs[i] + ys[i]; });
        });

    // A GPU moves 16 bytes as fast as 4. A CPU's invocations already share its vectors.
    const int widest =
        std::max<int>(fu::capabilities(x.device()).vector_bytes / fu::itemsize(x.dtype()), 1);
    const int width = static_cast<int>(std::gcd(x.size(), widest));

    // The zeros are never computed: they give the result its shape.
    fu::Tensor result = fu::zeros_like(x);
    kernel.launch(fu::threads(x.size() / width, {.vector_width = width}), a, x, y, result);
    return result;
}

}  // namespace lessons
