#include "runtime/executable.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/counters.hpp"
#include "core/error.hpp"
#include "core/overloaded.hpp"

namespace fusile::runtime {

Executable::Executable(Plan plan, Allocator& allocator, Kernels kernels)
    : plan_(std::move(plan)), allocator_(&allocator), kernels_(std::move(kernels)) {
    Driver& driver = allocator.driver();
    if (plan_.architecture != driver.target().architecture) {
        fail<DeviceError>("a plan for {} cannot run on {}", plan_.architecture,
                          driver.target().architecture);
    }
    for (const Step& step : plan_.steps) {
        const auto* library = std::get_if<LibraryStep>(&step);
        if (library == nullptr) continue;
        calls_.push_back(driver.prepare(library->call));
        if (!calls_.back()) throw DeviceError("a plan calls a library that this device lacks");
        workspace_bytes_ = std::max(workspace_bytes_, calls_.back()->workspace_bytes());
    }
}

Executable::Executable(Plan plan, Allocator& allocator)
    : Executable(std::move(plan), allocator, {}) {
    for (const KernelBinary& binary : plan_.kernels)
        kernels_.push_back(allocator.driver().load(binary));
}

RunResult Executable::run(std::span<const BufferPtr> inputs, std::span<const std::uint64_t> scalars,
                          const std::map<int, BufferPtr>& given) const {
    expect(std::ssize(inputs) == plan_.input_count && std::ssize(scalars) == plan_.scalar_count,
           "a plan is run with the wrong number of arguments");
    std::vector<BufferPtr> slots;
    slots.reserve(plan_.slot_bytes.size());
    for (const std::int64_t bytes : plan_.slot_bytes) {
        const int slot = static_cast<int>(slots.size());
        slots.push_back(slot < plan_.input_count ? inputs[slot]
                        : given.contains(slot)   ? given.at(slot)
                                                 : std::make_shared<Buffer>(*allocator_, bytes));
        expect(slots.back()->memory().bytes >= bytes, "a plan's input is too small");
    }
    std::optional<Buffer> workspace;
    if (workspace_bytes_ > 0) workspace.emplace(*allocator_, workspace_bytes_);

    auto next_call = calls_.begin();
    const Overloaded execute{
        [&](const LibraryStep& step) {
            std::array<Memory, 3> buffers;
            std::ranges::transform(step.slots, buffers.begin(),
                                   [&](int slot) { return slots[slot]->memory(); });
            (*next_call++)->run(buffers, workspace ? workspace->memory() : Memory());
            ++counters().launches;
        },
        [&](const LaunchStep& step) { launch(step, slots, scalars); },
        [&](const ClearStep& step) { allocator_->driver().clear(slots[step.slot]->memory()); }};
    for (const Step& step : plan_.steps) std::visit(execute, step);
    allocator_->driver().flush();

    RunResult result;
    for (const int slot : plan_.outputs) result.outputs.push_back(slots[slot]);
    if (plan_.status_slot) result.status = slots[*plan_.status_slot];
    return result;
}

void Executable::launch(const LaunchStep& step, std::span<const BufferPtr> slots,
                        std::span<const std::uint64_t> scalars) const {
    std::vector<Memory> buffers;
    buffers.reserve(step.slots.size());
    for (const int slot : step.slots) buffers.push_back(slots[slot]->memory());
    std::vector<std::uint64_t> arguments = step.arguments;
    for (const ScalarBinding binding : step.scalars) {
        arguments[binding.argument] = scalars[binding.scalar];
    }
    kernels_[step.kernel]->launch({step.groups, step.work, buffers, arguments});
    ++counters().launches;
}

}  // namespace fusile::runtime
