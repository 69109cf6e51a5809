#pragma once

#include <memory>

#include <fusile/device.hpp>
#include <fusile/options.hpp>

#include "graph/ir/program.hpp"
#include "runtime/executable.hpp"
#include "schedule/planner.hpp"

namespace fusile::schedule {

/// What a plan's kernels may assume of their buffers' addresses.
enum class Alignment : std::uint8_t { of_allocations, of_elements };

/// The program as planned for a device, with the libraries that it has.
Draft draft_for(const graph::Program& program, Device device, const Options& options,
                Alignment alignment = Alignment::of_allocations);

/// The program, ready to run on the device: from the cache, or else planned and compiled now.
std::shared_ptr<const runtime::Executable> executable_for(
    const graph::Program& program, Device device, const Options& options,
    Alignment alignment = Alignment::of_allocations);

}  // namespace fusile::schedule
