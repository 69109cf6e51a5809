#include "schedule/templates/scan_tiling.hpp"

#include <algorithm>
#include <bit>

#include "base/types/shape.hpp"
#include "schedule/templates/look_back.hpp"

namespace fusile::schedule {
namespace {

constexpr std::int64_t max_scan_steps = scan_block_steps * scan_block_steps;
constexpr std::int64_t min_scan_steps = 8;
// A chunk that waits for those before it is held in registers.
constexpr int held_scan_run = 4;
constexpr std::int64_t held_scan_steps = 3;

}  // namespace

ScanTiling::ScanTiling(const Lines& scanned, const graph::Combiner& combiner, const Target& target)
    : lines(scanned) {
    const bool is_cpu = target.processor == Processor::cpu;
    group_size = cooperating_group_size(target);
    in_columns = lines.inner >= target.subgroup_size;
    if (in_columns) {
        group_size = std::min<std::int64_t>(group_size, std::bit_floor<std::uint64_t>(lines.inner));
    } else if (!is_cpu) {
        team = std::min<std::int64_t>(std::bit_ceil<std::uint64_t>(ceil_div(lines.length, run)),
                                      group_size);
    } else if (lines.inner == 1 && lines.length >= group_size) {
        team = group_size;
        run = 1;
        fills_vectors = true;
    }
    // Chunks cost a second reading, so a CPU takes them only to occupy its cores.
    const std::int64_t all_steps = ceil_div(lines.length, std::int64_t{team} * run);
    const std::int64_t wanted = target.compute_units * (is_cpu ? 1 : 16);
    const bool is_starved = 4 * groups() < wanted && all_steps > 2 * min_scan_steps;
    steps =
        is_starved ? std::max(ceil_div(all_steps * groups(), wanted), min_scan_steps) : all_steps;
    steps = std::min(steps, max_scan_steps);
    looks_back = steps < all_steps && lines.inner == 1 && team == group_size &&
                 LookBack::can_serve(combiner, target);
    if (looks_back) {
        run = held_scan_run;
        steps = held_scan_steps;
    }
    chunks = ceil_div(lines.length, steps * team * run);
    if (combiner.rounds) blocks = ceil_div(steps, scan_block_steps);
}

std::int64_t ScanTiling::groups() const {
    return in_columns ? lines.outer * chunks * ceil_div(lines.inner, group_size)
                      : ceil_div(lines.outer * chunks * lines.inner, group_size / team);
}

}  // namespace fusile::schedule
