#include "runtime/executable.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include <fusile/interrupts.hpp>

#include "core/counters.hpp"
#include "core/error.hpp"

namespace fusile::runtime {
namespace {

// A recording holds every pass of a loop.
constexpr double max_recorded_commands = 4096;

// How many commands the steps come to. Infinite if the host has to see the data, or other ranks.
double count_commands(std::span<const Step> steps) {
    double count = 0;
    for (std::size_t i = 0; i < steps.size(); ++i) {
        const auto* loop = std::get_if<LoopStep>(&steps[i]);
        if (loop != nullptr ? loop->condition >= 0
                            : std::holds_alternative<BranchStep>(steps[i]) ||
                                  std::holds_alternative<FactorStep>(steps[i]) ||
                                  std::holds_alternative<CollectiveStep>(steps[i]))
            return std::numeric_limits<double>::infinity();
        count += loop == nullptr ? 1
                                 : static_cast<double>(loop->count) *
                                       count_commands(steps.subspan(i + 1, loop->length));
        if (loop != nullptr) i += loop->length;
    }
    return count;
}

void start_command(const Command& command, Driver& driver) {
    const std::span<const Memory> buffers = command.buffers;
    switch (command.kind) {
    case Command::Kind::launch:
        return command.kernel->launch({command.groups, command.work, buffers, command.arguments});
    case Command::Kind::call:
        return command.call->run(buffers.first<3>(), buffers.size() > 3 ? buffers[3] : Memory());
    case Command::Kind::clear: return driver.clear(buffers[0]);
    case Command::Kind::copy: return driver.copy(buffers[0], buffers[1]);
    }
}

}  // namespace

Timeline*& Timeline::innermost() {
    thread_local Timeline* timeline = nullptr;
    return timeline;
}

/// Turns the steps into commands, and starts each or gathers them all.
class Executable::Run {
public:
    Run(const Executable& executable, Arena& arena, bool gathers)
        : executable_(executable),
          driver_(executable.allocator_->driver()),
          arena_(arena),
          memory_(arena.memory_),
          gathers_(gathers && timeline_ == nullptr) {}

    // A plan that has status words clears them in its first step.
    void start(const BufferPtr& earlier_status) {
        const Plan& plan = executable_.plan_;
        if (earlier_status) {
            Command& command = begin_command(Command::Kind::copy, {&*plan.status_slot, 1});
            command.buffers.push_back(earlier_status->memory());
            end_command(command);
        }
        take_steps(earlier_status ? 1 : 0, static_cast<int>(plan.steps.size()));
        const auto gathered = std::span(arena_.commands_).first(gathered_);
        if (gathers_ && arena_.recording_->replay(gathered)) {
            ++counters().graphs;
        } else {
            for (const Command& command : gathered) start_command(command, driver_);
        }
        counters().launches += launches_;
        driver_.flush();
    }

private:
    void take_steps(int begin, int end) {
        InterruptScope::poll();
        for (int place = begin; place < end;) {
            const bool is_timed = timeline_ != nullptr && executable_.labels_.contains(place);
            std::unique_ptr<Stamp> start = is_timed ? driver_.stamp() : nullptr;
            const int own = std::visit([&](const auto& step) { return take(step, place); },
                                       executable_.plan_.steps[place]);
            if (is_timed)
                timeline_->entries.push_back(
                    {executable_.labels_.at(place), std::move(start), driver_.stamp()});
            place += 1 + own;
        }
    }

    // Each returns how many of the next steps were its own.

    int take(const LaunchStep& step, int /*place*/) {
        Command& command = begin_command(Command::Kind::launch, step.slots);
        command.kernel = executable_.kernels_[step.kernel].get();
        command.groups = step.groups;
        command.work = step.work;
        command.arguments = step.arguments;
        for (const ScalarBinding binding : step.scalars)
            command.arguments[binding.argument] = arena_.scalars_[binding.scalar];
        ++launches_;
        return end_command(command);
    }

    int take(const LibraryStep& step, int place) {
        Command& command = begin_command(Command::Kind::call, step.slots);
        command.call = executable_.calls_[place].get();
        if (command.call->workspace_bytes() > 0) command.buffers.push_back(memory_.back());
        ++launches_;
        return end_command(command);
    }

    int take(const FactorStep& step, int /*place*/) {
        factorise(step.call, begin_command(Command::Kind::call, step.slots).buffers, driver_);
        ++launches_;
        return 0;
    }

    int take(const CollectiveStep& step, int /*place*/) {
        communicate(step.call, memory_[step.slots[0]], memory_[step.slots[1]], driver_);
        ++launches_;
        return 0;
    }

    int take(const ClearStep& step, int /*place*/) {
        return end_command(begin_command(Command::Kind::clear, {&step.slot, 1}));
    }

    int take(const BranchStep& step, int place) {
        const int middle = place + 1 + step.if_true;
        if (is_true(step.condition)) {
            take_steps(place + 1, middle);
        } else {
            take_steps(middle, middle + step.if_false);
        }
        return step.if_true + step.if_false;
    }

    // The two slots of a carried value trade their memory after each pass.
    int take(const LoopStep& step, int place) {
        const auto trade = [&] {
            for (const auto [now, next] : step.carried) std::swap(memory_[now], memory_[next]);
        };
        std::int64_t pass = 0;
        for (; step.condition >= 0 ? is_true(step.condition) : pass < step.count; ++pass) {
            if (step.counter >= 0) arena_.scalars_[step.counter] = pass;
            take_steps(place + 1, place + 1 + step.length);
            trade();
        }
        if (pass % 2 == 0) return step.length;
        trade();
        for (const std::array<int, 2>& slots : step.carried) {
            if (slots[0] == slots[1]) continue;
            Command& command = begin_command(Command::Kind::copy, slots);
            std::vector<Memory>& both = command.buffers;
            both[0].bytes = both[1].bytes = std::min(both[0].bytes, both[1].bytes);
            end_command(command);
        }
        return step.length;
    }

