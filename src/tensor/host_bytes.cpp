#include "tensor/host_bytes.hpp"

#include <algorithm>
#include <cstring>
#include <new>

#include "compile/device_context.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "tensor/call.hpp"
#include "tensor/evaluate.hpp"
#include "tensor/tracing.hpp"

namespace fusile {
namespace {

bool has_host_memory(Device device) { return context_of(device).driver().is_on_host(); }

std::unique_ptr<std::byte[]> host_room(std::size_t size) {
    std::unique_ptr<std::byte[]> room(new (std::nothrow) std::byte[size]);
    if (!room)
        fail<MemoryError>("the host has no room for a copy of {}",
                          format_bytes(static_cast<std::int64_t>(size)));
    return room;
}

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
        copy_ = host_room(size);
        tensor_.copy_to_host(copy_.get());
        bytes_ = {copy_.get(), size};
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
    const auto staging = has_host_memory(device) ? nullptr : host_room(size);
    const std::span bytes(
        staging ? staging.get() : static_cast<std::byte*>(buffer->memory().handle), size);
    fill(bytes);
    // Kernels expect no other bytes of a bool.
    if (dtype == bool_)
        std::ranges::transform(bytes, bytes.begin(),
                               [](std::byte x) { return std::min(x, std::byte{1}); });
    if (staging) buffer->driver().upload(buffer->memory(), staging.get());
    return call.stored(std::move(buffer), {dtype, shape}, device);
}

}  // namespace fusile
