// Hopper's way to multiply: a producer keeps TMA copies in flight, two warpgroups consume them with
// wgmma, and each group stays for several tiles of the result.

#include "lessons.hpp"

namespace lessons {
namespace {

using fu::BFloat16;

constexpr int consumers = 2;
constexpr int rows = consumers * fu::warpgroup_rows;
constexpr int columns = 256;
constexpr int depth = 64;
constexpr int stages = 4;

void multiply(fu::In<BFloat16> a, fu::In<BFloat16> b, fu::Out<fu::Vec<BFloat16, 2>> c) {
    const fu::SharedTiles<BFloat16> a_tiles(stages, rows, depth);
    const fu::SharedTiles<BFloat16> b_tiles(stages, depth, columns);
    const fu::Mbarriers filled(stages, 1);
    const fu::Mbarriers freed(stages, consumers * fu::warpgroup_size / fu::subgroup_size());

    const fu::Index down = (a.shape(0) + rows - 1) / rows;
    const fu::Index across = (b.shape(1) + columns - 1) / columns;
    const auto for_each_tile = [&](const auto& body) {
        fu::loop(fu::group_id(), down * across, fu::group_count(),
                 [&](fu::Index tile) { body(tile % down * rows, tile / down * columns); });
    };

    fu::Index turn = 0;  // each side counts for itself
    const auto produce = [&](fu::Index top, fu::Index left) {
        fu::loop(0, a.shape(1), depth, [&](fu::Index step) {
            const fu::Index stage = turn % stages;
            freed.wait(stage, turn / stages - 1);
            filled.arrive(stage, a_tiles[stage].bytes() + b_tiles[stage].bytes());
            fu::copy_tile(a_tiles[stage], a, {top, step}, filled, stage);
            fu::copy_tile(b_tiles[stage], b, {step, left}, filled, stage);
            turn += 1;
        });
    };
    const auto consume = [&](fu::Index top, fu::Index left) {
        const auto release_last = [&] {
            fu::when(fu::lane_id() == 0, [&] { freed.arrive((turn - 1) % stages); });
        };
        const fu::Index own = fu::warpgroup_id();
        fu::WarpgroupSums sums(columns);
        fu::loop(0, a.shape(1), depth, [&](fu::Index step) {
            const fu::Index stage = turn % stages;
            filled.wait(stage, turn / stages);
            sums.add_product(a_tiles[stage].rows(own, fu::warpgroup_rows), b_tiles[stage]);
            sums.wait(1);  // for the product before, while this one keeps the tensor cores busy
            fu::when(step > 0, release_last);
            turn += 1;
        });
        sums.wait();
        release_last();
        sums.for_each([&](fu::Index row, fu::Index column, const fu::Vec<float, 2>& pair) {
            const fu::Index i = top + own * fu::warpgroup_rows + row;
            const fu::Index j = (left + column) >> 1;
            fu::when(i < c.shape(0) && j < c.shape(1), [&] { c(i, j) = fu::cast<BFloat16>(pair); });
        });
    };
    fu::specialise([&] { for_each_tile(produce); }, [&] { for_each_tile(consume); });
}

}  // namespace

fu::Tensor warpgroup_matmul(const fu::Tensor& a, const fu::Tensor& b) {
    static const auto kernel =
        fu::kernel("warpgroup_matmul", [](fu::In<BFloat16> x, fu::In<BFloat16> y,
                                          fu::Out<fu::Vec<BFloat16, 2>> z) { multiply(x, y, z); });
    fu::Tensor c = fu::zeros({a.shape(0), b.shape(1)}, fu::bfloat16, a.device());
    kernel.launch(
        fu::groups(fu::capabilities(a.device()).compute_units,
                   {.group = (consumers + 1) * fu::warpgroup_size, .check_bounds = false}),
        a, b, c);
    return c;
}

}  // namespace lessons