    bool is_true(int slot) const {
        bool value = false;
        driver_.download(&value, {memory_[slot].handle, sizeof value});
        return value;
    }

    // The arena's commands are used again, so a replay allocates nothing for them.
    Command& begin_command(Command::Kind kind, std::span<const int> slots) {
        if (gathered_ == arena_.commands_.size()) arena_.commands_.emplace_back();
        Command& command = arena_.commands_[gathered_];
        command.kind = kind;
        command.arguments.clear();
        command.buffers.resize(slots.size());
        std::ranges::transform(slots, command.buffers.begin(),
                               [&](int slot) { return memory_[slot]; });
        return command;
    }

    int end_command(const Command& command) {
        if (gathers_) {
            ++gathered_;
        } else {
            start_command(command, driver_);
        }
        return 0;
    }

    const Executable& executable_;
    Driver& driver_;
    Arena& arena_;
    std::vector<Memory>& memory_;
    Timeline* timeline_ = Timeline::innermost();
    bool gathers_;
    std::size_t gathered_ = 0;
    std::int64_t launches_ = 0;
};

Executable::Executable(Plan plan, Allocator& allocator, Kernels kernels,
                       std::map<int, StepLabel> labels)
    : plan_(std::move(plan)),
      allocator_(&allocator),
      kernels_(std::move(kernels)),
      labels_(std::move(labels)) {
    Driver& driver = allocator.driver();
    if (plan_.architecture != driver.target().architecture) {
        fail<DeviceError>("a plan for {} cannot run on {}", plan_.architecture,
                          driver.target().architecture);
    }
    for (const Step& step : plan_.steps) {
        const auto* library = std::get_if<LibraryStep>(&step);
        calls_.emplace_back(library != nullptr ? driver.prepare(library->call) : nullptr);
        if (library == nullptr) continue;
        if (!calls_.back()) throw DeviceError("a plan calls a library that this device lacks");
        workspace_bytes_ = std::max(workspace_bytes_, calls_.back()->workspace_bytes());
    }
    const double commands = count_commands(plan_.steps);
    is_recordable_ = commands > 1 && commands <= max_recorded_commands;
}

Executable::Executable(Plan plan, Allocator& allocator)
    : Executable(std::move(plan), allocator, {}) {
    for (const KernelBinary& binary : plan_.kernels)
        kernels_.push_back(allocator.driver().load(binary));
}

RunResult Executable::run(std::span<const BufferPtr> inputs, std::span<const std::uint64_t> scalars,
                          const std::map<int, BufferPtr>& given) const {
    Arena arena;
    fill(arena, inputs, scalars, given);
    Run(*this, arena, false).start(nullptr);
    return finish(arena);
}

RunResult Executable::replay(std::span<const BufferPtr> inputs,
                             std::span<const std::uint64_t> scalars,
                             const BufferPtr& earlier_status, Arena& arena) const {
    if (is_recordable_ && arena.buffers_.empty())
        arena.recording_ = allocator_->driver().start_recording();
    fill(arena, inputs, scalars, {});
    Run(*this, arena, arena.recording_ != nullptr).start(earlier_status);
    return finish(arena);
}

void Executable::fill(Arena& arena, std::span<const BufferPtr> inputs,
                      std::span<const std::uint64_t> scalars,
                      const std::map<int, BufferPtr>& given) const {
    expect(std::ssize(inputs) == plan_.input_count && std::ssize(scalars) == plan_.scalar_count,
           "a plan is run with the wrong number of arguments");
    const int slots = static_cast<int>(plan_.slot_bytes.size());
    arena.buffers_.resize(slots + 1);
    arena.memory_.resize(slots + 1);
    arena.scalars_.assign(scalars.begin(), scalars.end());
    std::ranges::copy(inputs, arena.buffers_.begin());
    for (const auto [input, output] : plan_.handovers) {
        if (!is_reusable(arena.buffers_[output])) arena.buffers_[output].reset();
    }
    for (const auto& [slot, buffer] : given) arena.buffers_[slot] = buffer;
    for (int slot = 0; slot <= slots; ++slot) {
        const std::int64_t bytes = slot < slots ? plan_.slot_bytes[slot] : workspace_bytes_;
        BufferPtr& buffer = arena.buffers_[slot];
        if (!buffer && bytes > 0) buffer = std::make_shared<Buffer>(*allocator_, bytes);
        arena.memory_[slot] = buffer ? buffer->memory() : Memory();
        expect(arena.memory_[slot].bytes >= bytes, "a plan's input is too small");
    }
}

// The arena keeps nothing that the caller can see.
RunResult Executable::finish(Arena& arena) const {
    RunResult result;
    result.outputs.reserve(plan_.outputs.size());
    for (const int slot : plan_.outputs) result.outputs.push_back(arena.buffers_[slot]);
    if (plan_.status_slot) result.status = std::move(arena.buffers_[*plan_.status_slot]);
    for (const int slot : plan_.outputs) arena.buffers_[slot].reset();
    for (const auto [input, output] : plan_.handovers)
        arena.buffers_[output] = std::move(arena.buffers_[input]);
    std::fill_n(arena.buffers_.begin(), plan_.input_count, nullptr);
    return result;
}

}  // namespace fusile::runtime
