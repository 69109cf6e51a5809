#include "schedule/templates/scan_tiling.hpp"

#include <algorithm>

#include "base/types/shape.hpp"
#include "schedule/templates/look_back.hpp"

namespace fusile::schedule {
namespace {

constexpr std::int64_t max_scan_steps = scan_block_steps * scan_block_steps;
constexpr std::int64_t min_scan_steps = 8;
// With look-back, a chunk is held in registers while it waits for the earlier ones.
constexpr int held_scan_run = 4;
constexpr std::int64_t held_scan_steps = 3;

}  // namespace

ScanTiling::ScanTiling(const Lines& scanned, const graph::Combiner& combiner, const Target& target)
    : lines(scanned) {
    const bool is_cpu = target.processor == Processor::cpu;
    group_size = cooperating_group_size(target);
    in_columns = Estimate(lines.inner) >= target.subgroup_size;
    if (in_columns) {
        group_size = 1 << (estimated_value(ceil_log2(Dim::min(lines.inner, group_size) + 1)) - 1);
    } else if (!is_cpu) {
        threads_per_line =
            1 << estimated_value(ceil_log2(Dim::min(ceil_div(lines.length, run), group_size)));
    } else if (lines.are_rows() && Estimate(lines.length) >= group_size) {
        threads_per_line = group_size;
        run = 1;
        fills_vectors = true;
    }
    // Chunks make the line be read twice, so a CPU uses them only to occupy its cores.
    const Dim all_steps = ceil_div(lines.length, threads_per_line * run);
    const std::int64_t wanted = target.compute_units * (is_cpu ? 1 : 16);
    const bool is_starved =
        Estimate(all_steps) > 2 * min_scan_steps && Estimate(4 * groups()) < wanted;
    steps = Dim::min(
        is_starved ? Dim::max(ceil_div(all_steps * groups(), wanted), min_scan_steps) : all_steps,
        max_scan_steps);
    const bool is_chunked = Estimate(steps) < all_steps;
    if (!is_chunked) steps = all_steps;
    looks_back = is_chunked && lines.are_rows() && threads_per_line == group_size &&
                 LookBack::can_serve(combiner, target);
    if (looks_back) {
        run = held_scan_run;
        steps = held_scan_steps;
    }
    if (is_chunked) chunks = ceil_div(lines.length, steps * threads_per_line * run);
    if (combiner.rounds) blocks = ceil_div(steps, scan_block_steps);
}

Dim ScanTiling::groups() const {
    return in_columns ? lines.outer * chunks * ceil_div(lines.inner, group_size)
                      : ceil_div(lines.outer * chunks * lines.inner, group_size / threads_per_line);
}

}  // namespace fusile::schedule
