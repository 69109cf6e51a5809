#include <algorithm>

#include "loops/blocking.hpp"
#include "schedule/policy/blocks.hpp"

namespace fusile::schedule {
namespace {

// A tile's float sums are two levels of chains, which are accurate up to this many terms.
constexpr double max_window_taps = 1 << 14;

// A core starts two multiply-adds in a cycle, and each takes four. Most loads are not aligned, and
// so count for more than half a cycle.
constexpr double cycles_per_tap = 0.5;
constexpr double latency_of_a_tap = 4;
constexpr double cycles_per_load = 0.7;

// A patch is this wide: enough for the prefetchers, and little enough for the rows of a tile to
// stay in the first-level cache. A narrow one takes fewer cache lines, and a single row can be
// longer.
constexpr std::array<std::int64_t, 3> patch_widths = {64, 512, 2048};
// A taller patch stores fewer rows twice, but leaves fewer groups for the cores to share.
constexpr std::int64_t max_patch_rows = 64;
constexpr double max_planes_in_a_patch = 16;
constexpr int patches_per_core = 4;

// A GPU's thread has a square of windows, with at most this many taps of them unrolled.
constexpr int gpu_tile_side = 4;
constexpr std::int64_t max_unrolled_taps = 800;
constexpr int gpu_window_threads = 128;
// With fewer threads than this for each unit, a smaller tile is faster.
constexpr int min_threads_per_unit = 256;

// The tile that takes the fewest cycles, of those that fit in the registers.
Slide tile_for_core(const Nest& nest, const WindowShape& window, int lanes) {
    const WindowAxis& down = window.down;
    const std::int64_t registers = lanes >= 16 ? 32 : 16;
    const std::int64_t per_window = std::max<std::int64_t>(nest.accumulator_bytes(reduced) / 4, 1);
    Slide best{window};
    std::optional<Estimate> least;
    for (const int rows : {8, 4, 1}) {
        for (const int columns : {1, 2, 4, 8}) {
            // The weights of a column of taps are live while the rows go by.
            const std::int64_t weights = std::min<std::int64_t>(rows, down.taps);
            const int windows = rows * columns;
            if (windows > 16 || (windows > 1 && (windows + weights) * per_window + 1 > registers))
                continue;
            const std::int64_t loads =
                std::min(down.span(std::int64_t{rows}), rows * down.taps) * columns + down.taps;
            const double cycles = std::max({cycles_per_tap * windows * down.taps,
                                            latency_of_a_tap * down.taps, cycles_per_load * loads});
            const Estimate cost =
                cycles * Estimate(ceil_div(down.positions, rows) *
                                  ceil_div(window.across.positions, columns * lanes));
            if (least && cost >= *least) continue;
            least = cost;
            best = {window, rows, columns};
        }
    }
    return best;
}

std::optional<CachePatch> patch_for_core(const Nest& nest, const Slide& slide,
                                         const Target& target) {
    const WindowShape& window = slide.window;
    const int lanes = target.subgroup_size;
    const std::int64_t tile_columns = slide.columns * lanes;
    const std::int64_t capacity =
        target.shared_bytes / 2 /
        std::max<std::int64_t>(patch_element_bytes(nest, slide, target), 1);
    // The filters of a group share a patch, unless they are too many to leave work for the cores.
    Dim planes = planes_with_one_input(nest, window);
    if (Estimate(planes) > max_planes_in_a_patch) planes = 1;
    const Estimate width = window.across.positions;
    const std::int64_t widest = width <= patch_widths[0]                     ? patch_widths[0]
                                : width <= patch_widths[1] || slide.rows > 1 ? patch_widths[1]
                                                                             : patch_widths[2];
    for (std::int64_t columns = std::max(widest, tile_columns); columns >= tile_columns;
         columns /= 2) {
        if (slide.rows * columns * nest.accumulator_bytes(reduced) > target.shared_bytes / 4)
            continue;
        const Dim across = window.planes / planes * ceil_div(window.across.positions, columns);
        for (std::int64_t rows = max_patch_rows; rows >= slide.rows; rows /= 2) {
            CachePatch patch{planes, rows, columns, capacity};
            const bool has_enough_groups =
                Estimate(across * ceil_div(window.down.positions, rows)) >=
                patches_per_core * target.compute_units;
            const Dim elements = patch_elements(slide, patch, lanes);
            if ((rows > slide.rows && !has_enough_groups) || !known_at_most(elements, capacity))
                continue;
            if (target.knows_sizes) patch.capacity = room_for(elements);
            return patch;
        }
    }
    return std::nullopt;
}

Slide tile_for_thread(const Nest& nest, const WindowShape& window, const Target& target) {
    const auto reductions = std::ssize(row_reductions(nest));
    Slide slide{window, gpu_tile_side, gpu_tile_side};
    if (Estimate(window.down.positions) < gpu_tile_side) slide.rows = 1;
    const auto has_few_threads = [&] {
        return Estimate(nest.extents[parallel]) <
               slide.rows * slide.columns * min_threads_per_unit * target.compute_units;
    };
    if (has_few_threads()) slide.columns = 1;
    if (has_few_threads()) slide.rows = 1;
    const std::int64_t per_tap = slide.rows * slide.columns * window.down.taps * reductions;
    slide.taps = static_cast<int>(std::clamp<std::int64_t>(
        max_unrolled_taps / per_tap, 1, std::min<std::int64_t>(window.across.taps, 16)));
    // Steps of equal length leave the shortest remainder.
    const std::int64_t steps = (window.across.taps + slide.taps - 1) / slide.taps;
    slide.taps = static_cast<int>(window.across.taps / steps);
    return slide;
}

}  // namespace

std::optional<Schedule> choose_window_tiles(const Nest& nest, const WindowShape& window,
                                            const Target& target) {
    // The gradient of a convolution's weights has a few large windows, and is better reduced by
    // many threads together.
    const Estimate taps = window.down.taps * window.across.taps;
    if (Estimate(nest.extents[reduced]) > max_window_taps ||
        Estimate(window.down.positions * window.across.positions) < taps)
        return std::nullopt;

    Schedule schedule(nest, target.processor);
    if (target.processor == Processor::cpu) {
        const Slide slide = tile_for_core(nest, window, target.subgroup_size);
        const auto patch = patch_for_core(nest, slide, target);
        if (!patch) return std::nullopt;
        schedule.apply(Bind{parallel, target.subgroup_size});
        schedule.apply(slide);
        schedule.apply(*patch);
    } else {
        schedule.apply(Bind{parallel, std::min(gpu_window_threads, target.max_group_size)});
        schedule.apply(tile_for_thread(nest, window, target));
    }
    if (Estimate(most_iterations(nest, schedule, target)) > target.max_iterations)
        return std::nullopt;
    return schedule;
}

}  // namespace fusile::schedule
