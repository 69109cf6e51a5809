#include "api/host_bytes.hpp"

#include <algorithm>
#include <cstring>

#include "api/call.hpp"
#include "api/evaluate.hpp"
#include "api/tracing.hpp"
#include "compile/device_context.hpp"

namespace fusile {
namespace {

bool has_host_memory(Device device) { return context_of(device).driver().is_on_host(); }

}  // namespace

HostBytes::HostBytes(const Tensor& tensor) : tensor_(readable(tensor)) {
    start_evaluating({&node_of(tensor_), 1},
                     Keep::reductions);  // a MemoryError comes from the device
    const graph::Stored& stored = *node_of(tensor_)->stored();
    require_passed(stored.checks);
    const auto size = static_cast<std::size_t>(tensor_.nbytes());
    if (size > 0 && has_host_memory(tensor_.device())) {
        bytes_ = {
            static_cast<const std::byte*>(stored.buffers[result_of(tensor_)]->memory().handle),
            size};
    } else {
        tensor_.copy_to_host(copy_.emplace(size).bytes().data());
        bytes_ = copy_->bytes();
    }
}

Number HostBytes::part_of(std::int64_t element, int part) const {
    Number number{real_like(tensor_.dtype())};
    const std::size_t width = itemsize(number.dtype);
    if (part == 0 || is_complex(tensor_.dtype()))
        std::memcpy(&number.bits, &bytes_[element * itemsize(tensor_.dtype()) + part * width],
                    width);
    return number;
}

Tensor fill_on_host(DType dtype, const Shape& shape, Device device,
                    const std::function<void(std::span<std::byte>)>& fill) {
    const Call call("tensor", CallSite());
    const std::size_t size = checked_size(call.op(), shape) * itemsize(dtype);
    if (size == 0) return call.stored(nullptr, {dtype, shape}, device);

    auto buffer = std::make_shared<runtime::Buffer>(context_of(device).allocator(), size);
    std::optional<os::HostBuffer> staging;
    const std::span bytes = has_host_memory(device)
                                ? std::span(static_cast<std::byte*>(buffer->memory().handle), size)
                                : staging.emplace(size).bytes();
    fill(bytes);
    // Kernels expect a bool's byte to be 0 or 1.
    if (dtype == bool_)
        std::ranges::transform(bytes, bytes.begin(),
                               [](std::byte x) { return std::min(x, std::byte{1}); });
    if (staging) buffer->driver().upload(buffer->memory(), bytes.data());
    return call.stored(std::move(buffer), {dtype, shape}, device);
}

}  // namespace fusile
