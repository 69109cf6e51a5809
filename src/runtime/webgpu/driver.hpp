#pragma once

#include <algorithm>
#include <atomic>
#include <cstring>
#include <ctime>
#include <utility>

#include "runtime/common/launch.hpp"
#include "runtime/common/result.hpp"
#include "runtime/webgpu/instance.hpp"

namespace fusile::webgpu {

using runtime::KernelCode;
using runtime::Launch;
using runtime::Memory;
using runtime::Result;

/// Copies are of whole words, and kernels' arrays are of whole vectors.
inline constexpr std::int64_t word_bytes = 4;
inline constexpr std::int64_t vector_bytes = 16;
inline constexpr WGPUBufferUsage tensor_usage =
    WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst;

constexpr std::int64_t padded(std::int64_t bytes, std::int64_t unit) noexcept {
    return (bytes + unit - 1) / unit * unit;
}

struct Kernel {
    WGPUBindGroupLayout layout = nullptr;
    WGPUComputePipeline pipeline = nullptr;
};

/// By default, what suits any device.
struct Settings {
    std::int64_t max_groups_along_axis = 65535;
    std::int64_t uniform_alignment = 256;
    /// Copies go through staging memory in pieces of this size, so a large one needs little of it.
    std::int64_t piece_bytes = 4 << 20;
    /// A blocking wait can oversleep by milliseconds, so a wait first polls for this long.
    double polling_seconds = 0;
};

/// A device's work, in order. A submission costs as much as many launches, so they are gathered
/// into one until `flush`. Any thread may allocate, free and load, and all else is for one thread
/// at a time. Its owner calls `close`, even if `open` has failed.
///
/// wgpu reports an error by a callback and returns an invalid object, and submitting that would end
/// the process. Only a device's creator can set that callback, so the errors come from `Watcher`:
/// `watcher.watch(device, action, calls)` runs `calls()`, and returns a Result for `action`.
template <class Watcher>
class Driver {
public:
    explicit Driver(Watcher watcher = {}) noexcept : watcher_(watcher) {}
    Driver(const Driver&) = delete;
    Driver& operator=(const Driver&) = delete;

    Result open(WGPUDevice device, const Settings& settings = {}) noexcept {
        wgpuDeviceAddRef(device);
        device_ = device;
        queue_ = wgpuDeviceGetQueue(device);
        settings_ = settings;
        const Result created = create_buffer(
            sizeof arguments_, WGPUBufferUsage_Uniform | WGPUBufferUsage_CopyDst, uniforms_);
        if (!created) return created;
        return create_buffer(settings.piece_bytes,
                             WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst, readable_);
    }

    /// The work must have been waited for.
    void close() noexcept {
        if (device_ == nullptr) return;
        if (pass_ != nullptr) wgpuComputePassEncoderRelease(pass_);
        if (encoder_ != nullptr) wgpuCommandEncoderRelease(encoder_);
        if (uniforms_ != nullptr) wgpuBufferRelease(uniforms_);
        if (readable_ != nullptr) wgpuBufferRelease(readable_);
        wgpuQueueRelease(queue_);
        wgpuDeviceRelease(device_);
    }

    Result allocate(std::int64_t bytes, void*& handle) const noexcept {
        WGPUBuffer buffer = nullptr;
        const Result created = create_buffer(padded(bytes, vector_bytes), tensor_usage, buffer);
        if (created) handle = buffer;
        return created;
    }

    /// The buffer lasts as long as the work that uses it.
    static void free(void* handle) noexcept { wgpuBufferRelease(static_cast<WGPUBuffer>(handle)); }

    // A write goes before the next submission, so whatever was gathered has to go first.
    Result upload(Memory destination, const void* source) noexcept {
        const auto* bytes = static_cast<const std::byte*>(source);
        const auto write = [&](std::int64_t start, const void* from, std::int64_t count) {
            encoder();  // so that there is something to submit
            return watch("copy to the device", [&] {
                wgpuQueueWriteBuffer(queue_, buffer_of(destination), start, from, count);
            });
        };
        const std::int64_t whole = destination.bytes / word_bytes * word_bytes;
        Result result = flush();
        for (std::int64_t start = 0; start < whole && result; start += settings_.piece_bytes) {
            if (start > 0) result = wait();
            if (result)
                result =
                    write(start, bytes + start, std::min(settings_.piece_bytes, whole - start));
        }
        if (!result || whole == destination.bytes) return result;
        std::uint32_t last = 0;
        std::memcpy(&last, bytes + whole, destination.bytes - whole);
        return write(whole, &last, sizeof last);
    }

