// The products of a graph with symbolic sizes, on the stand-ins for the driver and cuBLASLt.

#include <vector>

#include <gtest/gtest.h>

#include <fusile/fusile.hpp>

#include "stand_in.hpp"

namespace fusile {
namespace {

TEST(GraphOnCuda, PadsProductsSoThatNearbyLengthsShareAGraph) {
    CudaStandIn& gpu = cuda_stand_in();
    const auto on_gpu = [](std::int64_t rows) {
        return tensor(std::vector<float>(rows * 64), {rows, 64}, Device("cuda"));
    };
    const Tensor w = on_gpu(64);
    const Spec rows{{Dim("length", {.max = 500}), 64}, float32};
    const auto elements_at = [&](const Graph& graph, std::int64_t length) {
        gpu.plain_launches = gpu.captures = 0;
        eval(graph({on_gpu(length)}));
        return gpu.last_product_elements;
    };
    const Graph layers =
        export_graph([&](const Tensor& x) { return exp(matmul(exp(matmul(exp(x), w)), w)); }, rows);
    for (int call = 0; call < 20; ++call) elements_at(layers, 289 + call % 2);
    for (std::int64_t length = 305; length < 320; ++length) {
        EXPECT_EQ(elements_at(layers, length), 320 * 64);
        EXPECT_EQ(gpu.plain_launches + gpu.captures, 0) << length;
    }
    EXPECT_EQ(elements_at(layers, 499), 500 * 64);
    // The middle product takes in a bias and a residual.
    const Tensor bias = reshape(on_gpu(1), {64});
    const auto residual = [&](const Tensor& x) {
        const Tensor y = matmul(exp(x), w);
        return exp(matmul(matmul(y, w) + bias + y, w));
    };
    const Graph with_sums = export_graph(residual, rows);
    EXPECT_EQ(elements_at(with_sums, 301), 320 * 64);
    EXPECT_EQ(explain(with_sums, {on_gpu(301)}).kernels.size(), 5);
    // An argument and a result have no room for more rows.
    EXPECT_EQ(
        elements_at(export_graph([&](const Tensor& x) { return exp(matmul(x, w)); }, rows), 301),
        301 * 64);
    EXPECT_EQ(
        elements_at(export_graph([&](const Tensor& x) { return matmul(exp(x), w); }, rows), 301),
        301 * 64);
}

}  // namespace
}  // namespace fusile
