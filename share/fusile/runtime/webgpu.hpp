// On wgpu-native, which answers each request before it returns or while it is polled.

#pragma once

#include <webgpu.h>
#include <wgpu.h>

#include <cstring>

#include <fusile/runtime/session.hpp>

namespace fusile::compiled {

class WebGpu {
public:
    static constexpr bool has_addresses = false;

    struct Loaded {
        WGPUBindGroupLayout layout;
        WGPUComputePipeline pipeline;
    };

    struct Scope {
        explicit Scope(const WebGpu& /*api*/) {}
    };

    bool open(void* device) {
        if (device != nullptr) wgpuDeviceAddRef(static_cast<WGPUDevice>(device));
        device_ = device != nullptr ? static_cast<WGPUDevice>(device) : first_device();
        if (device_ == nullptr) return false;
        queue_ = wgpuDeviceGetQueue(device_);
        uniforms_ = create_buffer(sizeof words_, WGPUBufferUsage_Uniform | WGPUBufferUsage_CopyDst);
        return uniforms_ != nullptr;
    }

    void close() const {
        if (device_ == nullptr) return;
        if (uniforms_ != nullptr) wgpuBufferRelease(uniforms_);
        wgpuQueueRelease(queue_);
        wgpuDeviceRelease(device_);
    }

    bool load(Table<Kernel> kernels, const char* bytes, Loaded* loaded) const {
        return succeeds(WGPUErrorFilter_Validation, [&] {
            for (std::size_t i = 0; i < kernels.size; ++i)
                loaded[i] = load_one(kernels.items[i], bytes);
        });
    }

    static void unload(Loaded loaded) {
        if (loaded.pipeline != nullptr) wgpuComputePipelineRelease(loaded.pipeline);
        if (loaded.layout != nullptr) wgpuBindGroupLayoutRelease(loaded.layout);
    }

    void* allocate(std::size_t bytes) const { return create_buffer(rounded(bytes, 16), usage); }
    static void release(void* buffer) { wgpuBufferRelease(of(buffer)); }

    /// Kernels move 16 bytes at a time.
    static bool accepts(void* buffer, std::size_t bytes) {
        const std::uint64_t size = wgpuBufferGetSize(of(buffer));
        return size >= rounded(bytes, 16) && size % 4 == 0 && size <= 128 << 20 &&
               (wgpuBufferGetUsage(of(buffer)) & usage) == usage;
    }

    bool launch(Loaded loaded, const Kernel& /*kernel*/, std::size_t groups, Buffers buffers,
                Counters counters) {
        constexpr std::size_t max_along_axis = 65535;
        if (launches_ == max_launches) flush();
        std::uint64_t* word = words_[launches_];
        *word = groups;
        for (const std::uint64_t counter : counters) *++word = counter;

        WGPUBindGroupEntry entries[max_bindings] = {{nullptr, 0, uniforms_,
                                                     launches_++ * sizeof words_[0],
                                                     sizeof words_[0], nullptr, nullptr}};
        std::uint32_t count = 1;
        for (void* buffer : buffers) {
            entries[count] = {nullptr, count,  of(buffer), 0, wgpuBufferGetSize(of(buffer)),
                              nullptr, nullptr};
            ++count;
        }
        const WGPUBindGroupDescriptor description{nullptr, {}, loaded.layout, count, entries};
        WGPUBindGroup bindings = wgpuDeviceCreateBindGroup(device_, &description);
        if (pass_ == nullptr) pass_ = wgpuCommandEncoderBeginComputePass(encoder(), nullptr);
        const auto rows = static_cast<std::uint32_t>((groups - 1) / max_along_axis + 1);
        wgpuComputePassEncoderSetPipeline(pass_, loaded.pipeline);
        wgpuComputePassEncoderSetBindGroup(pass_, 0, bindings, 0, nullptr);
        wgpuComputePassEncoderDispatchWorkgroups(
            pass_, static_cast<std::uint32_t>((groups - 1) / rows + 1), rows, 1);
        wgpuBindGroupRelease(bindings);
        return true;
    }

