#include "loops/blocking.hpp"

#include <bit>

#include "base/types/overloaded.hpp"
#include "base/types/tensor_map.hpp"
#include "kernel/ir/tile_product.hpp"
#include "loops/plain_factors.hpp"
#include "loops/row_stages.hpp"
#include "loops/shared_bytes.hpp"
#include "loops/skinny_gemm.hpp"

namespace fusile::loops {
namespace {

using Fault = std::optional<std::string_view>;

// Up to this K a GPU's sum is one chain, as in the vendors' libraries.
constexpr std::int64_t max_chain_k = 4096;
constexpr std::int64_t max_strip_bytes = 128 << 10;

int cascade_levels(Dim blocks) {
    int levels = 1;
    for (; !known_at_most(blocks, cascade_radix); ++levels)
        blocks = ceil_div(blocks, cascade_radix);
    return levels;
}

DType dtype_of_sum(const Nest& nest) { return nest.terms[row_reductions(nest)[0]].dtype; }

Fault check_k_axes(const Tensorise& tiling, const Schedule& schedule, const Target& target) {
    const KAxes& axes = tiling.k_axes;
    const int lanes = schedule.group_size();
    if (tiling.tile_k % axes.period() != 0 ||
        !known_multiple(schedule.units_per_chunk(), axes.period()))
        return "a panel is a whole number of periods";
    if (axes.lane_axis && (lanes != target.subgroup_size ||
                           axes.unrolled[*axes.lane_axis] % lanes != 0 || tiling.has_lines()))
        return "lanes along K are transposed in whole squares";
    if (tiling.feed == Tensorise::Feed::dots && tiling.block_columns != 1)
        return "dot products give one vector of columns";
    return std::nullopt;
}

Fault check_panels(const Tensorise& tiling, const Schedule& schedule, DType dtype,
                   const Target& target) {
    const Panels panels(tiling, schedule.units_per_chunk(), dtype);
    const bool packs = tiling.feed == Tensorise::Feed::panels;
    const std::int64_t lines = (packs ? round_up(tiling.tile_k, schedule.group_size()) : 1) +
                               panels.levels * panels.max_strip_rows + tiling.block_rows;
    if (const Fault fault = check_k_axes(tiling, schedule, target)) return fault;
    if (tiling.threads_across() != schedule.group_size() ||
        !known_multiple(tiling.tile_rows, tiling.block_rows))
        return "a CPU's strip is one block wide, and a whole number of blocks high";
    if (lines * tiling.tile_columns * bytes_of(dtype) > target.shared_bytes ||
        Estimate(tiling.tile_rows) > panels.max_strip_rows)
        return "a strip fits shared memory";
    return std::nullopt;
}

Fault check_tiles(const Tensorise& tiling, const Schedule& schedule, DType dtype,
                  const Target& target) {
    const int threads_down = schedule.group_size() / tiling.threads_across();
    const int tile_rows = threads_down * tiling.block_rows;
    if (threads_down * tiling.threads_across() != schedule.group_size() ||
        !known_equal(tiling.tile_rows, tile_rows) || tiling.has_lines())
        return "the threads' blocks make up the tile";
    if (tiling.block_rows % quad != 0 || tiling.block_columns % quad != 0 ||
        cascade_block_k % tiling.tile_k != 0)
        return "a GPU's blocks are whole quads, and its steps of K a power of two";
    const int pitches = pitch_in_shared(tile_rows) + pitch_in_shared(tiling.tile_columns);
    if (tiling.tile_k * pitches * bytes_of(dtype) > target.shared_bytes)
        return "the factors' tiles fit shared memory";
    return std::nullopt;
}

Fault check_warpgroups(const Tensorise& tiling, const Nest& nest, const Schedule& schedule,
                       const Target& target) {
    constexpr int max_columns = 256;
    const auto [stages, groups] = *schedule.find<Specialise>();
    const int consumers = schedule.group_size() / ir::warpgroup_size - 1;
    const int tile_rows = consumers * ir::warpgroup_rows;
    if (!target.features.warpgroup_products || !find_plain_factors(nest))
        return "TMA can fetch the factors";
    if (schedule.group_size() % ir::warpgroup_size != 0 || consumers < 1 || consumers > 2 ||
        !known_equal(tiling.tile_rows, tile_rows) || tiling.has_lines() || schedule.is_factored())
        return "each consumer has 64 rows of the tile, over all of K";
    if (tiling.tile_columns % ir::panel_columns != 0 || tiling.tile_columns > max_columns ||
        tiling.tile_k % ir::panel_columns != 0 || tiling.tile_k > TensorMap::max_box_rows)
        return "the tiles are whole panels";
    if (stages < 2 || !std::has_single_bit<unsigned>(stages) || groups < 1 ||
        2 * stages * tiling.tile_k * (tile_rows + tiling.tile_columns) + ir::tile_alignment >
            target.max_user_shared_bytes)
        return "the stages are a power of two, and fit shared memory";
    return std::nullopt;
}

Fault check_tensorise(const Tensorise& tiling, const Nest& nest, const Schedule& schedule,
                      const Target& target) {
    const std::optional<Gemm> gemm =
        tiling.feed == Tensorise::Feed::direct ? find_gemm_of_loads(nest) : find_gemm(nest);
    if (!gemm || !known_equal(gemm->shape.rows, tiling.shape.rows) ||
        !known_equal(gemm->shape.columns, tiling.shape.columns))
        return "the nest is a matrix product of that shape";
    if (std::min({tiling.block_rows, tiling.block_columns, tiling.tile_k}) < 1 ||
        tiling.tile_columns % tiling.block_columns != 0 ||
        !known_multiple(tiling.shape.columns, tiling.line))
        return "the blocks divide the tile, and the lines the columns";
    if (schedule.has<Specialise>()) return check_warpgroups(tiling, nest, schedule, target);
    return (target.processor == Processor::cpu ? check_panels : check_tiles)(
        tiling, schedule, dtype_of_sum(nest), target);
}

Fault check_slide(const Slide& slide, const Nest& nest, const Schedule& schedule,
                  const Target& target) {
    const WindowShape& window = slide.window;
    if (!only_reduces_rows(nest) || nest.checks_indices() || schedule.is_factored() ||
        !known_equal(nest.extents[parallel],
                     window.planes * window.down.positions * window.across.positions) ||
        !known_equal(nest.extents[reduced],
                     window.channels * window.down.taps * window.across.taps))
        return "the nest has windows of that shape";
    if (std::min({slide.rows, slide.columns, slide.taps}) < 1 || slide.taps > window.across.taps)
        return "a tile has at least one window, and a step at most all its taps";
    const auto* patch = schedule.find<CachePatch>();
    if (patch == nullptr) return std::nullopt;
    const int lanes = schedule.group_size();
    if (!known_multiple(patch->rows, slide.rows) || patch->columns % (slide.columns * lanes) != 0)
        return "a patch is a whole number of tiles";
    if (!known_multiple(planes_with_one_input(nest, window), patch->planes))
        return "the planes of a patch have the same input";
    const std::int64_t result_bytes = slide.rows * patch->columns * nest.accumulator_bytes(reduced);
    if (!known_at_most(patch_elements(slide, *patch, lanes), patch->capacity) ||
        patch->capacity * patch_element_bytes(nest, slide, target) + result_bytes >
            target.shared_bytes)
        return "a patch fits shared memory";
    return std::nullopt;
}

Fault check_unrolled(const Nest& nest, const Schedule& schedule, const Target& target) {
    if (nest.matrices != Nest::Matrices::unrolled) return "a thread's row is unrolled";
    if (target.processor == Processor::cpu && schedule.group_size() > target.subgroup_size)
        return "a CPU transposes rows within one subgroup";
    return std::nullopt;
}

Fault check_stages(const ComputeAtRows& stages, const Nest& nest, const Target& target) {
    if (nest.matrices != Nest::Matrices::staged || stages.rows < 1) return "the nest has stages";
    if (stages.rows * RowStages(nest).bytes_per_row(target) > target.shared_bytes)
        return "the stages fit shared memory";
    return std::nullopt;
}

}  // namespace

Dim blocked_groups(const Schedule& schedule) {
    if (const auto* tiling = schedule.find<Tensorise>()) {
        const auto* persistent = schedule.find<Specialise>();
        return persistent != nullptr ? Dim::min(tiling->tiles(), persistent->groups)
                                     : tiling->tiles();
    }
    if (const auto* tiling = schedule.find<SkinnyGemm>())
        return tiling->shape.batches * tiling->tiles_down() * tiling->tiles_across();
    const LoopSplit& all = schedule[parallel].split;
    if (schedule.has<RowPerThread>()) return ceil_div(all.inner, schedule.group_size());
    if (const auto* stages = schedule.find<ComputeAtRows>())
        return ceil_div(all.inner, stages->rows);
    const Slide& slide = *schedule.find<Slide>();
    const auto pieces = [&](const Dim& rows, const Dim& columns) {
        return slide.window.planes * ceil_div(slide.window.down.positions, rows) *
               ceil_div(slide.window.across.positions, columns);
    };
    const auto* patch = schedule.find<CachePatch>();
    return patch != nullptr ? pieces(patch->rows, patch->columns) / patch->planes
                            : ceil_div(pieces(slide.rows, slide.columns), schedule.group_size());
}

std::int64_t rows_in_a_block(const Schedule& schedule) {
    if (const auto* tiling = schedule.find<Tensorise>())
        return tiling->block_rows * tiling->block_columns;
    const auto* slide = schedule.find<Slide>();
    return slide != nullptr ? slide->rows * slide->columns : 1;
}

// It counts the iterations that only end a loop, and a GEMM's cascade.
Dim blocked_iterations(const Nest& nest, const Schedule& schedule) {
    if (const auto* slide = schedule.find<Slide>())
        return slide->window.channels * (2 * (slide->window.across.taps / slide->taps) + 3);
    if (schedule.has<RowPerThread>()) return 1;
    if (const auto* tiling = schedule.find<SkinnyGemm>())
        return tiling->shape.k / tiling->tile_k() + tiling->tile_rows() * tiling->tile_columns();
    if (const auto* stages = schedule.find<ComputeAtRows>())
        return RowStages(nest).iterations(nest, stages->rows, schedule.group_size());
    const Dim k = schedule.units_per_chunk();
    const int levels = cascade_levels_on_gpu(schedule, dtype_of_sum(nest));
    return ceil_div(k, schedule.find<Tensorise>()->tile_k) +
           (levels > 0 ? ceil_div(k, cascade_block_k) * (3 + levels) : 0);
}

Fault check_blocking(const Nest& nest, const Schedule& schedule, const Target& target) {
    const auto* tiling = schedule.find<Tensorise>();
    const auto* slide = schedule.find<Slide>();
    const auto* stages = schedule.find<ComputeAtRows>();
    const auto goes_with_blocks = Overloaded{
        [](const Bind& x) { return x.loop == parallel; },
        [&](const OneOf<Factor, Specialise> auto&) { return tiling != nullptr; },
        [&](const CachePatch&) { return slide != nullptr; }, [](const auto&) { return false; }};
    if (std::ranges::count_if(schedule.transforms(), [&](const Transform& transform) {
            return !std::visit(goes_with_blocks, transform);
        }) != 1)
        return "the blocks already map every loop";
    if (target.processor == Processor::cpu && !std::has_single_bit<unsigned>(schedule.group_size()))
        return "a CPU's lanes are a power of two";
    if (tiling != nullptr) return check_tensorise(*tiling, nest, schedule, target);
    if (schedule.has<SkinnyGemm>()) return check_skinny_gemm(nest, schedule, target);
    if (slide != nullptr) return check_slide(*slide, nest, schedule, target);
    return stages != nullptr ? check_stages(*stages, nest, target)
                             : check_unrolled(nest, schedule, target);
}

// The parts of a split sum are blocked too, because their errors may all have one sign.
int cascade_levels_on_gpu(const Schedule& schedule, DType dtype) {
    const Dim k = schedule.units_per_chunk();
    return is_inexact(dtype) && Estimate(k) > cascade_block_k &&
                   Estimate(k) * schedule.chunks() > max_chain_k
               ? cascade_levels(ceil_div(k, cascade_block_k))
               : 0;
}

Panels::Panels(const Tensorise& tiling, const Dim& k, DType dtype)
    : depth(round_up(ceil_div(k, ceil_div(k, tiling.tile_k)), tiling.k_axes.period())),
      levels(cascade_levels(ceil_div(k, depth))),
      max_strip_rows(max_strip_bytes / levels / (tiling.tile_columns * bytes_of(dtype)) /
                     tiling.block_rows * tiling.block_rows) {}

std::int64_t patch_pitch(const Slide& slide, const CachePatch& patch, int lanes) {
    const WindowAxis& across = slide.window.across;
    const std::int64_t halo = (across.taps - 1) * across.dilation / across.stride;
    // With an odd number of vectors, the lines do not compete for the same sets of a cache.
    return ((patch.columns + halo + lanes - 1) / lanes | 1) * lanes;
}

Dim patch_elements(const Slide& slide, const CachePatch& patch, int lanes) {
    return slide.window.channels * slide.window.down.span(patch.rows) *
           (slide.window.across.stride * patch_pitch(slide, patch, lanes));
}

Dim planes_with_one_input(const Nest& nest, const WindowShape& window) {
    return invariant_extent(nest, WindowNest(nest, window).shared_terms,
                            window.down.positions * window.across.positions);
}

std::int64_t patch_element_bytes(const Nest& nest, const Slide& slide, const Target& target) {
    std::int64_t bytes = 0;
    for (const int id : WindowNest(nest, slide.window).shared_terms)
        bytes += bytes_in_shared(nest.terms[id].dtype, target);
    return bytes;
}

}  // namespace fusile::loops
