#include "runtime/executable.hpp"

#include <utility>

#include "core/counters.hpp"
#include "core/error.hpp"
#include "core/overloaded.hpp"

namespace fusile::runtime {

Executable::Executable(Plan plan, Allocator& allocator, Kernels kernels)
    : plan_(std::move(plan)), allocator_(&allocator), kernels_(std::move(kernels)) {}

Executable::Executable(Plan plan, Allocator& allocator)
    : Executable(std::move(plan), allocator, {}) {
    Driver& driver = allocator.driver();
    if (plan_.architecture != driver.target().architecture) {
        fail<DeviceError>("a plan for {} cannot run on {}", plan_.architecture,
                          driver.target().architecture);
    }
    for (const KernelBinary& binary : plan_.kernels) kernels_.push_back(driver.load(binary));
}

RunResult Executable::run(std::span<const BufferPtr> inputs,
                          std::span<const std::uint64_t> scalars) const {
    expect(std::ssize(inputs) == plan_.input_count && std::ssize(scalars) == plan_.scalar_count,
           "a plan is run with the wrong number of arguments");
    std::vector<BufferPtr> slots;
    slots.reserve(plan_.slot_bytes.size());
    for (const std::int64_t bytes : plan_.slot_bytes) {
        const bool is_input = slots.size() < inputs.size();
        slots.push_back(is_input ? inputs[slots.size()]
                                 : std::make_shared<Buffer>(*allocator_, bytes));
        expect(slots.back()->memory().bytes >= bytes, "a plan's input is too small");
    }

    const Overloaded execute{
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
