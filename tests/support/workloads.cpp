#include "support/workloads.hpp"

namespace fusile::testing {

std::vector<Workload> workloads(Device device) {
    const auto input = [&](const Shape& shape, DType dtype = float32) {
        return from_bytes(std::vector<std::byte>(zeros(shape, dtype).nbytes()), dtype, shape,
                          device);
    };
    const Tensor a = input({1024, 4096});
    const Tensor b = input({1024, 4096});
    const Tensor narrow = input({1024, 4096}, bfloat16);
    const Tensor gain = input({4096}, bfloat16);
    const Tensor points = input({2000, 3});

    const Tensor biased = narrow.astype(float32) + gain;
    const Tensor d1 = (log(a / b) + 0.065 * b) / sqrt(b);
    const Tensor momentum = 0.9 * a + 0.1 * b;
    const Tensor variance = 0.999 * a + 0.001 * b * b;
    const Tensor hidden = narrow + a;
    const Tensor offsets = expand_dims(points, 0) - expand_dims(points, 1);
    return {
        {"chain", {sin(a * 2 + 4) * a + 1}},
        {"gelu", {(0.5 * biased * (1 + erf(biased * 0.7))).astype(bfloat16)}},
        {"option prices", {a * erf(d1) - b * exp(-0.02 * b) * erf(d1 - sqrt(b))}},
        {"optimiser step", {a - momentum / (sqrt(variance) + 1e-8), momentum, variance}},
        {"softmax", {softmax(a)}},
        {"softmax of long rows", {softmax(input({200, 50257}, bfloat16))}},
        {"softmax of short rows", {softmax(input({100000, 10}))}},
        {"norm",
         {hidden.astype(bfloat16),
          (hidden * rsqrt(mean(square(hidden), -1, keepdims)) * gain).astype(bfloat16)}},
        {"sum", {sum(a)}, 2},
        {"column sums", {sum(a, 0)}, 2},
        {"transpose", {transpose(input({4096, 1024})) + b}},
        {"stencil",
         {slice(a, {{0, -2}, {1, -1}}) + slice(a, {{2}, {1, -1}}) + slice(a, {{1, -1}, {2}})}},
        {"forces", {sum(offsets * rsqrt(sum(square(offsets), -1, keepdims)), 1)}, 1, 2},
    };
}

}  // namespace fusile::testing
