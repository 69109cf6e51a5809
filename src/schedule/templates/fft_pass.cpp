#include "schedule/templates/fft_pass.hpp"

#include <algorithm>
#include <bit>

#include "base/sizes/assumptions.hpp"
#include "base/sizes/estimate.hpp"
#include "base/types/text.hpp"
#include "schedule/templates/butterflies.hpp"

namespace fusile::schedule {
namespace {

// A CPU's larger butterflies would not fit its registers. Its first one is worth some spills if it
// gives the next stage whole vectors.
constexpr std::int64_t largest_radix_on_cpu = 8;
constexpr std::int64_t largest_first_radix_on_cpu = 16;
constexpr std::int64_t largest_radix_on_gpu = 16;
// A GPU's thread holds about this many bytes of points in registers, across a barrier.
constexpr std::int64_t bytes_of_a_thread = 128;
// Where a transform's elements are far apart, a GPU reads this many bytes of neighbours at once.
constexpr std::int64_t least_run_bytes = 64;
// With more than this in a group, too few groups would run at once to hide those reads.
constexpr std::int64_t max_strided_bytes = 64 << 10;
// Short transforms share a group until it has this many points.
constexpr std::int64_t points_of_a_group_of_rows = 1024;
constexpr std::int64_t points_of_a_strided_group = 4096;
// A lone transform of this length is split, so that its passes fill a CPU's lanes.
constexpr std::int64_t min_length_to_split = 256;
// A GPU's shared memory serves this many complex numbers at once.
constexpr std::int64_t complex_banks = 16;

std::vector<FftStage> stages_with(const std::vector<std::int64_t>& radices) {
    std::vector<FftStage> stages;
    for (std::int64_t done = 1; const std::int64_t radix : radices) {
        stages.push_back({radix, done});
        done *= radix;
    }
    return stages;
}

std::int64_t shared_bytes_of(const Target& target) {
    return std::max(target.shared_bytes, target.max_user_shared_bytes);
}

// The numbers that fill a vector register.
std::int64_t lanes_for(DType part, const Target& target) {
    return std::max<std::int64_t>(target.subgroup_size * bytes_of(float32) / bytes_of(part), 2);
}

// The points that a group has room for, in one buffer. A GPU leaves a fifth for padding.
std::int64_t capacity_of(DType part, const Target& target) {
    const std::int64_t point = 2 * bytes_of(part);
    if (target.processor == Processor::cpu) return shared_bytes_of(target) / point;
    return std::min(shared_bytes_of(target) * 4 / 5, target.max_group_size * bytes_of_a_thread) /
           point;
}

// The longest transforms that a group has room for side by side. A CPU keeps two buffers of them.
std::int64_t strided_capacity_of(DType part, const Target& target) {
    const std::int64_t points = capacity_of(part, target);
    if (target.processor == Processor::cpu) return points / 2 / lanes_for(part, target);
    return std::min(points * 2 * bytes_of(part), max_strided_bytes) / least_run_bytes;
}

bool is_too_few_for_lanes(const FftProblem& problem, const Target& target) {
    return Estimate(2 * problem.outer * problem.inner) <
           static_cast<double>(lanes_for(problem.part, target));
}

// The stages after the first have vectors only as long as the first radix, until it has grown.
std::int64_t first_radix_along_lanes(std::int64_t length, std::int64_t lanes) {
    const auto busy_share = [&](std::int64_t radix) {
        return static_cast<double>(radix) / static_cast<double>(round_up(radix, lanes));
    };
    std::int64_t best = std::ranges::max(split_evenly(length, largest_radix_on_cpu));
    for (std::int64_t radix = 2; radix <= largest_first_radix_on_cpu; ++radix) {
        if (length % radix == 0 && busy_share(radix) > busy_share(best)) best = radix;
    }
    return best;
}

}  // namespace

FftPass::FftPass(const FftProblem& whole, FftStage own, const Target& target)
    : problem(whole),
      place(own),
      reads_rows(known_equal(whole.inner, 1) && own.radix == whole.length),
      writes_rows(known_equal(whole.inner, 1) && own.done == 1),
      extents{whole.inner, own.done, whole.length / own.radix / own.done, whole.outer} {
    target.processor == Processor::cpu ? map_to_lanes(target) : map_to_threads(target);
    // A GPU with idle units would rather compute the factors than wait for another launch.
    has_table = (stages.size() > 1 || whole.fft.untangles) &&
                (is_on_cpu() || Estimate(groups()) > target.compute_units);
}

void FftPass::map_to_lanes(const Target& target) {
    const std::int64_t lanes = lanes_for(problem.part, target);
    const std::int64_t length = place.radix;
    group_size = static_cast<int>(lanes);
    if (reads_rows &&
        (length >= std::min(lanes * lanes, strided_capacity_of(problem.part, target)) ||
         (length >= 4 * lanes && is_too_few_for_lanes(problem, target)))) {
        mapping = Mapping::lanes_along_transform;
        std::vector factors = {first_radix_along_lanes(length, lanes)};
        if (factors[0] < length)
            std::ranges::copy(split_evenly(length / factors[0], largest_radix_on_cpu),
                              std::back_inserter(factors));
        stages = stages_with(factors);
        return;
    }
    mapping = Mapping::lane_for_each_transform;
    stages = stages_with(split_evenly(length, largest_radix_on_cpu));
    transforms = lanes;
    const auto is_one = [](const Dim& extent) { return known_equal(extent, 1); };
    auto* lowest = std::find_if_not(extents.begin(), extents.end() - 1, is_one);
    if (lowest == &extents.back() || Estimate(2 * *lowest) >= group_size)
        digit_of_lanes = lowest - extents.begin();
}

void FftPass::map_to_threads(const Target& target) {
    // An odd first radix needs no padding, and a large one needs little.
    std::vector<std::int64_t> factors = split_evenly(place.radix, largest_radix_on_gpu);
    std::ranges::sort(factors, std::greater(), [](std::int64_t x) { return std::pair(x % 2, x); });
    stages = stages_with(factors);

    const std::int64_t point = 2 * bytes_of(problem.part);
    const std::int64_t points = reads_rows ? points_of_a_group_of_rows : points_of_a_strided_group;
    transforms = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(
        std::max(points / place.radix, reads_rows ? 1 : least_run_bytes / point)));
    while (transforms > 1 && (transforms * place.radix > capacity_of(problem.part, target) ||
                              transforms * pitch() * point > shared_bytes_of(target)))
        transforms /= 2;

