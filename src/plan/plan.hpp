// A Plan is what a tensor program does on a device, as plain data with no IR or graph in it. Each
// tensor has a slot of its own, and sizes may be symbolic. lowering.hpp finds the memory.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "base/sizes/dim.hpp"
#include "plan/host_calls.hpp"
#include "plan/library_call.hpp"

namespace fusile::runtime {

struct Step;
/// Steps that run in order.
using Region = std::vector<Step>;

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
    std::vector<bool> writes = {};  // for each slot
    /// Which page of each slot is bound. Empty if no slot has more than one.
    std::vector<int> pages = {};
};

/// Fills a slot with zero bytes.
struct ClearStep {
    int slot = 0;
};

struct LibraryStep {
    BasicLibraryCall<Dim> call;
    std::vector<int> inputs;
    std::vector<int> outputs;
};

/// Waits for the matrices, and factorises them on the host.
struct FactorStep {
    BasicFactorCall<Dim> call;
    int input = 0;
    std::vector<int> outputs;
};

struct CollectiveStep {
    CollectiveCall call;
    int sent = 0;
    int received = 0;
};

/// Runs its body `count` times, or while the bool in `condition` is true.
struct LoopStep {
    /// Each pass reads a value from `current` and leaves the next in `next`, which may be the same
    /// slot. The last value ends in `current`.
    struct Carried {
        int current = 0;
        int next = 0;
    };

    /// Serves as `counter` where the program has no scalar for it.
    static constexpr int unnamed_counter = -1;

    Dim count = 0;
    std::optional<int> condition;
    std::optional<int> counter;  // the scalar that counts the passes
    std::vector<Carried> carried;
    Region body;
    /// Whether a pass may take milliseconds, so that a queue of many would hold up an interrupt.
    bool has_long_passes = false;
};

struct BranchStep {
    int condition = 0;
    Region if_true;
    Region if_false;
};

struct Step : std::variant<LaunchStep, ClearStep, LibraryStep, FactorStep, CollectiveStep, LoopStep,
                           BranchStep> {
    using variant::variant;
};

struct Plan {
    Region steps;
    std::vector<Dim> slot_bytes;
    /// For each input, whether the caller donates its buffer. The inputs have the first slots.
    std::vector<bool> is_donated;
    /// The slot of each result. Results may share a slot with each other or with an input.
    std::vector<int> outputs;
    /// One int32 for each op that takes indices: 0, or an index that was out of range.
    std::optional<int> status_slot;
    int scalar_count = 0;
    /// The scalars that the passes made. They are numbered after those that come with a run.
    std::vector<std::uint64_t> literals;

    int input_count() const { return static_cast<int>(is_donated.size()); }
};

/// Visits nested steps too, each after the step that owns it. Steps are numbered in this order.
void for_each_step(const Region& region, const std::function<void(const Step&)>& visit);
void for_each_step(Region& region, const std::function<void(Step&)>& visit);
int count_steps(const Region& region);

struct Access {
    int slot = 0;
    bool writes = false;  // perhaps only a part, and perhaps after reading it
};

/// The step's own, without those of its regions.
std::vector<Access> accesses_of(const Step& step);

/// Puts `slots[i]` in the place of each slot `i` that the step itself names.
void rename_slots(Step& step, std::span<const int> slots);

}  // namespace fusile::runtime
