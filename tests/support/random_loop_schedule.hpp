#pragma once

#include <random>

#include "loops/unroll_rows.hpp"

namespace fusile::testing {

/// Draws a legal way to run a loop's rows in one kernel. Gives `usual` if it finds no other.
inline loops::ScheduledLoop random_loop_schedule(std::minstd_rand& random,
                                                 const loops::SequentialNest& rows,
                                                 loops::ScheduledLoop usual, const Target& target) {
    using namespace loops;
    const auto up_to = [&](int most) { return 1 + static_cast<int>(random() % most); };
    const auto power_up_to = [&](unsigned most) { return 1 << random() % std::bit_width(most); };
    const bool is_cpu = target.processor == Processor::cpu;
    const auto draw_stage = [&](const Nest& nest, int threads) {
        Schedule stage(nest, target.processor);
        const Loop lanes = nest.stages() > 0 && up_to(2) == 1 ? reduced : parallel;
        const int reducing = nest.stages() == 0 ? 1
                             : !is_cpu          ? power_up_to(threads)
                             : lanes == reduced ? threads
                                                : 1;
        stage.apply(Vectorise{lanes});
        for (const auto& [loop, own] :
             {std::pair(parallel, threads / reducing), {reduced, reducing}}) {
            stage.apply(Bind{loop, own});
            stage.apply(Unroll{loop, is_cpu ? power_up_to(2) : up_to(3)});
            if (is_cpu) stage.apply(StripMine{loop, own * up_to(5)});
        }
        if (reducing == 1 && up_to(3) == 1) stage.apply(UnrollFully{reduced});
        return stage;
    };

    const std::optional<SequentialNest> unrolled = unroll_rows(rows, 500);
    for (int attempt = 0; attempt < 200; ++attempt) {
        const SequentialNest& loop = unrolled && up_to(3) == 1 ? *unrolled : rows;
        SequentialSchedule schedule{{{}, target.processor}, {}};
        schedule.passes.apply(ChunkPasses{up_to(20)});
        if (up_to(2) == 1) schedule.passes.apply(TilePasses{up_to(5)});
        if (up_to(2) == 1) schedule.passes.apply(PipelinePasses{up_to(3)});
        if (up_to(2) == 1) schedule.passes.apply(JamRows{up_to(3)});
        const int threads = power_up_to(std::min(target.max_group_size, 128));
        for (const Nest& nest : loop.stages) schedule.stages.push_back(draw_stage(nest, threads));
        if (!why_illegal(loop, schedule, target)) return {loop, schedule};
    }
    return usual;
}

}  // namespace fusile::testing
