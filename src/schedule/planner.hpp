#pragma once

#include <functional>

#include <fusile/options.hpp>

#include "base/types/target.hpp"
#include "schedule/loops.hpp"
#include "schedule/plan_writer.hpp"
#include "schedule/policy/sequential.hpp"

namespace fusile::stencil {
struct Pipeline;
struct Schedule;
}  // namespace fusile::stencil

namespace fusile::schedule {

/// Whether the device has a library that will make this call.
using LibraryTest = std::function<bool(const runtime::BasicLibraryCall<Dim>&)>;

/// Each returns a legal schedule to use in place of the usual one.
struct Rescheduler {
    std::function<Schedule(const Nest&, Schedule usual, const Target&)> nests = {};
    std::function<stencil::Schedule(const stencil::Pipeline&, stencil::Schedule usual,
                                    const Target&)>
        pipelines = {};
    LoopRescheduler sequential_loops = {};
};

/// Fuses and schedules a program. It is a pure function of its arguments, and needs no device.
Draft draft_plan(const graph::Program& program, const Target& target, const Options& options,
                 const LibraryTest& has_library = {}, const Rescheduler& reschedule = {});

}  // namespace fusile::schedule
