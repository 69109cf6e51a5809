#include "runtime/interpreter.hpp"

#include "base/os/interrupts.hpp"
#include "base/types/counters.hpp"
#include "base/types/overloaded.hpp"
#include "runtime/lapack.hpp"
#include "runtime/world.hpp"

namespace fusile::runtime {
namespace {

void start_command(const Command& command, Driver& driver) {
    const std::span<const Memory> buffers = command.buffers;
    switch (command.kind) {
    case Command::Kind::launch:
        return command.kernel->launch({command.groups, command.work, buffers, command.arguments});
    case Command::Kind::call: return command.call->run(buffers, command.workspace);
    case Command::Kind::clear: return driver.clear(buffers[0]);
    case Command::Kind::copy: return driver.copy(buffers[0], buffers[1]);
    }
}

bool has_label(const code::Instruction& instruction) {
    return std::visit(
        []<class Action>(const Action&) {
            return OneOf<Action, code::Launch, code::Call, code::Factorise, code::Communicate>;
        },
        instruction.action);
}

}  // namespace

Timeline*& Timeline::innermost() {
    thread_local Timeline* timeline = nullptr;
    return timeline;
}

Interpreter::Interpreter(const Executable& executable, RunState& state, bool records)
    : executable_(executable),
      plan_(*executable.plan_),
      driver_(plan_.allocator->driver()),
      state_(state),
      memory_(state.memory_),
      registers_(state.registers_),
      gathers_(records && timeline_ == nullptr) {}

void Interpreter::run(const BufferPtr& earlier_status) {
    try {
        start_all(earlier_status);
    } catch (...) {
        if (furthest_step_ >= plan_.lowered.first_overwriting_step) {
            for (const int input : plan_.lowered.overwritten_inputs)
                state_.buffers_[input]->poison();
        }
        throw;
    }
}

void Interpreter::start_all(const BufferPtr& earlier_status) {
    if (earlier_status) {
        Command& command = begin_command(Command::Kind::copy, {&*plan_.lowered.status_slot, 1});
        command.buffers.push_back(earlier_status->memory());
        end_command(command);
    }
    take(std::span(plan_.lowered.code).subspan(earlier_status ? 1 : 0));
    const auto gathered = std::span(state_.commands_).first(gathered_);
    if (gathers_ && state_.recording_->replay(gathered)) {
        ++counters().graphs;
    } else {
        for (const Command& command : gathered) start_command(command, driver_);
    }
    counters().launches += launches_;
    driver_.flush();
}

void Interpreter::take(std::span<const code::Instruction> block) {
    InterruptScope::poll();
    for (const code::Instruction& instruction : block) {
        furthest_step_ = std::max(furthest_step_, instruction.step);
        if (timeline_ != nullptr && has_label(instruction)) {
            take_timed(instruction);
        } else {
            std::visit([this](const auto& action) { take(action); }, instruction.action);
        }
    }
}

void Interpreter::take_timed(const code::Instruction& instruction) {
    // The symbols are the first registers.
    StepLabel label = plan_.label_of(instruction.step, registers_);
    std::unique_ptr<Stamp> start = driver_.stamp();
    std::visit([this](const auto& action) { take(action); }, instruction.action);
    timeline_->entries.push_back({std::move(label), std::move(start), driver_.stamp()});
}

void Interpreter::take(const code::Launch& launch) {
    Command& command = begin_command(Command::Kind::launch, launch.slots);
    command.kernel = plan_.kernels[launch.kernel].get();
    command.groups = registers_[launch.groups];
    command.work = registers_[launch.work];
    command.arguments.resize(launch.arguments.size());
    std::ranges::transform(launch.arguments, command.arguments.begin(),
                           [&](code::Register x) { return registers_[x]; });
    ++launches_;
    end_command(command);
}

void Interpreter::take(const code::Call& call) {
    if (!gathers_) InterruptScope::poll();
    Command& command = begin_command(Command::Kind::call, call.slots);
    command.call = executable_.calls_[call.call].get();
    command.workspace = command.call->workspace_bytes() > 0 ? memory_.back() : Memory();
    ++launches_;
    end_command(command);
}

void Interpreter::take(const code::Factorise& factorisation) {
    factorise(map_sizes(factorisation.call, [&](code::Register x) { return registers_[x]; }),
              begin_command(Command::Kind::call, factorisation.slots).buffers, driver_);
    ++launches_;
}

void Interpreter::take(const code::Communicate& collective) {
    communicate(collective.call, memory_[collective.sent], memory_[collective.received], driver_);
    ++launches_;
}

void Interpreter::take(const code::Clear& clear) {
    end_command(begin_command(Command::Kind::clear, {&clear.slot, 1}));
}

void Interpreter::take(const code::Copy& copy) {
    Command& command = begin_command(Command::Kind::copy, std::array{copy.to, copy.from});
    for (Memory& memory : command.buffers) memory.bytes = registers_[copy.bytes];
    end_command(command);
}

void Interpreter::take(const code::While& loop) {
    while (holds(loop.condition)) take(loop.body);
}

bool Interpreter::holds(const code::Condition& condition) const {
    return std::visit(
        Overloaded{[&](code::IsTrue x) {
                       bool value = false;
                       driver_.download(&value, {memory_[x.slot].handle, sizeof value});
                       return value;
                   },
                   [&](code::IsBelow x) { return registers_[x.counter] < registers_[x.limit]; },
                   [&](code::IsOdd x) { return registers_[x.counter] % 2 == 1; }},
        condition);
}

// The state's commands are used again, so a replay allocates nothing for them.
Command& Interpreter::begin_command(Command::Kind kind, std::span<const int> slots) {
    if (gathered_ == state_.commands_.size()) state_.commands_.emplace_back();
    Command& command = state_.commands_[gathered_];
    command.kind = kind;
    command.arguments.clear();
    command.buffers.resize(slots.size());
    std::ranges::transform(slots, command.buffers.begin(), [&](int slot) { return memory_[slot]; });
    return command;
}

void Interpreter::end_command(const Command& command) {
    if (gathers_) {
        ++gathered_;
    } else {
        start_command(command, driver_);
    }
}

}  // namespace fusile::runtime
