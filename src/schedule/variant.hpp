#pragma once

#include <memory>

#include "base/sizes/size_program.hpp"
#include "graph/passes/pipeline.hpp"
#include "runtime/executable.hpp"
#include "schedule/planner.hpp"

namespace fusile::schedule {

/// What a plan's kernels may assume of their buffers' addresses.
enum class Alignment : std::uint8_t { of_allocations, of_elements };

/// Where and how a program is to run.
struct Setting {
    Device device;
    Options options = {};
    Alignment alignment = Alignment::of_allocations;
};

/// A traced program after the passes and the planner, with all that they assumed.
struct GuardedDraft {
    /// The program's sizes may be expressions of the symbols.
    GuardedDraft(graph::Program program, const Setting& setting, std::span<const Dim> symbols = {},
                 sizes::Fit fit = sizes::Fit::exact);

    Draft draft;
    std::vector<Dim> symbols;
    sizes::SizeProgram size_guards;
    graph::ScalarGuards scalar_guards;
    /// The calls that no library took, if the plan must be the one that its sizes would get alone.
    std::vector<runtime::BasicLibraryCall<Dim>> declined_calls;
};

/// A compiled plan, for all the sizes and scalars that pass its guards.
class Variant {
public:
    Variant(GuardedDraft guarded, Device device);

    const graph::ScalarGuards& scalar_guards() const { return guarded_.scalar_guards; }
    bool admits(std::span<const std::int64_t> symbols) const;
    /// For values that it admits. Null if a library answers otherwise at those sizes.
    std::shared_ptr<const runtime::Executable> at(std::span<const std::int64_t> symbols) const;

private:
    GuardedDraft guarded_;  // without its kernels' IR
    Device device_;
    runtime::Executable::Kernels kernels_;
};

}  // namespace fusile::schedule
