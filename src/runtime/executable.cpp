#include "runtime/executable.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/os/interrupts.hpp"
#include "base/types/counters.hpp"
#include "base/types/error.hpp"
#include "runtime/lapack.hpp"
#include "runtime/world.hpp"

namespace fusile::runtime {
namespace {

// A recording holds every pass of a loop.
constexpr double max_recorded_commands = 4096;

// So little is not worth the lock of the scratch pool.
constexpr std::int64_t max_arena_bytes = 16 << 10;

// An interrupt can wait for this many additions, about a second's worth, or for as long as it takes
// to copy a buffer 64 times.
constexpr double max_uninterrupted_work = 0x1p32;
constexpr double uninterrupted_work_per_byte = 64 * 4;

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

    void start(const BufferPtr& earlier_status) {
        try {
            start_steps(earlier_status);
        } catch (...) {
            if (furthest_step_ >= executable_.overwritten_.first_step) {
                for (const int input : executable_.overwritten_.slots)
                    arena_.buffers_[input]->spoil();
            }
            throw;
        }
    }

private:
    // A plan that has status words clears them in its first step.
    void start_steps(const BufferPtr& earlier_status) {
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

    void take_steps(int begin, int end) {
        InterruptScope::poll();
        for (int place = begin; place < end;) {
            furthest_step_ = std::max(furthest_step_, place);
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
        command.groups = step.groups.value();
        command.work = step.work.value();
        for (const Dim& argument : step.arguments) command.arguments.push_back(argument.value());
        for (const ScalarBinding binding : step.scalars)
            command.arguments[binding.argument] = arena_.scalars_[binding.scalar];
        ++launches_;
        return end_command(command);
    }

    int take(const LibraryStep& step, int place) {
        if (!gathers_) InterruptScope::poll();
        Command& command = begin_command(Command::Kind::call, step.slots);
        command.call = executable_.calls_[place].get();
        command.workspace = command.call->workspace_bytes() > 0 ? memory_.back() : Memory();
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
    int furthest_step_ = -1;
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
        calls_.emplace_back(
            library != nullptr ? driver.prepare(map_sizes(library->call, example_of)) : nullptr);
        if (library == nullptr) continue;
        if (!calls_.back()) throw DeviceError("a plan calls a library that this device lacks");
        workspace_bytes_ = std::max(workspace_bytes_, calls_.back()->workspace_bytes());
    }
    const double commands = count_commands(plan_);
    is_recordable_ = commands > 1 && commands <= max_recorded_commands;

    overwritten_ = overwritten_inputs(plan_);
    double overwritten_bytes = 0;
    for (const int input : overwritten_.slots)
        overwritten_bytes += static_cast<double>(plan_.slot_bytes[input].value());
    // A GPU's thread only fills a queue, unless a loop keeps it.
    is_long_ = (!driver.is_asynchronous() || count_repeated_steps(plan_) > max_recorded_commands) &&
               estimate_work(plan_) > std::max(max_uninterrupted_work,
                                               uninterrupted_work_per_byte * overwritten_bytes);
    find_scratch_slots();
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
    const std::int64_t tick = allocator_->tick();
    std::optional<ScratchPool::Lease> lease;
    if (!temporaries_.empty() || !spare_keys_.empty())
        take_scratch(lease.emplace(allocator_->scratch()).scratch(), arena, tick);
    try {
        fill(arena, inputs, scalars, {});
    } catch (const MemoryError&) {
        if (!lease) throw;
        // The scratch may be far larger than this plan needs.
        lease->scratch() = {};
        std::ranges::fill(arena.buffers_, nullptr);
        take_scratch(lease->scratch(), arena, tick);
        fill(arena, inputs, scalars, {});
    }
    Run(*this, arena, arena.recording_ != nullptr).start(earlier_status);
    RunResult result = finish(arena);
    if (lease) return_scratch(lease->scratch(), arena);
    return result;
}

void Executable::copy_overwritten(std::span<BufferPtr> inputs) const {
    for (const int input : overwritten_.slots) {
        inputs[input]->require_unspoilt();
        auto copy = std::make_shared<Buffer>(*allocator_, inputs[input]->memory().bytes);
        allocator_->driver().copy(copy->memory(), inputs[input]->memory());
        inputs[input] = std::move(copy);
    }
}

bool Executable::copy_for_interrupts(std::span<BufferPtr> inputs) const {
    if (!is_long_ || !is_interruptible()) return false;
    try {
        copy_overwritten(inputs);
        return true;
    } catch (const MemoryError&) {
        return false;
    }
}

// The workspace counts as one more slot.
std::int64_t Executable::bytes_of_slot(int slot) const {
    return slot < std::ssize(plan_.slot_bytes) ? plan_.slot_bytes[slot].value() : workspace_bytes_;
}

void Executable::find_scratch_slots() {
    std::vector<bool> is_result(plan_.slot_bytes.size() + 1);
    for (const int slot : plan_.outputs) is_result[slot] = true;
    if (plan_.status_slot) is_result[*plan_.status_slot] = true;
    std::int64_t total = 0;
    for (int slot = plan_.input_count; slot < std::ssize(is_result); ++slot) {
        if (is_result[slot] || bytes_of_slot(slot) == 0) continue;
        temporaries_.push_back(slot);
        total += bytes_of_slot(slot);
    }
    std::ranges::stable_sort(temporaries_, std::greater(),
                             [&](int slot) { return bytes_of_slot(slot); });
    std::map<std::int64_t, int> counts;  // by size
    for (const auto [input, output] : plan_.aliases) {
        spare_keys_.emplace_back(bytes_of_slot(output), counts[bytes_of_slot(output)]++);
        total += bytes_of_slot(output);
    }
    if (total > max_arena_bytes) return;
    temporaries_.clear();
    spare_keys_.clear();
}

// What the scratch lacks, `fill` allocates.
void Executable::take_scratch(Scratch& scratch, Arena& arena, std::int64_t tick) const {
    arena.buffers_.resize(plan_.slot_bytes.size() + 1);
    if (scratch.temporaries.size() < temporaries_.size())
        scratch.temporaries.resize(temporaries_.size());
    for (auto kept = scratch.temporaries.begin(); const int slot : temporaries_) {
        const std::int64_t room = kept->buffer ? kept->buffer->memory().bytes : 0;
        if (room > 0 && room < bytes_of_slot(slot)) {
            kept->buffer.reset();
            allocator_->free_cached(room, false);
        }
        if (room <= 2 * bytes_of_slot(slot)) kept->tick = tick;
        arena.buffers_[slot] = std::move(kept++->buffer);
    }
    const std::size_t known_spares = scratch.spares.size();
    for (auto alias = plan_.aliases.begin(); const Scratch::SpareKey& key : spare_keys_) {
        Scratch::Kept& spare = scratch.spares[key];
        spare.tick = tick;
        arena.buffers_[(*alias++)[1]] = std::move(spare.buffer);
    }
    if (scratch.spares.size() > known_spares) scratch.limit_idle_spares();
}

void Executable::return_scratch(Scratch& scratch, Arena& arena) const {
    for (auto kept = scratch.temporaries.begin(); const int slot : temporaries_)
        kept++->buffer = std::move(arena.buffers_[slot]);
    for (auto alias = plan_.aliases.begin(); const Scratch::SpareKey& key : spare_keys_)
        scratch.spares[key].buffer = std::move(arena.buffers_[(*alias++)[1]]);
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
    arena.scalars_.insert(arena.scalars_.end(), plan_.literals.begin(), plan_.literals.end());
    for (const BufferPtr& input : inputs) input->require_unspoilt();
    std::ranges::copy(inputs, arena.buffers_.begin());
    for (const auto [input, output] : plan_.aliases) {
        if (!is_reusable(arena.buffers_[output])) arena.buffers_[output].reset();
    }
    for (const auto& [slot, buffer] : given) arena.buffers_[slot] = buffer;
    for (int slot = 0; slot <= slots; ++slot) {
        const std::int64_t bytes = bytes_of_slot(slot);
        BufferPtr& buffer = arena.buffers_[slot];
        if (!buffer && bytes > 0) buffer = std::make_shared<Buffer>(*allocator_, bytes);
        arena.memory_[slot] = buffer ? buffer->memory() : Memory();
        expect(arena.memory_[slot].bytes >= bytes, "a plan's input is too small");
        if (slot >= plan_.input_count) arena.memory_[slot].bytes = bytes;
    }
}

// The arena keeps nothing that the caller can see.
RunResult Executable::finish(Arena& arena) const {
    RunResult result;
    result.outputs.reserve(plan_.outputs.size());
    for (const int slot : plan_.outputs) result.outputs.push_back(arena.buffers_[slot]);
    if (plan_.status_slot) result.status = std::move(arena.buffers_[*plan_.status_slot]);
    for (const int slot : plan_.outputs) arena.buffers_[slot].reset();
    for (const auto [input, output] : plan_.aliases)
        arena.buffers_[output] = std::move(arena.buffers_[input]);
    std::fill_n(arena.buffers_.begin(), plan_.input_count, nullptr);
    return result;
}

}  // namespace fusile::runtime
