// Tiles in shared memory and in registers, C++ as the language that makes kernels, and autotuning.

#include "lessons.hpp"

namespace lessons {
namespace {

// A group of 16 x 16 invocations computes a square tile, and each of them `block` x `block` sums.
auto matmul_in_blocks_of(int block) {
    constexpr int side = 16;
    const int tile = side * block;
    const auto kernel = fu::kernel("tiled_matmul", [=](fu::In<float> a, fu::In<float> b,
                                                       fu::Out<float> c) {
        const fu::Index x = fu::local_id(0);
        const fu::Index y = fu::local_id(1);
        const fu::Index top = fu::group_id(1) * tile + y;
        const fu::Index left = fu::group_id(0) * tile + x;
        const auto zero_outside = [](fu::In<float> matrix, fu::Index row, fu::Index column) {
            fu::Value<float> value = 0;
            fu::when(row < matrix.shape(0) && column < matrix.shape(1),
                     [&] { value = matrix(row, column); });
            return value;
        };
        const fu::Shared<float> a_slab(tile, side);
        const fu::Shared<float> b_slab(side, tile);
        std::vector<fu::Value<float>> sums(block *
                                           block);  // indexed while tracing, so in registers

        fu::loop(0, a.shape(1), side, [&](fu::Index depth) {
            for (int i = 0; i < tile; i += side) {
                a_slab(y + i, x) = zero_outside(a, top + i, depth + x);
                b_slab(y, x + i) = zero_outside(b, depth + y, left + i);
            }
            fu::barrier();
            fu::loop(side, [&](fu::Index step) {
                std::vector<fu::Value<float>> row;
                for (int j = 0; j < block; ++j) row.push_back(b_slab(step, x + j * side));
                for (int i = 0; i < block; ++i) {
                    const fu::Value<float> factor = a_slab(y + i * side, step);
                    for (int j = 0; j < block; ++j)
                        sums[i * block + j] = fu::fma(factor, row[j], sums[i * block + j]);
                }
            });
            fu::barrier();
        });

        for (int i = 0; i < block * block; ++i) {
            const fu::Index row = top + i / block * side;
            const fu::Index column = left + i % block * side;
            fu::when(row < c.shape(0) && column < c.shape(1), [&] { c(row, column) = sums[i]; });
        }
    });

    return [=](const fu::Tensor& a, const fu::Tensor& b) {
        fu::Tensor c = fu::zeros({a.shape(0), b.shape(1)}, fu::float32, a.device());
        const auto tiles = [&](int axis) { return (c.shape(axis) + tile - 1) / tile; };
        // Once `check` has passed a kernel, it can do without the cost of the bounds checks.
        kernel.launch(
            fu::groups({tiles(1), tiles(0)}, {.group = {side, side}, .check_bounds = false}), a, b,
            c);
        return c;
    };
}

}  // namespace

// The best block depends on the device and the size, so each is timed.
const TunedMatmul tiled_matmul("tiled_matmul", {{"blocks of 2", matmul_in_blocks_of(2)},
                                                {"blocks of 4", matmul_in_blocks_of(4)},
                                                {"blocks of 8", matmul_in_blocks_of(8)}});

}  // namespace lessons
