#pragma once

#include <algorithm>
#include <cstdint>

#include "runtime/common/launch.hpp"
#include "runtime/cuda/api.hpp"
#include "runtime/cuda/tensor_maps.hpp"

namespace fusile::cuda {

using runtime::Launch;
using runtime::Memory;

struct Kernel {
    Module module = nullptr;
    Function function = nullptr;
    unsigned group_size = 1;
    unsigned dynamic_shared_bytes = 0;
    unsigned resident_groups = 0;  // the most that run at once, if it has grid barriers
    bool starts_early = false;     // while the kernel before it still runs
    std::array<TensorMap, max_tensor_maps> tensor_maps = {};

    unsigned grid_for(std::int64_t groups) const noexcept {
        const auto wanted = static_cast<unsigned>(groups);
        return resident_groups > 0 ? std::min(wanted, resident_groups) : wanted;
    }
};

/// A launch as the driver takes it, for a stream or for a graph. It points into the launch's spans.
class PackedLaunch {
public:
    PackedLaunch(const Api& api, const Kernel& kernel, const Launch& launch) noexcept
        : node_{kernel.function,
                {kernel.grid_for(launch.groups), 1, 1},
                {kernel.group_size, 1, 1},
                kernel.dynamic_shared_bytes,
                parameters_} {
        const void** next = parameters_;
        for (const Memory& memory : launch.buffers) *next++ = &memory.handle;
        for (const std::uint64_t& argument : launch.arguments) *next++ = &argument;
        for (int i = 0; i < max_tensor_maps && kernel.tensor_maps[i].rank > 0; ++i) {
            if (code_ == success) code_ = encode(api, kernel.tensor_maps[i], launch, maps_[i]);
            *next++ = &maps_[i];
        }
    }
    PackedLaunch(const PackedLaunch&) = delete;
    PackedLaunch& operator=(const PackedLaunch&) = delete;

    Result result() const noexcept { return result_of(code_, "describe a tensor to TMA"); }
    const KernelNode& node() const noexcept { return node_; }

private:
    EncodedTensorMap maps_[max_tensor_maps];
    const void*
        parameters_[runtime::max_gpu_buffers + runtime::max_gpu_arguments + max_tensor_maps];
    KernelNode node_;
    Code code_ = success;
};

/// Makes a context current while it lives, and then gives the thread its own back.
class CurrentContext {
public:
    CurrentContext(const Api& api, Context context) noexcept
        : api_(api), result_(result_of(api.push_context(context), "enter its context")) {}
    ~CurrentContext() {
        Context popped = nullptr;
        if (result_) api_.pop_context(&popped);
    }
    CurrentContext(const CurrentContext&) = delete;
    CurrentContext& operator=(const CurrentContext&) = delete;

    Result result() const noexcept { return result_; }

private:
    const Api& api_;
    Result result_;
};

/// Puts work on one stream of a context, which must be current. It owns nothing.
class Driver {
public:
    Driver(const Api& api, Context context, Stream stream) noexcept
        : api_(&api), context_(context), stream_(stream) {}

    const Api& api() const noexcept { return *api_; }
    Context context() const noexcept { return context_; }
    Stream stream() const noexcept { return stream_; }

    Result allocate(std::int64_t bytes, void*& address) const noexcept {
        return result_of(api_->allocate(&address, bytes), "allocate memory");
    }
    void free(void* address) const noexcept { api_->free(address); }

    /// These two may use the host's memory until the stream has been waited for.
    Result start_upload(Memory destination, const void* source) const noexcept {
        return result_of(api_->upload(destination.handle, source, destination.bytes, stream_),
                         "copy to the device");
    }
    Result start_download(void* destination, Memory source) const noexcept {
        return result_of(api_->download(destination, source.handle, source.bytes, stream_),
                         "copy from the device");
    }

    Result clear(Memory memory) const noexcept {
        if (memory.bytes == 0) return {};
        return result_of(api_->fill(memory.handle, 0, memory.bytes, stream_), "clear memory");
    }

    Result copy(Memory destination, Memory source) const noexcept {
        if (source.bytes == 0) return {};
        return result_of(api_->copy(destination.handle, source.handle, source.bytes, stream_),
                         "copy memory");
    }