    bool upload(void* to, const void* from, std::size_t bytes) {
        flush();
        const std::size_t whole = bytes / 4 * 4;
        std::uint32_t last = 0;
        std::memcpy(&last, static_cast<const char*>(from) + whole, bytes - whole);
        if (whole > 0) wgpuQueueWriteBuffer(queue_, of(to), 0, from, whole);
        if (whole < bytes) wgpuQueueWriteBuffer(queue_, of(to), whole, &last, sizeof last);
        return true;
    }

    bool download(void* to, void* from, std::size_t bytes) {
        const std::size_t padded = rounded(bytes, 4);
        WGPUBuffer readable =
            create_buffer(padded, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst);
        if (readable == nullptr) return false;
        copy(readable, from, bytes);
        flush();
        WGPUMapAsyncStatus status{};
        const auto note = [](WGPUMapAsyncStatus given, WGPUStringView, void* kept, void*) {
            *static_cast<WGPUMapAsyncStatus*>(kept) = given;
        };
        wgpuBufferMapAsync(readable, WGPUMapMode_Read, 0, padded,
                           {nullptr, at_once, note, &status, nullptr});
        while (status == WGPUMapAsyncStatus{}) wait();
        if (status == WGPUMapAsyncStatus_Success)
            std::memcpy(to, wgpuBufferGetConstMappedRange(readable, 0, padded), bytes);
        wgpuBufferRelease(readable);
        return status == WGPUMapAsyncStatus_Success;
    }

    bool copy(void* to, void* from, std::size_t bytes) {
        wgpuCommandEncoderCopyBufferToBuffer(encoder(), of(from), 0, of(to), 0, rounded(bytes, 4));
        return true;
    }

    bool clear(void* buffer, std::size_t bytes) {
        wgpuCommandEncoderClearBuffer(encoder(), of(buffer), 0, rounded(bytes, 4));
        return true;
    }

    bool flush() {
        if (encoder_ == nullptr) return true;
        WGPUCommandBuffer commands = wgpuCommandEncoderFinish(encoder(), nullptr);
        if (launches_ > 0)
            wgpuQueueWriteBuffer(queue_, uniforms_, 0, words_, launches_ * sizeof words_[0]);
        wgpuQueueSubmit(queue_, 1, &commands);
        wgpuCommandBufferRelease(commands);
        wgpuCommandEncoderRelease(encoder_);
        encoder_ = nullptr;
        launches_ = 0;
        return true;
    }

    bool wait() {
        flush();
        wgpuDevicePoll(device_, 1, nullptr);
        return true;
    }

private:
    static constexpr std::size_t max_launches = 256;  // in one submission
    static constexpr std::size_t max_bindings = 9;
    static constexpr WGPUCallbackMode at_once = WGPUCallbackMode_AllowSpontaneous;
    static constexpr WGPUBufferUsage usage =
        WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst;

    static WGPUBuffer of(void* buffer) { return static_cast<WGPUBuffer>(buffer); }
    static std::size_t rounded(std::size_t bytes, std::size_t unit) {
        return (bytes + unit - 1) / unit * unit;
    }

    static WGPUDevice first_device() {
        WGPUInstanceExtras extras{};
        extras.chain.sType = static_cast<WGPUSType>(WGPUSType_InstanceExtras);
        extras.backends = WGPUInstanceBackend_Primary;
        extras.flags =
            WGPUInstanceFlag_DiscardHalLabels;  // the default may turn on validation layers
        const WGPUInstanceDescriptor description{&extras.chain, {}};
        WGPUInstance instance = wgpuCreateInstance(&description);
        const auto keep = [](auto /*status*/, auto given, WGPUStringView, void* kept, void*) {
            *static_cast<decltype(given)*>(kept) = given;
        };
        WGPURequestAdapterOptions options{};
        options.powerPreference = WGPUPowerPreference_HighPerformance;
        WGPUAdapter adapter = nullptr;
        WGPUDevice device = nullptr;
        wgpuInstanceRequestAdapter(instance, &options, {nullptr, at_once, keep, &adapter, nullptr});
        if (adapter != nullptr) {
            wgpuAdapterRequestDevice(adapter, nullptr, {nullptr, at_once, keep, &device, nullptr});
            wgpuAdapterRelease(adapter);
        }
        wgpuInstanceRelease(instance);
        return device;
    }

