#pragma once

#include <random>

#include "loops/stencil/schedule.hpp"

namespace fusile::testing {

/// Draws a legal schedule, or else returns the usual one.
inline stencil::Schedule random_stencil_schedule(std::minstd_rand& random,
                                                 const stencil::Pipeline& pipeline,
                                                 const stencil::Schedule& usual,
                                                 const Target& target) {
    const auto below = [&](int end) { return static_cast<int>(random() % end); };
    const bool is_cpu = target.processor == Processor::cpu;
    for (int attempt = 0; attempt < 64; ++attempt) {
        stencil::Schedule schedule;
        for (int axis = 0; axis < pipeline.last_axis(); ++axis) {
            const int unroll = 1 + below(pipeline.rank() == 2 ? 3 : 2);
            schedule.axes.push_back({unroll * (1 + below(8)), is_cpu ? 1 : 1 + below(3), unroll});
        }
        stencil::AxisSchedule last{1, is_cpu ? target.subgroup_size : 1 << below(5), 1 << below(2),
                                   target.access_bytes == 0 ? 1 : 1 << below(3)};
        last.tile = last.unroll > 1 ? last.block() * (1 + below(3)) : last.vector * (4 + below(29));
        schedule.axes.push_back(last);
        for (int func = 0; func < std::ssize(pipeline.funcs); ++func) {
            const int chance = std::ranges::count(usual.stages, func) != 0 ? 12 : 1;
            if (pipeline.can_be_stage(func) && below(16) < chance) schedule.stages.push_back(func);
        }
        schedule.steps = pipeline.is_time_loop() ? 1 + below(4) : 1;
        schedule.partition = static_cast<stencil::Partition>(below(3));
        schedule.unrolls_borders = below(2) == 0;
        schedule.prefetches = is_cpu && below(2) == 0;
        if (is_legal(pipeline, schedule, target)) return schedule;
    }
    return usual;
}

}  // namespace fusile::testing
