#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "plan/run_length.hpp"
#include "runtime/buffer.hpp"
#include "runtime/scratch.hpp"
#include "runtime/timeline.hpp"

namespace fusile::runtime {

/// A plan whose kernels are loaded on a device. It serves all its sizes.
struct LoadedPlan {
    LoweredPlan lowered;
    Allocator* allocator = nullptr;
    std::vector<std::shared_ptr<const LoadedKernel>> kernels;
    /// Of a launch or a call, by the number of its step and the values of the symbols.
    std::function<StepLabel(int, std::span<const std::int64_t>)> label_of;
};

struct RunResult {
    std::vector<BufferPtr> outputs;
    BufferPtr status;  // null if the plan checks no index
};

/// What a run needs besides its inputs and its results. One that is kept spares the next run of the
/// same plan, at any sizes, the allocations, and on some devices the launches one by one. It keeps
/// only a few small buffers; larger ones come from the device's ScratchPool.
class RunState {
    friend class Executable;
    friend class Interpreter;

    std::vector<BufferPtr> buffers_;  // the plan's, and then the libraries' workspace
    std::vector<Memory> memory_;      // by slot, and then the same
    std::vector<std::int64_t> registers_;
    std::vector<Command> commands_;
    std::unique_ptr<Recording> recording_;
    /// Of the commands that lead up to each collective's start and end, by that instruction.
    std::map<const void*, std::unique_ptr<Recording>> parts_;
    bool has_unwatched_loops_ = false;  // which the device may still be running
};

/// A loaded plan, with values for its symbols. Any number of threads may run it at once.
class Executable {
public:
    /// If `sizes_vary` from run to run, a result may get a larger block than it needs.
    explicit Executable(std::shared_ptr<const LoadedPlan> plan, bool sizes_vary = false)
        : plan_(std::move(plan)), sizes_vary_(sizes_vary) {}

    /// Comes before a run. False if a size overflows, or no library takes one of the calls.
    bool set_sizes(std::span<const std::int64_t> symbols);

    /// Starts the steps. All memory is allocated first, so a MemoryError leaves the inputs whole.
    /// `given` has the caller's memory for some of the results' buffers, by their numbers.
    RunResult run(std::span<const BufferPtr> inputs, std::span<const std::uint64_t> scalars,
                  const std::map<int, BufferPtr>& given = {}) const;

    /// Likewise, with a state that no other thread is using. The status words start as
    /// `earlier_status`, if there is one.
    RunResult replay(std::span<const BufferPtr> inputs, std::span<const std::uint64_t> scalars,
                     const BufferPtr& earlier_status, RunState& state) const;

    /// Whether a run changes any of its inputs, and so cannot be stopped and started again.
    bool overwrites_inputs() const { return !plan().overwritten_inputs.empty(); }
    bool overwrites(int input) const {
        return std::ranges::binary_search(plan().overwritten_inputs, input);
    }
    /// Puts copies in the place of those inputs.
    void copy_overwritten(std::span<BufferPtr> inputs) const;
    /// Does that if the thread can be interrupted, the run is too long to wait for, and there is
    /// room. Returns whether it did. If not, the caller must hold interrupts back during the run.
    bool copy_for_interrupts(std::span<BufferPtr> inputs) const;

    const LoweredPlan& plan() const { return plan_->lowered; }

private:
    friend class Interpreter;

    Allocator& allocator() const { return *plan_->allocator; }
    /// The registers that the calls and the temporaries' places are read from.
    const std::vector<std::int64_t>& padded() const { return padded_ ? *padded_ : registers_; }
    std::int64_t bytes_of_buffer(int buffer) const;
    bool prepare_calls();
    void measure();
    void find_scratch_buffers();
    void take_scratch(Scratch& scratch, RunState& state, std::int64_t tick) const;
    void return_scratch(Scratch& scratch, RunState& state) const;

    void fill(RunState& state, std::span<const BufferPtr> inputs,
              std::span<const std::uint64_t> scalars, const std::map<int, BufferPtr>& given) const;
    void find_memory(RunState& state) const;
    RunResult finish(RunState& state) const;

    std::shared_ptr<const LoadedPlan> plan_;
    bool sizes_vary_;

    // These follow from the sizes.
    std::vector<std::int64_t> registers_;
    std::optional<std::vector<std::int64_t>> padded_;
    std::vector<std::shared_ptr<const PreparedCall>> calls_;
    std::int64_t workspace_bytes_ = 0;
    RunLength length_;
    bool is_long_ = false;  // beside the time to copy the inputs that it overwrites
    // Both are empty if the state keeps the buffers.
    std::vector<int> temporaries_;               // buffers, the largest first
    std::vector<Scratch::SpareKey> spare_keys_;  // by alias
};

}  // namespace fusile::runtime