    /// The code is a cubin or PTX. A failure leaves `kernel` as it was.
    Result load(const runtime::KernelCode& code, Kernel& kernel) const noexcept {
        constexpr unsigned max_static_shared_bytes = 48 << 10;
        Kernel loaded{nullptr, nullptr, code.group_size,
                      code.shared_bytes > max_static_shared_bytes ? code.shared_bytes : 0};
        std::ranges::copy(code.tensor_maps, loaded.tensor_maps.begin());
        // Graphs have had edges for an early start since the driver that could capture into one.
        loaded.starts_early = code.waits_for_launches && api_->launch_with != nullptr &&
                              api_->begin_capture_to != nullptr;
        if (const Code refused = api_->load_module(&loaded.module, code.code.data()))
            return result_of(refused, "load a kernel");
        Code found = api_->get_function(&loaded.function, loaded.module, code.entry);
        if (found == success && loaded.dynamic_shared_bytes > 0) {
            found = api_->set_attribute(loaded.function, dynamic_shared_limit,
                                        static_cast<int>(loaded.dynamic_shared_bytes));
        }
        if (found == success && code.has_grid_barriers) found = count_resident_groups(loaded);
        if (found == success) {
            kernel = loaded;
        } else {
            unload(loaded);
        }
        return result_of(found, "find a kernel in its module");
    }

    void unload(const Kernel& kernel) const noexcept {
        if (kernel.module != nullptr) api_->unload_module(kernel.module);
    }

    Result launch(const Kernel& kernel, const Launch& launch) const noexcept {
        if (launch.groups == 0) return {};
        const PackedLaunch packed(*api_, kernel, launch);
        if (!packed.result()) return packed.result();
        const KernelNode& node = packed.node();
        if (kernel.resident_groups > 0) return launch_cooperative(node);
        if (kernel.starts_early) return launch_dependent(node);
        return result_of(api_->launch(node.function, node.grid[0], 1, 1, node.block[0], 1, 1,
                                      node.shared_bytes, stream_, node.parameters, nullptr),
                         "launch a kernel");
    }

    Result wait() const noexcept {
        return result_of(api_->synchronize(stream_), "finish its work");
    }

private:
    Code count_resident_groups(Kernel& kernel) const noexcept {
        int device = 0;
        int multiprocessors = 0;
        int groups = 0;
        Code code = api_->device_of_context(&device);
        if (code == success)
            code = api_->attribute(&multiprocessors, Attribute::multiprocessor_count, device);
        if (code == success)
            code = api_->occupancy(&groups, kernel.function, static_cast<int>(kernel.group_size),
                                   kernel.dynamic_shared_bytes);
        kernel.resident_groups = static_cast<unsigned>(std::max(groups * multiprocessors, 1));
        return code;
    }

    // Programmatic dependent launch. A capture makes an edge of it. After anything but a kernel, or
    // one that does not allow it, the launch is an ordinary one.
    Result launch_dependent(const KernelNode& node) const noexcept {
        const LaunchAttribute early{LaunchAttribute::programmatic_serialization, {1}};
        const LaunchConfig config{node.grid, node.block, node.shared_bytes, stream_, &early, 1};
        return result_of(api_->launch_with(&config, node.function, node.parameters, nullptr),
                         "launch a kernel");
    }

    // CUDA starts such a grid only when all of it fits, so it cannot deadlock with other work. A
    // context that has only a part of the GPU refuses a grid that would fit the whole.
    Result launch_cooperative(const KernelNode& node) const noexcept {
        Code code = too_many_resident_groups;
        for (unsigned groups = node.grid[0]; groups > 0 && code == too_many_resident_groups;
             groups /= 2)
            code = api_->launch_cooperative(node.function, groups, 1, 1, node.block[0], 1, 1,
                                            node.shared_bytes, stream_, node.parameters);
        return result_of(code, "launch a kernel");
    }

    const Api* api_;
    Context context_;
    Stream stream_;
};

/// The context of a program's stream. The default stream has none on a thread that has not used
/// CUDA yet.
inline Context context_of(const Api& api, Stream stream) noexcept {
    Context context = nullptr;
    return api.context_of_stream(stream, &context) == success ? context : nullptr;
}

/// It is never released, as the program may have come to use it too.
inline Result retain_primary_context(const Api& api, int device, Context& context) noexcept {
    return result_of(api.retain_context(&context, device), "open the device");
}

}  // namespace fusile::cuda
