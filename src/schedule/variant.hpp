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
    Rescheduler reschedule = {};  // plans that have one are not cached
};

/// All that the passes and the planner assumed.
struct Guards {
    /// Whether a call is left to a library. Its sizes are registers of `sizes`.
    struct LibraryAnswer {
        runtime::BasicLibraryCall<int> call;
        bool is_taken = false;

        friend bool operator==(const LibraryAnswer&, const LibraryAnswer&) = default;
    };

    sizes::SizeProgram sizes;
    graph::ScalarGuards scalars = {};
    /// These are recorded only if the plan must be the one that its sizes would get alone.
    std::vector<LibraryAnswer> libraries = {};
};

/// A traced program after the passes and the planner.
struct GuardedDraft {
    /// The program's sizes may be expressions of the symbols.
    GuardedDraft(graph::Program program, const Setting& setting, std::span<const Dim> symbols = {},
                 sizes::Fit fit = sizes::Fit::exact);

    Draft draft;
    std::vector<Dim> symbols;
    sizes::Fit fit;
    Guards guards;
};

/// A compiled plan, for all the sizes and scalars that pass its guards.
class Variant {
public:
    Variant(GuardedDraft guarded, Device device);

    const graph::ScalarGuards& scalar_guards() const { return guards_.scalars; }
    bool admits(std::span<const std::int64_t> symbols) const;
    /// Returns an executable whose sizes are not yet bound.
    runtime::Executable executable() const {
        return runtime::Executable(plan_, fit_ == sizes::Fit::general);
    }
    /// Binds values that the guards admit. Returns null if a size overflows or a library refuses a
    /// call.
    std::shared_ptr<const runtime::Executable> at(std::span<const std::int64_t> symbols) const;

private:
    Guards guards_;
    sizes::Fit fit_;
    std::shared_ptr<const runtime::LoadedPlan> plan_;
};

}  // namespace fusile::schedule