    const std::int64_t butterflies = transforms * place.radix / std::ranges::max(factors);
    const std::int64_t rounds = ceil_div(butterflies, target.max_group_size);
    group_size = static_cast<int>(std::min<std::int64_t>(
        round_up(ceil_div(butterflies, rounds), target.subgroup_size), target.max_group_size));
}

Dim FftPass::groups() const {
    std::array counts = extents;
    if (!digit_of_lanes) return ceil_div(count(), transforms);
    counts[*digit_of_lanes] = ceil_div(counts[*digit_of_lanes], transforms);
    return element_count(counts);
}

std::string FftPass::radices() const {
    std::vector<std::int64_t> all;
    for (const FftStage& stage : stages) all.push_back(stage.radix);
    return join(all, " x ");
}

// Threads that go across the transforms meet different banks if it is an odd multiple of the banks
// that each transform may take.
std::int64_t FftPass::pitch() const {
    if (reads_rows) return padded(place.radix);
    const std::int64_t share = std::max<std::int64_t>(complex_banks / transforms, 1);
    return (ceil_div(padded(place.radix), share) | 1) * share;
}

std::vector<FftPass> passes_of(const FftProblem& problem, const Target& target) {
    const std::int64_t length = problem.length;
    if (known_equal(problem.inner, 1) && length <= capacity_of(problem.part, target))
        return {{problem, {length, 1}, target}};
    const bool is_split = target.processor == Processor::cpu && length >= min_length_to_split &&
                          is_too_few_for_lanes(problem, target);
    const std::int64_t largest =
        std::min(strided_capacity_of(problem.part, target), is_split ? length / 2 : length);
    std::vector<FftPass> passes;
    for (const FftStage place : stages_with(split_evenly(length, largest)))
        passes.emplace_back(problem, place, target);
    return passes;
}

bool fits_one_group(std::int64_t length, DType part, const Target& target) {
    return length + (target.processor == Processor::cpu ? 1 : 0) <= capacity_of(part, target);
}

}  // namespace fusile::schedule