    /// Waits for the bytes.
    Result download(void* destination, Memory source) noexcept {
        for (std::int64_t start = 0; start < source.bytes; start += settings_.piece_bytes) {
            const std::int64_t bytes = std::min(settings_.piece_bytes, source.bytes - start);
            const std::int64_t whole = padded(bytes, word_bytes);
            wgpuCommandEncoderCopyBufferToBuffer(encoder(), buffer_of(source), start, readable_, 0,
                                                 whole);
            if (const Result mapped = map_readable(whole); !mapped) return mapped;
            std::memcpy(static_cast<std::byte*>(destination) + start,
                        wgpuBufferGetConstMappedRange(readable_, 0, whole), bytes);
            wgpuBufferUnmap(readable_);
        }
        return {};
    }

    /// A failure of these two shows at the next `flush`.
    Result clear(Memory memory) noexcept {
        if (memory.bytes == 0) return {};
        wgpuCommandEncoderClearBuffer(encoder(), buffer_of(memory), 0,
                                      padded(memory.bytes, word_bytes));
        return {};
    }
    Result copy(Memory destination, Memory source) noexcept {
        if (source.bytes == 0) return {};
        wgpuCommandEncoderCopyBufferToBuffer(encoder(), buffer_of(source), 0,
                                             buffer_of(destination), 0,
                                             padded(source.bytes, word_bytes));
        return {};
    }

    /// Compiles WGSL. A failure leaves `kernel` as it was.
    Result load(const KernelCode& code, Kernel& kernel) const noexcept {
        Kernel loaded;
        const Result result = watch("compile a kernel", [&] { loaded = create_kernel(code); });
        if (result) {
            kernel = loaded;
        } else {
            unload(loaded);
        }
        return result;
    }

    static void unload(const Kernel& kernel) noexcept {
        if (kernel.pipeline != nullptr) wgpuComputePipelineRelease(kernel.pipeline);
        if (kernel.layout != nullptr) wgpuBindGroupLayoutRelease(kernel.layout);
    }

    /// The uniform buffer gets the number of groups and then the arguments. A long grid is folded
    /// over two axes.
    Result launch(const Kernel& kernel, const Launch& launch) noexcept {
        if (launch.groups == 0) return {};
        const std::int64_t bytes =
            padded(std::ssize(std::as_bytes(launch.arguments)) + sizeof(std::uint64_t),
                   std::max(settings_.uniform_alignment, vector_bytes));
        if (argument_bytes_ + bytes > std::int64_t{sizeof arguments_}) {
            if (const Result flushed = flush(); !flushed) return flushed;
        }
        WGPUBindGroup bindings = nullptr;
        const Result bound = watch("bind a kernel's buffers",
                                   [&] { bindings = bind(kernel, launch.buffers, bytes); });
        if (bound) {
            std::uint64_t* const words = arguments_ + argument_bytes_ / sizeof(std::uint64_t);
            words[0] = launch.groups;
            std::ranges::copy(launch.arguments, words + 1);
            argument_bytes_ += bytes;
            dispatch(kernel, bindings, launch.groups);
        }
        if (bindings != nullptr) wgpuBindGroupRelease(bindings);
        return bound;
    }

    /// Submits what has been gathered.
    Result flush() noexcept {
        if (encoder_ == nullptr) return {};
        WGPUCommandBuffer commands = nullptr;
        const Result recorded = watch("record its work", [&] {
            commands = wgpuCommandEncoderFinish(encoder(), nullptr);
            if (argument_bytes_ > 0)
                wgpuQueueWriteBuffer(queue_, uniforms_, 0, arguments_, argument_bytes_);
        });
        wgpuCommandEncoderRelease(std::exchange(encoder_, nullptr));
        argument_bytes_ = 0;
        submitted_launches_ += std::exchange(gathered_launches_, 0);
        if (recorded) submit(commands);
        if (commands != nullptr) wgpuCommandBufferRelease(commands);
        return recorded;
    }

