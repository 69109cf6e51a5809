#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "runtime/buffer.hpp"
#include "runtime/plan.hpp"
#include "runtime/timeline.hpp"

namespace fusile::runtime {

struct RunResult {
    std::vector<BufferPtr> outputs;
    BufferPtr status;  // null if the plan checks no index
};

/// What a run needs besides its inputs and its results. One that is kept spares the next run of the
/// same Executable the allocations, and on some devices the launches one by one.
class Arena {
    friend class Executable;

    std::vector<BufferPtr> buffers_;  // by slot, and then the workspace
    std::vector<Memory> memory_;      // likewise
    std::vector<std::uint64_t> scalars_;
    std::vector<Command> commands_;
    std::unique_ptr<Recording> recording_;
};

/// A Plan whose kernels are loaded on a device. Any number of threads may run it at once.
class Executable {
public:
    using Kernels = std::vector<std::shared_ptr<const LoadedKernel>>;

    /// Loads the plan's kernels.
    Executable(Plan plan, Allocator& allocator);
    /// Takes the plan's kernels, already loaded. A timeline gets the steps that have labels.
    Executable(Plan plan, Allocator& allocator, Kernels kernels,
               std::map<int, StepLabel> labels = {});

    /// Starts the steps. All memory is allocated first, so a MemoryError leaves the inputs whole.
    /// `given` has the caller's buffers for some of the other slots, by their numbers.
    RunResult run(std::span<const BufferPtr> inputs, std::span<const std::uint64_t> scalars,
                  const std::map<int, BufferPtr>& given = {}) const;

    /// Likewise, in an arena that no other thread is using. The status words start as
    /// `earlier_status`, if there is one.
    RunResult replay(std::span<const BufferPtr> inputs, std::span<const std::uint64_t> scalars,
                     const BufferPtr& earlier_status, Arena& arena) const;

    const Plan& plan() const { return plan_; }

private:
    class Run;

    void fill(Arena& arena, std::span<const BufferPtr> inputs,
              std::span<const std::uint64_t> scalars, const std::map<int, BufferPtr>& given) const;
    RunResult finish(Arena& arena) const;

    Plan plan_;
    Allocator* allocator_;
    Kernels kernels_;
    std::map<int, StepLabel> labels_;                         // by step
    std::vector<std::shared_ptr<const PreparedCall>> calls_;  // by step
    std::int64_t workspace_bytes_ = 0;
    bool is_recordable_ = false;
};

}  // namespace fusile::runtime
