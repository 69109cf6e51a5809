#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "plan/plan.hpp"
#include "plan/plan_analysis.hpp"
#include "runtime/buffer.hpp"
#include "runtime/scratch.hpp"
#include "runtime/timeline.hpp"

namespace fusile::runtime {

struct RunResult {
    std::vector<BufferPtr> outputs;
    BufferPtr status;  // null if the plan checks no index
};

/// What a run needs besides its inputs and its results. One that is kept spares the next run of the
/// same Executable the allocations, and on some devices the launches one by one. It keeps only
/// a few small buffers; larger ones come from the device's ScratchPool.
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

    /// Whether a run changes any of its inputs, and so cannot be stopped and started again.
    bool overwrites_inputs() const { return !overwritten_.slots.empty(); }
    bool overwrites(int input) const {
        return std::ranges::binary_search(overwritten_.slots, input);
    }
    /// Puts copies in the place of those inputs.
    void copy_overwritten(std::span<BufferPtr> inputs) const;
    /// Does that if the thread can be interrupted, the run is too long to wait for, and there is
    /// room. Returns whether it did. If not, the caller must hold interrupts back during the run.
    bool copy_for_interrupts(std::span<BufferPtr> inputs) const;

    const Plan& plan() const { return plan_; }

private:
    class Run;

    std::int64_t bytes_of_slot(int slot) const;
    void find_scratch_slots();
    void take_scratch(Scratch& scratch, Arena& arena, std::int64_t tick) const;
    void return_scratch(Scratch& scratch, Arena& arena) const;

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
    OverwrittenInputs overwritten_;
    bool is_long_ = false;  // beside the time to copy those
    // Both are empty if the arena keeps the buffers.
    std::vector<int> temporaries_;               // slots, the largest first
    std::vector<Scratch::SpareKey> spare_keys_;  // by alias
};

}  // namespace fusile::runtime
