#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "runtime/buffer.hpp"
#include "runtime/plan.hpp"

namespace fusile::runtime {

struct RunResult {
    std::vector<BufferPtr> outputs;
    BufferPtr status;  // null if the plan checks no index
};

/// A Plan whose kernels are loaded on a device. Any number of threads may run it at once.
class Executable {
public:
    using Kernels = std::vector<std::shared_ptr<const LoadedKernel>>;

    /// Loads the plan's kernels.
    Executable(Plan plan, Allocator& allocator);
    /// Takes the plan's kernels, already loaded.
    Executable(Plan plan, Allocator& allocator, Kernels kernels);

    /// Starts the steps. All memory is allocated first, so a MemoryError leaves the inputs whole.
    /// `given` has the caller's buffers for some of the other slots, by their numbers.
    RunResult run(std::span<const BufferPtr> inputs, std::span<const std::uint64_t> scalars,
                  const std::map<int, BufferPtr>& given = {}) const;

    const Plan& plan() const { return plan_; }

private:
    void launch(const LaunchStep& step, std::span<const BufferPtr> slots,
                std::span<const std::uint64_t> scalars) const;

    Plan plan_;
    Allocator* allocator_;
    Kernels kernels_;
    std::vector<std::shared_ptr<const PreparedCall>> calls_;  // one for each library step
    std::int64_t workspace_bytes_ = 0;
};

}  // namespace fusile::runtime
