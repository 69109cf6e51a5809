#include <fusile/interop.hpp>

#include <bit>

#include <fusile/eval.hpp>

#include "api/call.hpp"
#include "api/destinations.hpp"
#include "api/evaluate.hpp"
#include "api/tracing.hpp"
#include "base/types/error.hpp"
#include "compile/device_context.hpp"

namespace fusile {
namespace {

// Returns how many elements the layout reaches below and above its first.
std::pair<std::int64_t, std::int64_t> reach_of(const graph::Layout& layout) {
    std::pair<std::int64_t, std::int64_t> reach;
    for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
        const std::int64_t stride = layout.strides[axis].value();
        const std::int64_t extent = layout.shape[axis].value();
        const std::int64_t room = (max_elements - reach.first - reach.second) / extent;
        if (stride > room || stride < -room)
            fail<ValueError>("borrow: the stride {} reaches past 2^59 elements", stride);
        (stride < 0 ? reach.first : reach.second) += std::abs(stride) * (extent - 1);
    }
    return reach;
}

std::function<void()> after_pending_work(runtime::Driver& driver, std::function<void()> release) {
    if (!release || !driver.is_asynchronous()) return release;
    return [&driver, release = std::move(release)] {
        try {
            driver.finish_own_work();
        } catch (const DeviceError&) {
            // A device that has failed reads nothing more, and says so at its next use.
        }
        release();
    };
}

}  // namespace

Tensor borrow(const void* data, DType dtype, const Shape& shape, Device device,
              BorrowOptions options) {
    const Call call("borrow", CallSite());
    const std::int64_t size = checked_size(call.op(), shape);
    graph::Layout layout{shape,
                         options.strides ? Dims(*options.strides) : contiguous_strides(shape)};
    if (layout.strides.size() != shape.size()) {
        fail<ShapeError>("borrow: {} strides were given for shape {}", layout.strides.size(),
                         format_shape(shape));
    }
    if (size == 0) {
        if (options.release) options.release();
        return call.stored(nullptr, {dtype, shape}, device);
    }
    require_usable_address(call.op(), data, dtype, device);
    runtime::Driver& driver = context_of(device).driver();

    // A GPU's kernels assume that every buffer is aligned, so the buffer starts at an earlier,
    // aligned address, and a view skips the difference.
    const auto [below, above] = reach_of(layout);
    std::intptr_t start = std::bit_cast<std::intptr_t>(data) - below * bytes_of(dtype);
    if (driver.target().processor != Processor::cpu)
        start -= start % runtime::buffer_alignment(driver.target());
    layout.offset = (std::bit_cast<std::intptr_t>(data) - start) / bytes_of(dtype);
    const std::int64_t length = layout.offset.value() + above + 1;
    auto buffer = std::make_shared<runtime::Buffer>(
        context_of(device).allocator(),
        runtime::Memory{std::bit_cast<void*>(start), length * bytes_of(dtype)},
        after_pending_work(driver, std::move(options.release)));
    if (layout.offset == 0 && layout.strides == contiguous_strides(shape))
        return call.stored(std::move(buffer), {dtype, shape}, device);
    return call.as_strided(call.stored(std::move(buffer), {dtype, {length}}, device), layout);
}

const void* data_pointer(const Tensor& tensor) {
    if (!context_of(tensor.device()).driver().has_addresses()) {
        fail<DeviceError>("data_pointer: the memory of {} has no addresses; use copy_to_host",
                          tensor.device().name());
    }
    if (node_of(tensor)->is_traced()) refuse_to_read(*node_of(tensor));
    start_evaluating({&node_of(tensor), 1}, Keep::reductions);
    const graph::Stored& stored = *node_of(tensor)->stored();
    require_passed(stored.checks);
    const runtime::BufferPtr& buffer = stored.buffers[result_of(tensor)];
    return buffer ? buffer->export_memory().handle : nullptr;
}

const void* data_pointer(const Tensor& tensor, void* stream) {
    const void* address = data_pointer(tensor);
    const runtime::Readers readers = context_of(tensor.device()).driver().make_wait(stream);
    if (const runtime::BufferPtr& buffer = node_of(tensor)->stored()->buffers[result_of(tensor)])
        buffer->add_readers(readers);
    return address;
}

NativeHandles native_handles(Device device) { return context_of(device).driver().native_handles(); }

void make_stream_wait(Device device, void* stream) {
    context_of(device).driver().make_wait(stream);
}

void wait_for_stream(Device device, void* stream) {
    context_of(device).driver().wait_for_stream(stream);
}

void synchronize_all_streams(Device device) {
    context_of(device).driver().synchronize_all_streams();
}

void async_eval_into(const std::vector<Destination>& destinations) {
    std::vector<Destination> wanted;
    std::vector<NodePtr> roots;
    for (const Destination& destination : destinations) {
        Call("eval_into", CallSite())
            .require_same_device(destinations[0].tensor, destination.tensor);
        if (destination.tensor.size() == 0) continue;
        wanted.push_back(destination);
        roots.push_back(node_of(destination.tensor));
    }
    if (wanted.empty()) return;
    Destinations places(wanted);
    IndexChecks checks = start_evaluating(roots, Keep::reductions, &places);
    places.copy_the_rest(checks);
    require_passed(checks);
}

void eval_into(const std::vector<Destination>& destinations) {
    async_eval_into(destinations);
    if (!destinations.empty()) synchronize(destinations[0].tensor.device());
}

Destination::Destination(Tensor wanted, void* first, DType dtype, std::optional<std::size_t> count)
    : tensor(std::move(wanted)), data(first) {
    if (dtype != tensor.dtype()) {
        fail<TypeError>(
            "eval_into: the tensor is {}, and the destination holds {}; convert it with astype",
            tensor.dtype(), dtype);
    }
    if (count && std::cmp_not_equal(*count, tensor.size())) {
        fail<ShapeError>("eval_into: shape {} has {} elements, and the destination {}",
                         format_shape(tensor.shape()), tensor.size(), *count);
    }
}

}  // namespace fusile
