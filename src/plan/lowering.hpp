// A Plan as simple instructions over slots and integer registers, with a place in memory for each
// slot. The executor interprets these, and a compiled graph is the same instructions as source.
#pragma once

#include "base/sizes/size_program.hpp"
#include "plan/buffers.hpp"

namespace fusile::runtime {
namespace code {

/// Of `LoweredPlan::sizes`.
using Register = int;

struct Instruction;
using Block = std::vector<Instruction>;

struct Launch {
    int kernel = 0;
    Register groups = 0;
    Register work = 0;
    std::vector<int> slots;
    std::vector<Register> arguments;
    std::vector<int> pages = {};
};

struct Call {
    int call = 0;            // among `LoweredPlan::calls`
    std::vector<int> slots;  // the inputs, and then the outputs
};

struct Factorise {
    BasicFactorCall<Register> call;
    std::vector<int> slots;  // likewise
};

struct Communicate : CollectiveStep {
    /// Whether the instructions up to its `Await` run during the transfer. If not, it has none.
    bool is_overlapped = false;
};

/// Waits for the oldest transfers, until only this many are in flight.
struct Await {
    int in_flight = 0;
};

using Clear = ClearStep;

struct Copy {
    int to = 0;
    int from = 0;
    Register bytes = 0;
};

/// Two slots trade their memory.
struct Swap {
    int first = 0;
    int second = 0;
};

struct Reset {
    Register counter = 0;
};

struct Increment {
    Register counter = 0;
};

/// The bool in a slot, which the host waits for unless the device reads it.
struct IsTrue {
    int slot = 0;
    /// Whether the device may. The blocks then leave every slot's memory where it was, and each
    /// pass has the same commands.
    bool suits_device = false;
};

struct IsBelow {
    Register counter = 0;
    Register limit = 0;
};

struct IsOdd {
    Register counter = 0;
};

using Condition = std::variant<IsTrue, IsBelow, IsOdd>;

/// The slot of a condition that the device may read.
inline std::optional<int> slot_for_device(const Condition& condition) {
    const auto* test = std::get_if<IsTrue>(&condition);
    return test != nullptr && test->suits_device ? std::optional(test->slot) : std::nullopt;
}

struct If {
    Condition condition;
    Block then;
    Block otherwise;
};

struct While {
    Condition condition;
    Block body;
    bool has_long_passes = false;
};

struct Instruction {
    int step = 0;  // the number of the plan's step that it is a part of
    std::variant<Launch, Call, Factorise, Communicate, Await, Clear, Copy, Swap, Reset, Increment,
                 If, While>
        action;
};

/// Visits nested ones too.
void for_each_instruction(const Block& block, const std::function<void(const Instruction&)>& visit);
void for_each_instruction(Block& block, const std::function<void(Instruction&)>& visit);

}  // namespace code

struct LoweredPlan {
    struct Place {
        int buffer = BufferAssignment::unused;
        code::Register offset = 0;
        code::Register bytes = 0;
    };

    /// Gives every register but the scalars' and the loops' counters.
    sizes::SizeProgram sizes;
    code::Register first_scalar = 0;
    int scalar_count = 0;
    /// If there are status words, the first instruction clears them.
    code::Block code;
    /// Each is there once, however many instructions make it.
    std::vector<BasicLibraryCall<code::Register>> calls;

    /// If the calls may be padded, the greatest value of each symbol. See padding.hpp.
    std::vector<std::int64_t> padding_limits;

    std::vector<Place> places;  // by slot
    std::optional<int> status_slot;
    /// Of the inputs, then of the results and the status words, and then of the temporaries.
    std::vector<code::Register> buffer_bytes;
    int input_count = 0;
    int first_temporary = 0;
    std::vector<int> outputs;  // the buffer of each result
    std::vector<Alias> aliases;

    std::vector<int> overwritten_inputs;  // in order
    int first_overwriting_step = 0;
    int step_count = 0;
};

struct LoweringOptions {
    /// All temporaries lie in one buffer, at multiples of this. If it is 0, as for an API without
    /// addresses, each lies at the start of a buffer.
    std::int64_t arena_alignment = 0;
    /// The memory to set aside for a slot of these bytes, if not just that.
    std::function<Dim(const Dim&)> room_for = {};
    /// Whether a buffer of symbolic size is worth keeping for the next replay.
    bool sizes_repeat = true;
    bool device_reads_conditions = false;
    bool may_pad_calls = false;
};

LoweredPlan lower_plan(const Plan& plan, std::span<const Dim> symbols,
                       const LoweringOptions& options);

}  // namespace fusile::runtime
