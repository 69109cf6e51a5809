#include <fusile/arrays/shared_memory.hpp>

#include <bit>
#include <cstring>
#include <set>

#include <fusile/eval.hpp>
#include <fusile/interop.hpp>

#include "api/call.hpp"
#include "api/evaluate.hpp"
#include "api/host_bytes.hpp"
#include "api/tracing.hpp"
#include "compile/device_context.hpp"

namespace fusile::detail {
namespace {

// Below this size, a copy costs less than a kernel for the op would, and leaves the op free to
// fuse.
constexpr std::int64_t max_bytes_always_copied = 256 << 10;

void* default_stream() { return std::bit_cast<void*>(std::uintptr_t{1}); }

bool is_on_host(Device device) { return context_of(device).driver().is_on_host(); }

// Returns null if the tensor is empty.
const runtime::BufferPtr& evaluated_buffer(const Tensor& x) {
    start_evaluating({&node_of(x), 1}, Keep::reductions);
    return node_of(x)->stored()->buffers[result_of(x)];
}

Tensor copy_of(const Tensor& x, const runtime::Buffer& source) {
    auto buffer = std::make_shared<runtime::Buffer>(context_of(x.device()).allocator(), x.nbytes());
    source.driver().copy(buffer->memory(), {source.memory().handle, x.nbytes()});
    return Call(node_of(x)->origin())
        .stored(std::move(buffer), {x.dtype(), x.shape()}, x.device(),
                node_of(x)->stored()->checks);
}

Tensor unborrowed(const Tensor& x) {
    const runtime::BufferPtr& buffer = evaluated_buffer(x);
    return buffer && buffer->ownership() == runtime::Ownership::borrowed ? copy_of(x, *buffer) : x;
}

// Returns the end of what it has read.
const std::byte* scatter_bytes(std::byte* first, const Strided& layout, std::size_t axis,
                               std::int64_t width, const std::byte* source) {
    if (axis == layout.shape.size()) {
        std::memcpy(first, source, width);
        return source + width;
    }
    if (axis + 1 == layout.shape.size() && layout.strides[axis] == 1) {
        std::memcpy(first, source, layout.shape[axis] * width);
        return source + layout.shape[axis] * width;
    }
    for (std::int64_t i = 0; i < layout.shape[axis]; ++i)
        source = scatter_bytes(first + i * layout.strides[axis] * width, layout, axis + 1, width,
                               source);
    return source;
}

}  // namespace

Tensor in_own_buffer(const Tensor& x) {
    const runtime::BufferPtr& buffer = evaluated_buffer(x);
    if (!buffer || (node_of(x).use_count() == 1 && is_reusable(buffer))) return x;
    return copy_of(x, *buffer);
}

std::vector<Tensor> open_status_words(std::span<const Tensor> tensors) {
    IndexChecks checks;
    for (const Tensor& x : tensors) append_checks(checks, node_of(x)->stored()->checks);
    drop_repeats(checks);
    std::vector<Tensor> words;
    std::set<const StatusWords*> seen;
    for (const auto& check : checks) {
        const runtime::BufferPtr buffer = check->status->unfetched();
        if (!buffer || !buffer->driver().is_asynchronous()) {
            require_passed({check});
        } else if (seen.insert(check->status.get()).second) {
            const graph::TensorType type{int32, {buffer->memory().bytes / bytes_of(int32)}};
            words.push_back(Call(check->site.origin).stored(buffer, type, tensors[0].device()));
        }
    }
    return words;
}

SharedMemory SharedMemory::of(const Tensor& x) {
    void* const data = address_of(x);
    require_passed(node_of(x)->stored()->checks);
    return {data, x.dtype(), x.shape(), x.device()};
}

void* SharedMemory::address_of(const Tensor& x) {
    const runtime::BufferPtr& buffer = evaluated_buffer(x);
    return buffer ? buffer->memory().handle : nullptr;
}

void SharedMemory::wait_for_others() const {
    if (!is_on_host(device)) wait_for_stream(device, default_stream());
}

Tensor SharedMemory::start_reading() const {
    const OutsideTraces outside;
    wait_for_others();
    return borrow(data, dtype, shape, device);
}

void SharedMemory::finish_reading() const {
    if (!is_on_host(device)) make_stream_wait(device, default_stream());
}

void SharedMemory::write(const Strided& layout, const Tensor& values) const {
    if (values.size() == 0) return;
    const auto at = [&](std::int64_t place) {
        return static_cast<std::byte*>(data) + place * bytes_of(dtype);
    };
    if (is_on_host(device)) {
        // The values are computed elsewhere first, so that an error leaves the memory as it was.
        if (node_of(values)->is_traced()) refuse_to_read(*node_of(values));
        scatter_bytes(at(layout.offset), layout, 0, bytes_of(dtype),
                      HostBytes(values).bytes().data());
        return;
    }
    const OutsideTraces outside;
    eval({values});
    const auto [first, last] = layout.span();
    const SharedMemory span{at(first), dtype, {last - first + 1}, device};
    const Strided within{layout.shape, layout.strides, layout.offset - first};
    eval_into(update_strided(span.start_reading(), within, values), span.data);
}

Tensor SharedReads::add(const SharedMemory& memory, const Tensor& live,
                        std::shared_ptr<const void> owner) {
    if (live.size() == 0) return live;
    const OutsideTraces outside;
    const Tensor operand =
        Call("view", CallSite()).add(graph::Reshape{}, {&live, 1}, {{live.dtype(), live.shape()}});
    return reads_.emplace_back(Read{memory, live, operand, std::move(owner)}).operand;
}

void SharedReads::settle(std::span<Tensor* const> results) {
    std::int64_t bytes_read = 0;
    for (const Read& read : reads_) bytes_read += read.live.nbytes();
    std::int64_t bytes_given = 0;
    for (const Tensor* x : results) bytes_given += x->nbytes();
    if (TensorTrace::innermost() == nullptr && bytes_read > max_bytes_always_copied &&
        bytes_given <= bytes_read) {
        std::vector<Tensor> all;
        for (const Tensor* x : results) all.push_back(*x);
        async_eval(all);
    }
    for (Tensor* x : results) {
        if (node_of(*x)->is_evaluated()) *x = unborrowed(*x);
    }
    for (const Read& read : reads_) {
        if (const NodePtr& operand = node_of(read.operand); operand.use_count() > 1) {
            const Tensor copy = unborrowed(read.live);
            std::vector<graph::Edge> released;  // destroyed after the lock is released
            const std::lock_guard lock(graph_mutex());
            released = operand->store(node_of(copy)->stored());
        }
        read.memory.finish_reading();
    }
    reads_.clear();
}

}  // namespace fusile::detail
