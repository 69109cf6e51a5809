#include "runtime/executable.hpp"

#include <optional>
#include <utility>

#include "base/os/interrupts.hpp"
#include "base/types/error.hpp"
#include "plan/padding.hpp"
#include "runtime/interpreter.hpp"

namespace fusile::runtime {
namespace {

// So little is not worth the lock of the scratch pool.
constexpr std::int64_t max_kept_bytes = 16 << 10;

// An interrupt can wait for this many additions, about a second's worth, or for as long as it takes
// to copy a buffer 64 times.
constexpr double max_uninterrupted_work = 0x1p32;
constexpr double uninterrupted_work_per_byte = 64 * 4;

}  // namespace

bool Executable::set_sizes(std::span<const std::int64_t> symbols) {
    if (!plan().sizes.run(symbols, registers_)) return false;
    padded_ = padded_registers(plan(), registers_);
    if (!prepare_calls()) return false;
    measure();
    find_scratch_buffers();
    return true;
}

bool Executable::prepare_calls() {
    calls_.clear();
    workspace_bytes_ = 0;
    for (const auto& call : plan().calls) {
        calls_.push_back(allocator().driver().prepare(
            map_sizes(call, [&](code::Register x) { return padded()[x]; })));
        if (!calls_.back()) return false;
        workspace_bytes_ = std::max(workspace_bytes_, calls_.back()->workspace_bytes());
    }
    return true;
}

void Executable::measure() {
    length_ = measure_run(plan(), registers_);
    double overwritten_bytes = 0;
    for (const int input : plan().overwritten_inputs)
        overwritten_bytes += static_cast<double>(bytes_of_buffer(input));
    // A GPU's thread only fills a queue, unless a loop keeps it.
    is_long_ = (!allocator().driver().is_asynchronous() || length_.is_open_ended ||
                length_.repeated_commands > RunLength::max_recorded_commands) &&
               length_.work > std::max(max_uninterrupted_work,
                                       uninterrupted_work_per_byte * overwritten_bytes);
}

RunResult Executable::run(std::span<const BufferPtr> inputs, std::span<const std::uint64_t> scalars,
                          const std::map<int, BufferPtr>& given) const {
    RunState state;
    fill(state, inputs, scalars, given);
    Interpreter(*this, state, false).run(nullptr);
    return finish(state);
}

RunResult Executable::replay(std::span<const BufferPtr> inputs,
                             std::span<const std::uint64_t> scalars,
                             const BufferPtr& earlier_status, RunState& state) const {
    if (length_.is_recordable() && !state.recording_ && allocator().driver().has_recordings())
        state.recording_ = allocator().driver().start_recording();
    const std::int64_t tick = allocator().tick();
    std::optional<ScratchPool::Lease> lease;
    if (!temporaries_.empty() || !spare_keys_.empty()) lease.emplace(allocator().scratch());
    const auto find_buffers = [&] {
        if (lease) take_scratch(lease->scratch(), state, tick);
        fill(state, inputs, scalars, {});
    };
    try {
        find_buffers();
    } catch (const MemoryError&) {
        if (!lease) throw;
        // The scratch may be far larger than this plan needs.
        lease->scratch() = {};
        std::ranges::fill(state.buffers_, nullptr);
        find_buffers();
    }
    Interpreter(*this, state, length_.is_recordable() && state.recording_).run(earlier_status);
    RunResult result = finish(state);
    if (lease) return_scratch(lease->scratch(), state);
    return result;
}

void Executable::copy_overwritten(std::span<BufferPtr> inputs) const {
    for (const int input : plan().overwritten_inputs) {
        inputs[input]->require_unpoisoned();
        auto copy = std::make_shared<Buffer>(allocator(), inputs[input]->memory().bytes);
        allocator().driver().copy(copy->memory(), inputs[input]->memory());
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

// The libraries' workspace counts as one more buffer.
std::int64_t Executable::bytes_of_buffer(int buffer) const {
    const std::vector<code::Register>& bytes = plan().buffer_bytes;
    if (buffer == std::ssize(bytes)) return workspace_bytes_;
    return (buffer < plan().first_temporary ? registers_ : padded())[bytes[buffer]];
}

void Executable::find_scratch_buffers() {
    temporaries_.clear();
    spare_keys_.clear();
    std::int64_t total = 0;
    for (int buffer = plan().first_temporary; buffer <= std::ssize(plan().buffer_bytes); ++buffer) {
        if (bytes_of_buffer(buffer) > 0) temporaries_.push_back(buffer);
        total += bytes_of_buffer(buffer);
    }
    std::ranges::sort(temporaries_, {},
                      [&](int buffer) { return std::pair(-bytes_of_buffer(buffer), buffer); });
    std::map<std::int64_t, int> counts;  // by size
    for (const Alias alias : plan().aliases) {
        const std::int64_t bytes = bytes_of_buffer(alias.result);
        spare_keys_.emplace_back(bytes, counts[bytes]++);
        total += bytes;
    }
    if (total > max_kept_bytes) return;
    temporaries_.clear();
    spare_keys_.clear();
}

// What the scratch has never had, `fill` allocates. What has to grow takes all of its new block,
// so that sizes which creep up seldom allocate.
void Executable::take_scratch(Scratch& scratch, RunState& state, std::int64_t tick) const {
    state.buffers_.resize(plan().buffer_bytes.size() + 1);
    if (scratch.temporaries.size() < temporaries_.size())
        scratch.temporaries.resize(temporaries_.size());
    for (auto kept = scratch.temporaries.begin(); const int buffer : temporaries_) {
        const std::int64_t bytes = bytes_of_buffer(buffer);
        const std::int64_t room = kept->buffer ? kept->buffer->memory().bytes : 0;
        if (room > 0 && room < bytes) {
            kept->buffer.reset();
            allocator().free_cached(room, false);
            kept->buffer = std::make_shared<Buffer>(allocator(),
                                                    std::max(bytes, allocator().block_size(bytes)));
        }
        if (room <= 2 * bytes) kept->tick = tick;
        state.buffers_[buffer] = std::move(kept++->buffer);
    }
    const std::size_t known_spares = scratch.spares.size();
    for (auto alias = plan().aliases.begin(); const Scratch::SpareKey& key : spare_keys_) {
        Scratch::Kept& spare = scratch.spares[key];
        spare.tick = tick;
        state.buffers_[alias++->result] = std::move(spare.buffer);
    }
    if (scratch.spares.size() > known_spares) scratch.limit_idle_spares();
}

void Executable::return_scratch(Scratch& scratch, RunState& state) const {
    for (auto kept = scratch.temporaries.begin(); const int buffer : temporaries_)
        kept++->buffer = std::move(state.buffers_[buffer]);
    for (auto alias = plan().aliases.begin(); const Scratch::SpareKey& key : spare_keys_)
        scratch.spares[key].buffer = std::move(state.buffers_[alias++->result]);
}

void Executable::fill(RunState& state, std::span<const BufferPtr> inputs,
                      std::span<const std::uint64_t> scalars,
                      const std::map<int, BufferPtr>& given) const {
    const LoweredPlan& lowered = plan();
    expect(std::ssize(inputs) == lowered.input_count && std::ssize(scalars) == lowered.scalar_count,
           "a plan is run with the wrong number of arguments");
    state.registers_ = registers_;
    std::ranges::copy(scalars, state.registers_.begin() + lowered.first_scalar);

    state.buffers_.resize(lowered.buffer_bytes.size() + 1);
    for (int input = 0; input < lowered.input_count; ++input) {
        inputs[input]->require_unpoisoned();
        expect(inputs[input]->memory().bytes >= bytes_of_buffer(input),
               "a plan's input is too small");
        state.buffers_[input] = inputs[input];
    }
    for (const Alias alias : lowered.aliases) {
        if (!is_reusable(state.buffers_[alias.result])) state.buffers_[alias.result].reset();
    }
    for (const auto& [number, buffer] : given) state.buffers_[number] = buffer;
    for (int number = lowered.input_count; number < std::ssize(state.buffers_); ++number) {
        const std::int64_t bytes = bytes_of_buffer(number);
        BufferPtr& buffer = state.buffers_[number];
        if (bytes <= (buffer ? buffer->memory().bytes : 0)) continue;
        buffer = std::make_shared<Buffer>(
            allocator(), bytes,
            sizes_vary_ && number < lowered.first_temporary ? BlockFit::loose : BlockFit::close);
    }
    find_memory(state);
}

// Only an API that has addresses gets offsets.
void Executable::find_memory(RunState& state) const {
    const LoweredPlan& lowered = plan();
    state.memory_.resize(lowered.places.size() + 1);
    for (int slot = 0; const auto& [number, offset, bytes] : lowered.places) {
        Memory& memory = state.memory_[slot];
        if (number != BufferAssignment::unused && state.buffers_[number]) {
            memory = state.buffers_[number]->memory();
            if (slot >= lowered.input_count)
                memory = {static_cast<std::byte*>(memory.handle) + padded()[offset],
                          registers_[bytes]};
        }
        ++slot;
    }
    if (workspace_bytes_ > 0)
        state.memory_.back() = {state.buffers_.back()->memory().handle, workspace_bytes_};
}

// The state keeps nothing that the caller can see.
RunResult Executable::finish(RunState& state) const {
    const LoweredPlan& lowered = plan();
    RunResult result;
    result.outputs.reserve(lowered.outputs.size());
    for (const int buffer : lowered.outputs) result.outputs.push_back(state.buffers_[buffer]);
    if (lowered.status_slot)
        result.status = std::move(state.buffers_[lowered.places[*lowered.status_slot].buffer]);
    for (const int buffer : lowered.outputs) state.buffers_[buffer].reset();
    for (const Alias alias : lowered.aliases)
        state.buffers_[alias.result] = std::move(state.buffers_[alias.input]);
    std::fill_n(state.buffers_.begin(), lowered.input_count, nullptr);
    return result;
}

}  // namespace fusile::runtime
