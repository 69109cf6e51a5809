#include "runtime/interpreter.hpp"

#include <chrono>
#include <thread>
#include <utility>

#include "base/os/interrupts.hpp"
#include "base/types/counters.hpp"
#include "base/types/error.hpp"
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
    case Command::Kind::loop:
    case Command::Kind::end_loop:
    case Command::Kind::branch:
    case Command::Kind::otherwise:
    case Command::Kind::end_branch: internal_error("a region is started outside a recording");
    }
}

// A short wait spins, as a driver's own does.
void wait_interruptibly(const Marker& marker) {
    using namespace std::chrono_literals;
    const auto spin_end = std::chrono::steady_clock::now() + 10ms;
    while (!marker.is_reached()) {
        InterruptScope::poll();
        if (std::chrono::steady_clock::now() > spin_end) std::this_thread::sleep_for(100us);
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
    take_all(earlier_status);
    if (gathers_ && !executable_.length_.has_regions) {
        start_gathered(*state_.recording_);
    } else if (gathers_ && !replay_regions()) {
        gathers_ = false;
        launches_ = 0;
        take_all(earlier_status);
    }
    counters().launches += launches_;
    driver_.flush();
}

void Interpreter::take_all(const BufferPtr& earlier_status) {
    if (earlier_status) {
        Command& command = begin_command(Command::Kind::copy, {&*plan_.lowered.status_slot, 1});
        command.buffers.push_back(earlier_status->memory());
        end_command(command);
    }
    take(std::span(plan_.lowered.code).subspan(earlier_status ? 1 : 0));
}

void Interpreter::start_gathered(Recording& recording) {
    const auto gathered = std::span(state_.commands_).first(std::exchange(gathered_, 0));
    if (recording.replay(gathered)) {
        ++counters().graphs;
    } else {
        for (const Command& command : gathered) start_command(command, driver_);
    }
}

// Collectives stay outside recordings. NCCL wants every rank to capture at the same call, and each
// rank's recordings follow its own addresses. So what lies between two of them is a recording.
void Interpreter::end_part(const void* instruction) {
    if (gathered_ == 0) return;
    std::unique_ptr<Recording>& recording = state_.parts_[instruction];
    if (!recording) recording = driver_.start_recording();
    start_gathered(*recording);
}

// A loop on the device may never end, so a thread that can be interrupted watches it. Stopping it
// must not stop an earlier replay too.
bool Interpreter::replay_regions() {
    const bool has_loops = executable_.length_.is_open_ended;
    const bool watches = has_loops && is_interruptible();
    if (watches && state_.has_unwatched_loops_) wait_interruptibly(*driver_.mark());
    if (!state_.recording_->replay(std::span(state_.commands_).first(gathered_))) return false;
    ++counters().graphs;
    if (has_loops) state_.has_unwatched_loops_ = !watches;
    try {
        if (watches) wait_interruptibly(*driver_.mark());
    } catch (...) {
        state_.recording_->stop_loops();
        throw;
    }
    return true;
}

// Keeps the device at most one long piece of work behind, so that an interrupt leaves it little.
void Interpreter::keep_pace() {
    if (!is_interruptible()) return;
    if (const auto earlier = std::exchange(pace_, driver_.mark())) earlier->wait();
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
    for (std::size_t i = 0; i < launch.pages.size(); ++i)
        command.buffers[i] = driver_.page_of(command.buffers[i], launch.pages[i]);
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
    end_part(&collective);
    const Memory sent = memory_[collective.sent];
    const Memory received = memory_[collective.received];
    // A profile times each step by itself.
    if (collective.is_overlapped && timeline_ == nullptr) {
        transfers_.push_back(start_communicating(collective.call, sent, received, driver_));
    } else {
        finish_transfers(0);
        communicate(collective.call, sent, received, driver_);
    }
    ++launches_;
}

void Interpreter::take(const code::Await& await) {
    end_part(&await);
    finish_transfers(await.in_flight);
}

void Interpreter::finish_transfers(std::size_t in_flight) {
    for (; transfers_.size() > in_flight; transfers_.erase(transfers_.begin())) {
        if (transfers_.front()) transfers_.front()->finish();
    }
}

void Interpreter::take(const code::Clear& clear) {
    end_command(begin_command(Command::Kind::clear, {&clear.slot, 1}));
}

void Interpreter::take(const code::Copy& copy) {
    Command& command = begin_command(Command::Kind::copy, std::array{copy.to, copy.from});
    for (Memory& memory : command.buffers) memory.bytes = registers_[copy.bytes];
    end_command(command);
}

void Interpreter::take(const code::If& branch) {
    const std::optional<int> condition = slot_for_device(branch.condition);
    if (!condition || !gathers_)
        return take(holds(branch.condition) ? branch.then : branch.otherwise);
    add_bracket(Command::Kind::branch, {&*condition, 1});
    take(branch.then);
    add_bracket(Command::Kind::otherwise);
    take(branch.otherwise);
    add_bracket(Command::Kind::end_branch);
}

void Interpreter::take(const code::While& loop) {
    if (const std::optional<int> condition = slot_for_device(loop.condition);
        condition && gathers_) {
        add_bracket(Command::Kind::loop, {&*condition, 1});
        take(loop.body);
        return add_bracket(Command::Kind::end_loop, {&*condition, 1});
    }
    const RunLength& length = executable_.length_;
    for (std::int64_t passes = 1; holds(loop.condition); ++passes) {
        take(loop.body);
        if (!gathers_) {
            if (loop.has_long_passes && length.is_open_ended) keep_pace();
        } else if (length.needs_parts() && passes % 2 == 0 && gathered_ >= commands_per_part) {
            start_gathered(*state_.recording_);
            keep_pace();
        }
    }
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

void Interpreter::add_bracket(Command::Kind kind, std::span<const int> slots) {
    end_command(begin_command(kind, slots));
}

void Interpreter::end_command(const Command& command) {
    if (gathers_) {
        ++gathered_;
    } else {
        start_command(command, driver_);
    }
}

}  // namespace fusile::runtime
