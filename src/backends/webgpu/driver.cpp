#include "backends/webgpu/driver.hpp"

#include <atomic>
#include <utility>

#include "backends/webgpu/queue.hpp"
#include "base/os/host.hpp"
#include "base/types/error.hpp"

namespace fusile::webgpu {
namespace {

// Left to the host, for the rest of the process and for the driver's own blocks.
constexpr std::int64_t host_reserve_bytes = 256 << 20;
// Asking the system how much it has left costs more than a small buffer does.
constexpr std::int64_t bytes_between_looks = 16 << 20;

// Stated, and not left to be inferred, because a kernel need not use every buffer that it is given.
WGPUBindGroupLayout create_layout(WGPUDevice device, const std::vector<bool>& writes) {
    std::vector<WGPUBindGroupLayoutEntry> entries(writes.size() + 1);
    for (std::uint32_t i = 0; i < entries.size(); ++i) {
        entries[i].binding = i;
        entries[i].visibility = WGPUShaderStage_Compute;
        entries[i].buffer.type = i == 0          ? WGPUBufferBindingType_Uniform
                                 : writes[i - 1] ? WGPUBufferBindingType_Storage
                                                 : WGPUBufferBindingType_ReadOnlyStorage;
    }
    const WGPUBindGroupLayoutDescriptor description{nullptr, {}, entries.size(), entries.data()};
    return wgpuDeviceCreateBindGroupLayout(device, &description);
}

Pipeline create_pipeline(const Gpu& gpu, const runtime::KernelBinary& binary) {
    const os::ExitGuard guard = library().enter();
    WGPUDevice device = gpu.device();
    const WGPUShaderSourceWGSL source{{nullptr, WGPUSType_ShaderSourceWGSL}, view_of(binary.code)};
    const WGPUShaderModuleDescriptor of_module{&source.chain, {}};
    const Held<WGPUShaderModule, wgpuShaderModuleRelease> module(
        wgpuDeviceCreateShaderModule(device, &of_module));

    Pipeline result;
    WGPUBindGroupLayout bindings = create_layout(device, binary.writes);
    result.layout.reset(bindings);
    const WGPUPipelineLayoutDescriptor of_layout{nullptr, {}, 1, &bindings};
    const Held<WGPUPipelineLayout, wgpuPipelineLayoutRelease> layout(
        wgpuDeviceCreatePipelineLayout(device, &of_layout));
    const WGPUComputePipelineDescriptor of_pipeline{
        nullptr, {}, layout.get(), {nullptr, module.get(), view_of(binary.entry), 0, nullptr}};
    result.pipeline.reset(wgpuDeviceCreateComputePipeline(device, &of_pipeline));
    if (const auto log = Gpu::take_error())
        fail<CompileError>("WebGPU could not compile {}:\n{}", binary.entry, *log);
    gpu.check("compile a kernel");
    return result;
}

class WebGpuKernel final : public runtime::LoadedKernel {
public:
    WebGpuKernel(Queue& queue, Pipeline pipeline) : queue_(queue), pipeline_(std::move(pipeline)) {}

    void launch(const runtime::Launch& launch) const override { queue_.launch(pipeline_, launch); }

private:
    Queue& queue_;
    Pipeline pipeline_;
};

class WebGpuMarker final : public runtime::Marker {
public:
    explicit WebGpuMarker(Queue& queue) : queue_(queue), submissions_(queue.submit_all()) {}

    bool is_reached() const override { return queue_.has_finished(submissions_); }
    // It has no way to wait for less than everything.
    void wait() const override {
        if (!is_reached()) queue_.synchronize();
    }

private:
    Queue& queue_;
    std::int64_t submissions_;
};

class WebGpuDriver final : public runtime::Driver {
public:
    WebGpuDriver(const Adapter& adapter, const WGPULimits& limits,
                 std::span<const WGPUFeatureName> features, Target target)
        : target_(std::move(target)),
          gpu_(adapter.handle.get(), limits, features),
          queue_(gpu_, limits, adapter.type == WGPUAdapterType_CPU),
          has_own_memory_(adapter.type == WGPUAdapterType_DiscreteGPU) {
        os::finish_before(os::Teardown::early, [this] { queue_.synchronize(); });
    }

    const Target& target() const override { return target_; }
    bool is_asynchronous() const override { return true; }

    void* allocate(std::int64_t bytes) override {
        const os::ExitGuard guard = library().enter();
        if (WGPUBuffer buffer = create_buffer(bytes)) return buffer;
        queue_.synchronize();  // freed buffers last as long as the work that uses them
        return create_buffer(bytes);
    }
    void free(runtime::Memory memory) noexcept override {
        const BufferHandle released(static_cast<WGPUBuffer>(memory.handle));
        allocated_bytes_ -= memory.bytes;
    }

    void upload(runtime::Memory destination, const void* source) override {
        queue_.upload(destination, source);
    }
    void download(void* destination, runtime::Memory source) override {
        queue_.download(destination, source);
    }
    void clear(runtime::Memory memory) override { queue_.clear(memory); }
    void copy(runtime::Memory destination, runtime::Memory source) override {
        queue_.copy(destination, source);
    }

    std::unique_ptr<runtime::LoadedKernel> load(const runtime::KernelBinary& binary) override {
        return std::make_unique<WebGpuKernel>(queue_, create_pipeline(gpu_, binary));
    }

    void flush() override { queue_.flush(); }
    std::unique_ptr<runtime::Marker> mark() override {
        return std::make_unique<WebGpuMarker>(queue_);
    }
    void synchronize() override { queue_.synchronize(); }

private:
    // wgpu reports no lack of memory: when the adapter's own is full, it goes on into the host's
    // until the system kills the process. Memory that is shared with the host counts as available
    // until it is written, so its total is bounded too.
    bool has_room_for(std::int64_t bytes) const {
        const std::int64_t held = allocated_bytes_;
        if ((held + bytes) / bytes_between_looks == held / bytes_between_looks) return true;
        return bytes + host_reserve_bytes <= os::available_memory_bytes() &&
               (has_own_memory_ || held + bytes + host_reserve_bytes <= os::memory_bytes());
    }

    WGPUBuffer create_buffer(std::int64_t bytes) {
        constexpr WGPUBufferUsage usage =
            WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst;
        BufferHandle buffer = has_room_for(bytes) ? gpu_.create_buffer(bytes, usage) : nullptr;
        if (buffer) allocated_bytes_ += bytes;
        return buffer.release();
    }

    Target target_;
    Gpu gpu_;
    Queue queue_;
    bool has_own_memory_;
    std::atomic<std::int64_t> allocated_bytes_ = 0;
};

}  // namespace

std::unique_ptr<runtime::Driver> make_driver(const Adapter& adapter, const WGPULimits& limits,
                                             std::span<const WGPUFeatureName> features,
                                             Target target) {
    return std::make_unique<WebGpuDriver>(adapter, limits, features, std::move(target));
}

}  // namespace fusile::webgpu