    /// Even after a failure, no submission is left unfinished.
    Result wait() noexcept {
        const Result flushed = flush();
        const Result finished = watch("finish its work", [&] {
            const double give_up = seconds() + settings_.polling_seconds;
            do {
                wgpuDevicePoll(device_, seconds() >= give_up ? 1 : 0, nullptr);
            } while (finished_submissions_ < submissions_);
        });
        return flushed ? finished : flushed;
    }

    /// Brings `finished_submissions` up to date.
    void poll() const noexcept { wgpuDevicePoll(device_, 0, nullptr); }

    std::int64_t gathered_launches() const noexcept { return gathered_launches_; }
    std::int64_t submitted_launches() const noexcept { return submitted_launches_; }
    std::int64_t submissions() const noexcept { return submissions_; }
    std::int64_t finished_submissions() const noexcept { return finished_submissions_; }

private:
    static constexpr std::size_t max_bindings = runtime::max_gpu_buffers + 1;

    static WGPUBuffer buffer_of(Memory memory) noexcept {
        return static_cast<WGPUBuffer>(memory.handle);
    }

    // The standard clocks are in the C++ library.
    static double seconds() noexcept {
        timespec now{};
        clock_gettime(CLOCK_MONOTONIC, &now);
        return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
    }

    Result watch(const char* action, const auto& calls) const noexcept {
        return watcher_.watch(device_, action, calls);
    }

    Result create_buffer(std::uint64_t bytes, WGPUBufferUsage usage,
                         WGPUBuffer& buffer) const noexcept {
        const WGPUBufferDescriptor description{nullptr, {}, usage, bytes, 0};
        const Result created = watch(
            "allocate memory", [&] { buffer = wgpuDeviceCreateBuffer(device_, &description); });
        if (!created && buffer != nullptr) wgpuBufferRelease(std::exchange(buffer, nullptr));
        return created;
    }

    // The layout is stated, because a kernel need not use every buffer that it is given.
    Kernel create_kernel(const KernelCode& code) const noexcept {
        WGPUBindGroupLayoutEntry entries[max_bindings] = {};
        for (std::uint32_t i = 0; i <= code.buffers; ++i) {
            entries[i].binding = i;
            entries[i].visibility = WGPUShaderStage_Compute;
            entries[i].buffer.type = i == 0 ? WGPUBufferBindingType_Uniform
                                     : (code.writes >> (i - 1) & 1) != 0
                                         ? WGPUBufferBindingType_Storage
                                         : WGPUBufferBindingType_ReadOnlyStorage;
        }
        const WGPUBindGroupLayoutDescriptor of_bindings{nullptr, {}, code.buffers + 1, entries};
        WGPUBindGroupLayout bindings = wgpuDeviceCreateBindGroupLayout(device_, &of_bindings);
        const WGPUPipelineLayoutDescriptor of_layout{nullptr, {}, 1, &bindings};
        WGPUPipelineLayout layout = wgpuDeviceCreatePipelineLayout(device_, &of_layout);
        const WGPUShaderSourceWGSL source{{nullptr, WGPUSType_ShaderSourceWGSL},
                                          {code.code.data(), code.code.size()}};
        const WGPUShaderModuleDescriptor of_module{&source.chain, {}};
        WGPUShaderModule module = wgpuDeviceCreateShaderModule(device_, &of_module);
        const WGPUComputePipelineDescriptor of_pipeline{
            nullptr, {}, layout, {nullptr, module, {code.entry, WGPU_STRLEN}, 0, nullptr}};
        WGPUComputePipeline pipeline = wgpuDeviceCreateComputePipeline(device_, &of_pipeline);
        wgpuShaderModuleRelease(module);
        wgpuPipelineLayoutRelease(layout);
        return {bindings, pipeline};
    }

