#include "api/destinations.hpp"

#include <algorithm>
#include <bit>

#include "base/types/error.hpp"
#include "compile/device_context.hpp"

namespace fusile {
namespace {

using runtime::Memory;

Memory memory_of(const Destination& destination) {
    return {destination.data, destination.tensor.nbytes()};
}

bool overlap(Memory a, Memory b) {
    const auto start = [](Memory memory) { return std::bit_cast<std::intptr_t>(memory.handle); };
    return start(a) < start(b) + b.bytes && start(b) < start(a) + a.bytes;
}

// Whether each element of the output depends only on the input's element at the same index.
bool is_read_in_place(const graph::Program& program, int input) {
    std::vector<bool> depends(program.values.size());
    for (const graph::Operation& operation : program.operations) {
        const bool reads_it =
            std::ranges::any_of(operation.operands, [&](graph::ValueId x) { return depends[x]; });
        if (reads_it &&
            !graph::is<graph::Elementwise, graph::Map, graph::Reshape>(operation.primitive))
            return false;
        const bool is_it = graph::is<graph::Input>(operation.primitive) && input-- == 0;
        if (is_it && itemsize(program.type(operation.first_result).dtype) !=
                         itemsize(program.type(program.outputs[0]).dtype))
            return false;
        depends[operation.first_result] = reads_it || is_it;
    }
    return true;
}

}  // namespace

void require_usable_address(const char* op, const void* address, DType dtype, Device device) {
    const runtime::Driver& driver = context_of(device).driver();
    if (!driver.has_addresses()) {
        fail<DeviceError>(
            "{}: the memory of {} has no addresses; copy with from_bytes or copy_to_host", op,
            device.name());
    }
    // A GPU moves a complex number in one access.
    const std::size_t alignment =
        itemsize(driver.target().processor == Processor::cpu ? real_like(dtype) : dtype);
    if (address == nullptr) fail<ValueError>("{}: the address is null", op);
    if (std::bit_cast<std::uintptr_t>(address) % alignment != 0) {
        fail<ValueError>("{}: the address {} is not a multiple of {}, as {} needs", op, address,
                         alignment, dtype);
    }
    if (!driver.can_reach(address))
        fail<ValueError>("{}: {} has no memory at the address {}", op, device.name(), address);
}

Destinations::Destinations(std::span<const Destination> all)
    : all_(all), device_(all[0].tensor.device()) {
    for (auto one = all.begin(); one != all.end(); ++one) {
        require_usable_address("eval_into", one->data, one->tensor.dtype(), device_);
        if (std::any_of(all.begin(), one, [&](const Destination& other) {
                return overlap(memory_of(*one), memory_of(other));
            }))
            throw ValueError("eval_into: two destinations overlap");
    }
}

schedule::Alignment Destinations::alignment() const {
    const auto is_aligned = [&](const Destination& destination) {
        return std::bit_cast<std::intptr_t>(destination.data) %
                   runtime::buffer_alignment(context_of(device_).target()) ==
               0;
    };
    return std::ranges::all_of(all_, is_aligned) ? schedule::Alignment::of_allocations
                                                 : schedule::Alignment::of_elements;
}

bool Destinations::is_safe_to_write(const Destination& destination, const Capture& captured,
                                    const runtime::LoweredPlan& plan) const {
    const Memory memory = memory_of(destination);
    const auto is_launch = [](const graph::Operation& x) {
        return graph::is<graph::Launch>(x.primitive);
    };
    if (alignment() == schedule::Alignment::of_elements &&
        context_of(device_).target().processor != Processor::cpu &&
        (!plan.calls.empty() || std::ranges::any_of(captured.program.operations, is_launch))) {
        return false;
    }
    const bool is_one_step = plan.step_count == 1 && !plan.status_slot;
    for (int input = 0; input < std::ssize(captured.inputs); ++input) {
        const Memory read = captured.inputs[input]->memory();
        if (!overlap(read, memory)) continue;
        if (read.handle != memory.handle || !is_one_step || plan.outputs.size() != 1 ||
            !is_read_in_place(captured.program, input))
            return false;
    }
    return true;
}

std::map<int, runtime::BufferPtr> Destinations::claim_buffers(const Capture& captured,
                                                              const runtime::LoweredPlan& plan) {
    // A tensor that is already evaluated may lie in another's destination, so everything is copied
    // later.
    const auto is_evaluated = [](const Destination& destination) {
        return node_of(destination.tensor)->is_evaluated();
    };
    if (!captured.donors.empty() || std::ranges::any_of(all_, is_evaluated)) return {};

    std::map<int, runtime::BufferPtr> claimed;
    auto output = plan.outputs.begin();
    for (const Capture::Result& result : captured.results) {
        const int first = *std::exchange(output, output + std::ssize(result.node->types()));
        const auto is_its = [&](const Destination& destination) {
            return node_of(destination.tensor) == result.node;
        };
        if (std::ranges::count_if(all_, is_its) != 1 || result.node->types().size() != 1) continue;
        const Destination& destination = *std::ranges::find_if(all_, is_its);
        if (first < plan.input_count || std::ranges::count(plan.outputs, first) != 1 ||
            !is_safe_to_write(destination, captured, plan))
            continue;
        const auto input = std::ranges::find(captured.inputs, destination.data,
                                             [](const auto& x) { return x->memory().handle; });
        if (input != captured.inputs.end() && (*input)->memory() == memory_of(destination)) {
            claimed[first] = *input;
            in_place_ = result.node.get();
        } else {
            claimed[first] = std::make_shared<runtime::Buffer>(context_of(device_).allocator(),
                                                               memory_of(destination), nullptr);
        }
        written_.insert(result.node.get());
    }
    return claimed;
}

void Destinations::copy_the_rest(IndexChecks& checks) const {
    runtime::Driver& driver = context_of(device_).driver();
    std::vector<std::pair<Memory, runtime::BufferPtr>> copies;
    for (const Destination& destination : all_) {
        if (has_written(*node_of(destination.tensor))) continue;
        const graph::Stored& stored = *node_of(destination.tensor)->stored();
        append_checks(checks, stored.checks);
        runtime::BufferPtr source = stored.buffers[result_of(destination.tensor)];
        const auto overwrites_it = [&](const Destination& other) {
            return overlap(memory_of(other), source->memory());
        };
        if (std::ranges::any_of(all_, overwrites_it)) {
            const Memory endangered = source->memory();
            source = std::make_shared<runtime::Buffer>(context_of(device_).allocator(),
                                                       endangered.bytes);
            driver.copy(source->memory(), endangered);
        }
        copies.emplace_back(memory_of(destination), std::move(source));
    }
    for (const auto& [memory, source] : copies)
        driver.copy(memory, {source->memory().handle, memory.bytes});
}

}  // namespace fusile
