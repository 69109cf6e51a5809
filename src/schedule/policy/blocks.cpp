#include "schedule/policy/blocks.hpp"

#include <bit>

#include <fmt/core.h>

#include "loops/blocking.hpp"
#include "loops/row_stages.hpp"

namespace fusile::schedule {
namespace {

// A GEMM reads each window once for all of a convolution's filters, but reads it whole. Up to this
// many filters, it is faster for neighbouring windows to share their loads.
constexpr double max_sliding_filters_on_cpu = 8;
constexpr double max_sliding_filters_on_gpu = 16;
// With so few rows a GEMM has nothing to reuse.
constexpr double max_untiled_rows = 2;

// On a GPU the epilogue is repeated for each of a thread's accumulators, and all of that is
// compiled.
constexpr double max_unrolled_epilogue_cost = 64 * 96;
// Tensor cores have larger blocks, but little other code.
constexpr double max_block_counted = 64;

// Small matrices take many registers, so a GPU's groups are small too.
constexpr int small_matrix_threads = 128;
// This many groups' stages fit in the shared memory that one group could have.
constexpr int groups_sharing_memory = 3;

Schedule one_row_per_thread(const Nest& nest, const Target& target) {
    const bool is_cpu = target.processor == Processor::cpu;
    const int most =
        std::min(is_cpu ? target.subgroup_size : small_matrix_threads, target.max_group_size);
    const int least = is_cpu ? 1 : std::min(target.subgroup_size, most);
    Schedule schedule(nest, target.processor);
    schedule.apply(Bind{parallel, nest.has(parallel) ? most : least});
    schedule.apply(RowPerThread{});
    return schedule;
}

// A GPU has a thread for each column of a group's matrices. A CPU's lanes take one matrix at a
// time.
Schedule stages_at_rows(const Nest& nest, const Target& target) {
    int rows = 1;
    int threads = target.subgroup_size;
    const RowStages stages(nest);
    if (target.processor == Processor::cpu) {
        // Masks would take most of a lone chain's time, so it gets no more lanes than it needs.
        if (!nest.has(parallel))
            threads = std::min<int>(threads, std::bit_ceil<std::uint64_t>(stages.width));
    } else {
        const int most = std::min(small_matrix_threads, target.max_group_size);
        const std::int64_t room = target.shared_bytes / groups_sharing_memory /
                                  std::max<std::int64_t>(stages.bytes_per_row(target), 1);
        if (nest.has(parallel))
            rows = static_cast<int>(std::max<std::int64_t>(std::min(most / stages.width, room), 1));
        threads = std::min<int>(most, round_up(rows * stages.width, threads));
    }
    Schedule schedule(nest, target.processor);
    schedule.apply(Bind{parallel, threads});
    schedule.apply(ComputeAtRows{rows});
    return schedule;
}

std::optional<Schedule> tiles_of_sums(const Nest& nest, const Target& target) {
    const auto is_tiled = [](const Term& term) {
        return term.reduces(reduced) && term.combiner->contraction == graph::Contraction::tiled;
    };
    const auto gemm = std::ranges::any_of(nest.terms, is_tiled) ? find_gemm(nest) : std::nullopt;
    const Estimate filters = gemm ? gemm->shape.rows : 1;
    if (filters <= (target.processor == Processor::cpu ? max_sliding_filters_on_cpu
                                                       : max_sliding_filters_on_gpu)) {
        if (const auto window = find_window(nest)) {
            if (auto schedule = choose_window_tiles(nest, *window, target)) return schedule;
        }
    }
    if (filters > max_untiled_rows) return choose_gemm_tiles(nest, *gemm, target);
    const auto thin = target.processor == Processor::cpu ? find_gemm_of_loads(nest) : std::nullopt;
    if (!thin || !suits_few_rows_on_cpu(nest, *thin, target)) return std::nullopt;
    return tile_for_cpu(nest, *thin, target);
}

double cost_after_reductions(const Nest& nest) {
    double cost = 0;
    for (const Term& term : nest.terms) cost += term.is_in(reduced) ? 0 : cost_of(term);
    return cost;
}

}  // namespace

std::optional<Schedule> choose_blocks(const Nest& nest, const Target& target) {
    if (nest.matrices == Nest::Matrices::unrolled) return one_row_per_thread(nest, target);
    if (nest.matrices == Nest::Matrices::staged) return stages_at_rows(nest, target);
    if (auto schedule = choose_skinny_gemm(nest, target)) return schedule;
    std::optional<Schedule> schedule = tiles_of_sums(nest, target);
    if (schedule && target.processor == Processor::gpu &&
        cost_after_reductions(nest) *
                std::min<double>(rows_in_a_block(*schedule), max_block_counted) >
            max_unrolled_epilogue_cost)
        return std::nullopt;
    return schedule;
}

std::string name_of_blocks(const Schedule& schedule) {
    if (schedule.has<RowPerThread>()) return "small matrices in registers";
    if (schedule.has<ComputeAtRows>()) return "small matrices in stages";
    if (const auto* slide = schedule.find<Slide>())
        return fmt::format("sliding windows in tiles of {} x {}", slide->rows, slide->columns);
    if (const auto* tiling = schedule.find<SkinnyGemm>())
        return fmt::format("skinny tiles of {} x {}, on tensor cores", tiling->tile_rows(),
                           tiling->tile_columns());
    const Tensorise& tiling = *schedule.find<Tensorise>();
    const char* split = schedule.is_factored() ? "split " : "";
    if (schedule.has<Specialise>())
        return fmt::format("tiles of {} x {}, on tensor cores", tiling.tile_rows,
                           tiling.tile_columns);
    if (tiling.feed == Tensorise::Feed::dots)
        return fmt::format("{}dot products of {} rows", split, tiling.block_rows);
    if (tiling.threads_across() == schedule.group_size())
        return fmt::format("{}blocks of {} x {}", split, tiling.block_rows, tiling.tile_columns);
    return fmt::format("{}tiles of {} x {}", split, tiling.tile_rows, tiling.tile_columns);
}

}  // namespace fusile::schedule