    WGPUBindGroup bind(const Kernel& kernel, std::span<const Memory> buffers,
                       std::int64_t argument_bytes) const noexcept {
        WGPUBindGroupEntry entries[max_bindings];
        std::uint32_t count = 0;
        const auto add = [&](WGPUBuffer buffer, std::uint64_t start, std::uint64_t size) {
            entries[count] = {nullptr, count, buffer, start, size, nullptr, nullptr};
            ++count;
        };
        add(uniforms_, argument_bytes_, argument_bytes);
        for (const Memory& memory : buffers) {
            add(buffer_of(memory), 0,
                memory.bytes > 0 ? padded(memory.bytes, vector_bytes) : WGPU_WHOLE_SIZE);
        }
        const WGPUBindGroupDescriptor description{nullptr, {}, kernel.layout, count, entries};
        return wgpuDeviceCreateBindGroup(device_, &description);
    }

    void dispatch(const Kernel& kernel, WGPUBindGroup bindings, std::int64_t groups) noexcept {
        if (pass_ == nullptr) pass_ = wgpuCommandEncoderBeginComputePass(encoder(), nullptr);
        const std::int64_t rows = (groups - 1) / settings_.max_groups_along_axis + 1;
        wgpuComputePassEncoderSetPipeline(pass_, kernel.pipeline);
        wgpuComputePassEncoderSetBindGroup(pass_, 0, bindings, 0, nullptr);
        wgpuComputePassEncoderDispatchWorkgroups(pass_, (groups - 1) / rows + 1, rows, 1);
        ++gathered_launches_;
    }

    // For commands other than launches, which go in a pass.
    WGPUCommandEncoder encoder() noexcept {
        if (pass_ != nullptr) {
            wgpuComputePassEncoderEnd(pass_);
            wgpuComputePassEncoderRelease(std::exchange(pass_, nullptr));
        }
        if (encoder_ == nullptr) encoder_ = wgpuDeviceCreateCommandEncoder(device_, nullptr);
        return encoder_;
    }

    // What `wgpuDevicePoll` returns does not tell whether the work is done.
    void submit(WGPUCommandBuffer commands) noexcept {
        wgpuQueueSubmit(queue_, 1, &commands);
        ++submissions_;
        const auto count = [](WGPUQueueWorkDoneStatus, void* finished, void*) {
            ++*static_cast<std::atomic<std::int64_t>*>(finished);
        };
        wgpuQueueOnSubmittedWorkDone(queue_,
                                     {nullptr, at_once, count, &finished_submissions_, nullptr});
    }

    Result map_readable(std::int64_t bytes) noexcept {
        Result result = flush();
        if (!result) return result;
        const auto note = [](WGPUMapAsyncStatus status, WGPUStringView, void* kept, void*) {
            *static_cast<std::atomic<int>*>(kept) = status;
        };
        map_status_ = 0;
        wgpuBufferMapAsync(readable_, WGPUMapMode_Read, 0, bytes,
                           {nullptr, at_once, note, &map_status_, nullptr});
        // Another thread of the program may be the one that polls, and be about to answer.
        while (result && map_status_ == 0) result = wait();
        if (!result || map_status_ == WGPUMapAsyncStatus_Success) return result;
        return {FUSILE_DEVICE_ERROR, map_status_, "copy from the device"};
    }

    Watcher watcher_;
    Settings settings_;
    WGPUDevice device_ = nullptr;
    WGPUQueue queue_ = nullptr;
    WGPUBuffer uniforms_ = nullptr;
    WGPUBuffer readable_ = nullptr;  // where downloads pass through
    WGPUCommandEncoder encoder_ = nullptr;
    WGPUComputePassEncoder pass_ = nullptr;
    std::int64_t gathered_launches_ = 0;
    std::int64_t submitted_launches_ = 0;
    std::int64_t submissions_ = 0;
    std::atomic<std::int64_t> finished_submissions_ = 0;  // as of the last poll
    std::atomic<int> map_status_ = 0;
    std::int64_t argument_bytes_ = 0;
    std::uint64_t arguments_[8192] =
        {};  // of the gathered launches, as the uniform buffer gets them
};

}  // namespace fusile::webgpu
