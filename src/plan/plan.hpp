// A Plan: everything needed to run a tensor program, as plain data. It holds no IR and no graph.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include <variant>
#include <vector>

#include "base/sizes/substitution.hpp"
#include "plan/host_calls.hpp"
#include "plan/kernel_binary.hpp"
#include "plan/library_call.hpp"

namespace fusile::runtime {

/// A launch argument that takes one of the run's scalars.
struct ScalarBinding {
    int argument = 0;
    int scalar = 0;
};

struct LaunchStep {
    int kernel = 0;
    Dim groups = 0;
    Dim work = 0;
    std::vector<int> slots;
    std::vector<Dim> arguments;  // a kernel takes the low bytes of each
    std::vector<ScalarBinding> scalars;
};

/// Fills a slot with zero bytes.
struct ClearStep {
    int slot = 0;
};

struct LibraryStep {
    BasicLibraryCall<Dim> call;
    std::array<int, 3> slots = {};
};

/// Waits for the matrices in the first slot, and factorises them on the host into the others.
struct FactorStep {
    FactorCall call;
    std::vector<int> slots;
};

/// Sends the first slot to the other ranks, and receives into the second.
struct CollectiveStep {
    CollectiveCall call;
    std::array<int, 2> slots = {};
};

/// Runs the `length` steps after it `count` times, or while the bool in `condition` is true.
struct LoopStep {
    int length = 0;
    Dim count = 0;
    int condition = -1;  // a slot, if any
    int counter = -1;    // the scalar that counts the passes, if any
    /// The slot that each pass reads a value from, and the one that it leaves the next value in.
    /// The last value ends in the first slot.
    std::vector<std::array<int, 2>> carried = {};
};

/// Of the steps after it, runs the first `if_true` or the next `if_false`.
struct BranchStep {
    int condition = 0;
    int if_true = 0;
    int if_false = 0;
};

using Step = std::variant<LaunchStep, ClearStep, LibraryStep, FactorStep, CollectiveStep, LoopStep,
                          BranchStep>;

/// Where a step names slots.
std::vector<int*> slots_of(Step& step);

struct Plan {
    std::string architecture;  // what the kernels were compiled for
    std::vector<KernelBinary> kernels;
    /// The size of each buffer. The first `input_count` are the caller's.
    std::vector<Dim> slot_bytes;
    int input_count = 0;
    int scalar_count = 0;
    /// The scalars that the passes made. They are numbered after those that come with a run.
    std::vector<std::uint64_t> literals;
    std::vector<Step> steps;
    /// The slot of each result. Results may share a slot with each other or with an input.
    std::vector<int> outputs;
    /// An input that is given up, and the result that has its buffer in the next replay. A loop's
    /// state then alternates between two addresses, which a recording can rely on.
    std::vector<std::array<int, 2>> aliases;
    /// One int32 for each op that takes indices: 0, or an index that was out of range.
    std::optional<int> status_slot;
};

/// The plan at other sizes.
Plan with_sizes(Plan plan, sizes::Substitution& sizes);

}  // namespace fusile::runtime
