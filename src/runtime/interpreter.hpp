#pragma once

#include "runtime/executable.hpp"

namespace fusile::runtime {

/// One run of a lowered plan. It turns the instructions into commands, and starts each or gathers
/// them all for a recording.
class Interpreter {
public:
    /// The state has its memory and its registers.
    Interpreter(const Executable& executable, RunState& state, bool records);

    /// If it fails after an input was overwritten, that input is poisoned.
    void run(const BufferPtr& earlier_status);

private:
    void start_all(const BufferPtr& earlier_status);
    void take_all(const BufferPtr& earlier_status);
    void start_gathered(Recording& recording);
    void end_part(const void* instruction);
    bool replay_regions();
    void keep_pace();
    void take(std::span<const code::Instruction> block);
    void take_timed(const code::Instruction& instruction);

    void take(const code::Launch& launch);
    void take(const code::Call& call);
    void take(const code::Factorise& factorisation);
    void take(const code::Communicate& collective);
    void take(const code::Await& await);
    void take(const code::Clear& clear);
    void take(const code::Copy& copy);
    void take(const code::Swap& swap) { std::swap(memory_[swap.first], memory_[swap.second]); }
    void take(const code::Reset& reset) { registers_[reset.counter] = 0; }
    void take(const code::Increment& increment) { ++registers_[increment.counter]; }
    void take(const code::If& branch);
    void take(const code::While& loop);

    void finish_transfers(std::size_t in_flight);
    bool holds(const code::Condition& condition) const;
    Command& begin_command(Command::Kind kind, std::span<const int> slots);
    void add_bracket(Command::Kind kind, std::span<const int> slots = {});
    void end_command(const Command& command);

    const Executable& executable_;
    const LoadedPlan& plan_;
    Driver& driver_;
    RunState& state_;
    std::span<Memory> memory_;
    std::span<std::int64_t> registers_;
    Timeline* timeline_ = Timeline::innermost();
    bool gathers_;
    std::size_t gathered_ = 0;
    std::int64_t launches_ = 0;
    int furthest_step_ = -1;
    std::unique_ptr<Marker> pace_;
    std::vector<std::unique_ptr<PendingTransfer>> transfers_;  // the oldest first
};

}  // namespace fusile::runtime
