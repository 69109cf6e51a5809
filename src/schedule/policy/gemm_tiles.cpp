#include <algorithm>

#include "kernel/ir/tile_product.hpp"
#include "loops/blocking.hpp"
#include "loops/plain_factors.hpp"
#include "schedule/policy/blocks.hpp"

namespace fusile::schedule {
namespace {

// A GEMM with at most this many steps of K over all its tiles takes no time either way, so it gets
// a small `tile_k`, which compiles faster.
constexpr std::int64_t small_gemm_steps = 128;
// A chunk of a split K has at least this many steps, to pay for storing its sums and adding them
// up.
constexpr std::int64_t min_chunk_k_on_gpu = 256;
// A GPU's unit needs this many groups to hide their loads.
constexpr int groups_per_unit = 2;

void tile_for_gpu(Schedule& schedule, Tensorise tiling, const Nest& nest, DType dtype,
                  const Target& target) {
    const GemmShape& shape = tiling.shape;
    int side = 16;  // of the square of threads
    while (side * side > target.max_group_size) side /= 2;
    const auto tiles_with = [&](int block) {
        tiling.block_rows = tiling.block_columns = block;
        tiling.tile_rows = tiling.tile_columns = side * block;
        return tiling.tiles();
    };
    Dim tiles = tiles_with(2 * quad);
    if (itemsize(dtype) > 4 || Estimate(Dim::min(shape.rows, shape.columns)) <= side * quad ||
        Estimate(tiles) < target.compute_units)
        tiles = tiles_with(quad);
    tiling.tile_k = Estimate(tiles) * shape.k <= small_gemm_steps ? std::min(side, 4) : side;
    while (2 * tiling.tile_k * pitch_in_shared(tiling.tile_columns) * bytes_of(dtype) >
           target.shared_bytes)
        tiling.tile_k /= 2;
    schedule.apply(Bind{parallel, side * side});
    schedule.apply(tiling);

    split_k(schedule, tiling, tiles, groups_per_unit * target.compute_units, min_chunk_k_on_gpu,
            tiling.tile_k);
    if (Estimate(most_iterations(nest, schedule, target)) > target.max_iterations)
        schedule.apply(Factor{target.max_iterations / 2 * tiling.tile_k});
}

// Takes the tile whose rounds over the multiprocessors are estimated to end first. A step costs its
// products, or else its copies, which is why larger tiles are better.
bool tile_for_warpgroups(Schedule& schedule, Tensorise tiling, const Nest& nest,
                         const Target& target) {
    constexpr int stages = 4;
    constexpr double products_per_copied_element = 80;
    // With fewer, the rest of the device does more for a split K than tensor cores do.
    constexpr int min_tiles_for_long_k = 8;
    if (!target.features.warpgroup_products || !find_plain_factors(nest)) return false;
    std::optional<Estimate> least;
    tiling.tile_k = ir::panel_columns;
    for (Tensorise next = tiling;
         const auto& [rows, columns] : {std::pair(128, 256), {128, 128}, {64, 128}, {64, 64}}) {
        next.block_rows = 2;
        next.block_columns = columns / 4;
        next.tile_rows = rows;
        next.tile_columns = columns;
        const Estimate cost =
            Estimate(ceil_div(next.tiles(), target.compute_units)) *
            std::max<double>(rows * columns, products_per_copied_element * (rows + columns));
        if (!least || cost < *least) std::tie(least, tiling) = std::tuple(cost, next);
    }
    if (Estimate(tiling.tiles()) < min_tiles_for_long_k &&
        Estimate(tiling.shape.k) > 4 * min_chunk_k_on_gpu)
        return false;
    const auto consumers = static_cast<int>(tiling.tile_rows.value()) / ir::warpgroup_rows;
    schedule.apply(Bind{parallel, (consumers + 1) * ir::warpgroup_size});
    schedule.apply(tiling);
    schedule.apply(Specialise{stages, target.compute_units});
    return true;
}

}  // namespace

void split_k(Schedule& schedule, const Tensorise& tiling, const Dim& tiles, int groups,
             std::int64_t min_chunk, int multiple) {
    const Dim& k = tiling.shape.k;
    if (Estimate(2 * tiles) > groups || Estimate(k) < 2 * min_chunk) return;
    schedule.apply(
        Factor{round_up(Dim::max(ceil_div(k, ceil_div(groups, tiles)), min_chunk), multiple)});
}

Schedule choose_gemm_tiles(const Nest& nest, const Gemm& gemm, const Target& target) {
    if (target.processor == Processor::cpu) return tile_for_cpu(nest, gemm, target);
    Schedule schedule(nest, target.processor);
    const Tensorise tiling{gemm.shape, gemm.shape.columns};
    if (!tile_for_warpgroups(schedule, tiling, nest, target))
        tile_for_gpu(schedule, tiling, nest, nest.terms[gemm.sum].dtype, target);
    return schedule;
}

}  // namespace fusile::schedule
