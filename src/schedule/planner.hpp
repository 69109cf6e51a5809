#pragma once

#include <functional>

#include <fusile/options.hpp>

#include "base/types/target.hpp"
#include "schedule/plan_writer.hpp"

namespace fusile::schedule {

/// Whether the device has a library that will make this call.
using LibraryTest = std::function<bool(const runtime::BasicLibraryCall<Dim>&)>;

/// Fuses and schedules a program. It is a pure function of its arguments, and needs no device.
Draft draft_plan(const graph::Program& program, const Target& target, const Options& options,
                 const LibraryTest& has_library = {});

}  // namespace fusile::schedule