    template <class Action>
    bool succeeds(WGPUErrorFilter filter, const Action& action) const {
        wgpuDevicePushErrorScope(device_, filter);
        action();
        bool is_clean = false;
        const auto note = [](WGPUPopErrorScopeStatus, WGPUErrorType type, WGPUStringView,
                             void* kept,
                             void*) { *static_cast<bool*>(kept) = type == WGPUErrorType_NoError; };
        wgpuDevicePopErrorScope(device_, {nullptr, at_once, note, &is_clean, nullptr});
        return is_clean;
    }

    WGPUBuffer create_buffer(std::size_t bytes, WGPUBufferUsage uses) const {
        const WGPUBufferDescriptor description{nullptr, {}, uses, bytes, 0};
        WGPUBuffer buffer = nullptr;
        bool is_valid = false;  // wgpu-native calls a lack of memory a validation error
        const auto create = [&] { buffer = wgpuDeviceCreateBuffer(device_, &description); };
        if (succeeds(WGPUErrorFilter_OutOfMemory,
                     [&] { is_valid = succeeds(WGPUErrorFilter_Validation, create); }) &&
            is_valid)
            return buffer;
        wgpuBufferRelease(buffer);
        return nullptr;
    }

    // The layout is stated, because a kernel need not use every buffer that it is given.
    Loaded load_one(const Kernel& kernel, const char* bytes) const {
        WGPUBindGroupLayoutEntry entries[max_bindings] = {};
        for (std::uint32_t i = 0; i <= kernel.buffers; ++i) {
            entries[i].binding = i;
            entries[i].visibility = WGPUShaderStage_Compute;
            entries[i].buffer.type = i == 0 ? WGPUBufferBindingType_Uniform
                                     : (kernel.writes >> (i - 1) & 1) != 0
                                         ? WGPUBufferBindingType_Storage
                                         : WGPUBufferBindingType_ReadOnlyStorage;
        }
        const WGPUBindGroupLayoutDescriptor of_bindings{nullptr, {}, kernel.buffers + 1, entries};
        WGPUBindGroupLayout bindings = wgpuDeviceCreateBindGroupLayout(device_, &of_bindings);
        const WGPUPipelineLayoutDescriptor of_layout{nullptr, {}, 1, &bindings};
        WGPUPipelineLayout layout = wgpuDeviceCreatePipelineLayout(device_, &of_layout);
        const WGPUShaderSourceWGSL source{
            {nullptr, WGPUSType_ShaderSourceWGSL},
            {bytes + kernel.images[0].offset, kernel.images[0].bytes}};
        const WGPUShaderModuleDescriptor of_module{&source.chain, {}};
        WGPUShaderModule module = wgpuDeviceCreateShaderModule(device_, &of_module);
        const WGPUComputePipelineDescriptor of_pipeline{
            nullptr, {}, layout, {nullptr, module, {kernel.entry, WGPU_STRLEN}, 0, nullptr}};
        WGPUComputePipeline pipeline = wgpuDeviceCreateComputePipeline(device_, &of_pipeline);
        wgpuShaderModuleRelease(module);
        wgpuPipelineLayoutRelease(layout);
        return {bindings, pipeline};
    }

    // Outside any pass.
    WGPUCommandEncoder encoder() {
        if (pass_ != nullptr) {
            wgpuComputePassEncoderEnd(pass_);
            wgpuComputePassEncoderRelease(pass_);
            pass_ = nullptr;
        }
        if (encoder_ == nullptr) encoder_ = wgpuDeviceCreateCommandEncoder(device_, nullptr);
        return encoder_;
    }

    WGPUDevice device_ = nullptr;
    WGPUQueue queue_ = nullptr;
    WGPUBuffer uniforms_ = nullptr;
    WGPUCommandEncoder encoder_ = nullptr;
    WGPUComputePassEncoder pass_ = nullptr;
    std::size_t launches_ = 0;
    std::uint64_t words_[max_launches][32] = {};  // for each, its number of groups and its counters
};

}  // namespace fusile::compiled
