// Cooperative matrices, and copies that run ahead of them. A device without tensor cores runs the
// same kernel with smaller tiles.

#include "lessons.hpp"

namespace lessons {
namespace {

using fu::BFloat16;

constexpr int side = fu::matrix_side;
// Elements in one copy. As padding, they also put a slab's rows in different banks.
constexpr int run = 8;

struct Tiling {
    int subgroups_down;
    int subgroups_across;
    int matrices;  // each way, in one subgroup's part of the tile
    int depth;     // of a slab
    int stages;    // slabs in shared memory

    int rows() const { return subgroups_down * matrices * side; }
    int columns() const { return subgroups_across * matrices * side; }
};

// Successive slabs of a factor, in a ring of shared memory.
struct Slabs {
    Slabs(fu::In<BFloat16> from, int slab_rows, int slab_columns, int stages)
        : source(from),
          rows(slab_rows),
          columns(slab_columns),
          pitch(columns + run),
          ring(stages * rows * pitch) {}

    /// Starts one of several parts of a slab's copy.
    void fetch(fu::Index stage, fu::Index top, fu::Index left, int part, int parts) const {
        const int rows_at_once = fu::group_size() * run / columns;
        const fu::Index row = fu::local_id() / (columns / run);
        const fu::Index column = fu::local_id() % (columns / run) * run;
        const fu::Index first = (top + row) * source.stride(0) + left + column;
        for (int i = part * rows_at_once; i < rows; i += parts * rows_at_once) {
            fu::when(row < rows - i, [&] {
                fu::copy_async(ring, place(stage, row + i, column), source,
                               first + i * source.stride(0), run);
            });
        }
    }

    fu::Index place(fu::Index stage, fu::Index row, fu::Index column) const {
        return (stage * rows + row) * pitch + column;
    }

    fu::In<BFloat16> source;
    int rows;
    int columns;
    int pitch;
    fu::Shared<BFloat16> ring;
};

// What a subgroup multiplies in one step through a slab.
struct Factors {
    std::vector<fu::LeftMatrix<BFloat16>> lefts;
    std::vector<fu::RightMatrix<BFloat16>> rights;
};

void multiply(const Tiling& tiling, fu::In<BFloat16> a, fu::In<BFloat16> b, fu::Out<BFloat16> c) {
    const int count = tiling.matrices;
    const fu::Index top = fu::group_id(1) * tiling.rows();
    const fu::Index left = fu::group_id(0) * tiling.columns();
    const fu::Index own_top = fu::subgroup_id() / tiling.subgroups_across * (count * side);
    const fu::Index own_left = fu::subgroup_id() % tiling.subgroups_across * (count * side);
    const Slabs a_slabs(a, tiling.rows(), tiling.depth, tiling.stages);
    const Slabs b_slabs(b, tiling.depth, tiling.columns(), tiling.stages);
    const fu::Index slabs = a.shape(1) / tiling.depth;
    const int steps = tiling.depth / side;
    // Past the end it fetches the last slab again, which is cheaper than a branch.
    const auto fetch = [&](fu::Index slab, int part) {
        const fu::Index start = fu::minimum(slab, slabs - 1) * tiling.depth;
        a_slabs.fetch(slab % tiling.stages, top, start, part, steps);
        b_slabs.fetch(slab % tiling.stages, start, left, part, steps);
        if (part + 1 == steps) fu::commit_copies();
    };
    const auto load = [&](fu::Index slab, int step) {
        if (step == 0) {
            fu::wait_for_copies(tiling.stages - 2);
            fu::barrier();  // this slab is there, and the one before is no longer read
        }
        const fu::Index stage = slab % tiling.stages;
        Factors factors;
        for (int i = 0; i < count * side; i += side) {
            factors.lefts.emplace_back(a_slabs.ring, a_slabs.place(stage, own_top + i, step * side),
                                       a_slabs.pitch);
            factors.rights.emplace_back(
                b_slabs.ring, b_slabs.place(stage, step * side, own_left + i), b_slabs.pitch);
        }
        return factors;
    };

    for (int i = 0; i < (tiling.stages - 1) * steps; ++i) fetch(i / steps, i % steps);
    std::vector<fu::SumMatrix<float>> sums(count * count);
    Factors now = load(0, 0);
    fu::loop(slabs, [&](fu::Index slab) {
        for (int step = 0; step < steps; ++step) {
            // The next factors are on their way while these are multiplied.
            fetch(slab + tiling.stages - 1, step);
            const Factors next = load(slab + (step + 1) / steps, (step + 1) % steps);
            for (int i = 0; i < count * count; ++i)
                sums[i].add_product(now.lefts[i / count], now.rights[i % count]);
            now = next;
        }
    });
    fu::wait_for_copies();

    for (int i = 0; i < count * count; ++i) {
        const fu::Index first =
            (top + own_top + i / count * side) * c.stride(0) + left + own_left + i % count * side;
        sums[i].map([](auto sum) { return fu::cast<BFloat16>(sum); }).store(c, first, c.stride(0));
    }
}

fu::Tensor padded(const fu::Tensor& x, int rows, int columns) {
    const auto lacking = [&](int axis, int unit) { return (unit - x.shape(axis) % unit) % unit; };
    if (lacking(0, rows) == 0 && lacking(1, columns) == 0) return x;
    return fu::pad(x, {{0, lacking(0, rows)}, {0, lacking(1, columns)}});
}

auto matmul_with(Tiling tiling) {
    const auto kernel =
        fu::kernel("tensor_core_matmul", [=](fu::In<BFloat16> a, fu::In<BFloat16> b,
                                             fu::Out<BFloat16> c) { multiply(tiling, a, b, c); });
    return [=](const fu::Tensor& a, const fu::Tensor& b) {
        const fu::Tensor left = padded(a, tiling.rows(), tiling.depth);
        const fu::Tensor right = padded(b, tiling.depth, tiling.columns());
        fu::Tensor c = fu::zeros({left.shape(0), right.shape(1)}, fu::bfloat16, a.device());
        const int group = tiling.subgroups_down * tiling.subgroups_across *
                          fu::capabilities(a.device()).subgroup_size;
        kernel.launch(fu::groups({c.shape(1) / tiling.columns(), c.shape(0) / tiling.rows()},
                                 {.group = group, .check_bounds = false}),
                      left, right, c);
        return fu::slice(c, {{0, a.shape(0)}, {0, b.shape(1)}});
    };
}

}  // namespace

// A GPU with too little shared memory for one of these skips it.
const TunedMatmul on_tensor_cores("tensor_core_matmul",
                                  {{"128 x 256 x 64, 4 stages", matmul_with({2, 4, 4, 64, 4})},
                                   {"256 x 128 x 64", matmul_with({4, 2, 4, 64, 3})},
                                   {"128 x 128 x 64", matmul_with({2, 2, 4, 64, 3})},
                                   {"128 x 128 x 32", matmul_with({2, 2, 4, 32, 3})}});

fu::Tensor tensor_core_matmul(const fu::Tensor& a, const fu::Tensor& b) {
    static const auto without = matmul_with({2, 2, 1, 16, 2});
    return fu::capabilities(a.device()).has_tensor_cores ? on_tensor_cores(a, b) : without(a, b);
}

}  // namespace lessons
