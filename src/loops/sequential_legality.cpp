// All that the lowering of a sequential nest assumes of its schedule.

#include <algorithm>
#include <bit>

#include "base/types/overloaded.hpp"
#include "loops/sequential.hpp"

namespace fusile::loops {
namespace {

using BrokenRule = std::optional<std::string_view>;

BrokenRule check_passes(const SequentialNest& loop, const Schedule& passes) {
    if (!passes.has<ChunkPasses>()) return "a launch has a number of passes";
    const Overloaded is_legal{
        [&](const ChunkPasses& x) { return x.passes > 0; },
        [&](const TilePasses& x) { return x.passes > 0 && loop.count && loop.is_unrolled; },
        [&](const PipelinePasses& x) { return x.passes > 0 && loop.count; },
        [&](const JamRows& x) { return x.rows > 0 && !loop.is_unrolled; },
        [](const auto&) { return false; }};
    for (const Transform& transform : passes.transforms()) {
        if (!std::visit(is_legal, transform)) return "the passes' transforms suit the loop";
    }
    return std::nullopt;
}

BrokenRule check_stage(const SequentialNest& loop, const Nest& stage, const Schedule& schedule,
                       const Target& target) {
    const bool is_cpu = target.processor == Processor::cpu;
    const auto is_power = [](int x) { return x > 0 && std::has_single_bit<unsigned>(x); };
    const Overloaded is_legal{
        [&](const Split& x) { return !loop.is_unrolled && x.loop == parallel; },
        [&](const Vectorise& x) { return x.width == 1 && x.along <= reduced; },
        [&](const Bind& x) {
            return x.threads == 1 ||
                   (is_power(x.threads) && (!is_cpu || x.loop == schedule.lanes()) &&
                    (x.loop == parallel || (x.loop == reduced && stage.stages() > 0)));
        },
        [&](const Unroll& x) { return is_cpu ? is_power(x.factor) : x.factor > 0; },
        [&](const UnrollFully& x) { return x.loop != parallel && schedule[x.loop].threads == 1; },
        [&](const StripMine& x) { return is_cpu && known_at_most(1, x.length); },
        [](const auto&) { return false; }};
    for (const Transform& transform : schedule.transforms()) {
        if (!std::visit(is_legal, transform)) return "a stage's transforms suit it";
    }
    const LoopMapping& lanes = schedule[schedule.lanes()];
    if (is_cpu && lanes.threads > 1 && known_equal(lanes.run, 1)) return "a CPU's lanes have a run";
    if (!stage.owns_its_writes) return "no two threads update one element";
    return std::nullopt;
}

}  // namespace

std::optional<std::string_view> why_illegal(const SequentialNest& loop,
                                            const SequentialSchedule& schedule,
                                            const Target& target) {
    if (const BrokenRule rule = check_passes(loop, schedule.passes)) return rule;
    const int size = schedule.stages[0].group_size();
    for (std::size_t number = 0; number < loop.stages.size(); ++number) {
        const Schedule& stage = schedule.stages[number];
        if (const BrokenRule rule = check_stage(loop, loop.stages[number], stage, target))
            return rule;
        if (stage.group_size() != size || size > target.max_group_size)
            return "the stages share a group that fits the device";
    }
    if (loop.is_unrolled) {
        if (known_equal(loop.rows, 1) && size > 1) return "a lone row has one thread";
    } else {
        if (target.processor == Processor::cpu ? size != target.subgroup_size
                                               : size < target.subgroup_size)
            return "a group is a CPU's vector, or a GPU's whole subgroups";
        if (loop.bytes_on_chip(schedule.rows_per_group(), target) > target.shared_bytes)
            return "a group's rows fit its shared memory";
        if (!loop.count && !target.features.barriers_in_data_loops)
            return "the device allows barriers under a loaded condition";
    }
    if (schedule.passes.find<ChunkPasses>()->passes > most_passes(loop, schedule, target))
        return "the iterations are within the device's limit";
    return std::nullopt;
}

}  // namespace fusile::loops
