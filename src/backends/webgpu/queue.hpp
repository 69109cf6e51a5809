#pragma once

#include <atomic>
#include <chrono>
#include <vector>

#include "backends/webgpu/gpu.hpp"
#include "runtime/driver.hpp"

namespace fusile::webgpu {

struct Pipeline {
    Held<WGPUBindGroupLayout, wgpuBindGroupLayoutRelease> layout;
    Held<WGPUComputePipeline, wgpuComputePipelineRelease> pipeline;
};

/// A device's work, in order. A submission costs as much as many launches, so they are gathered
/// into one until something needs them started. Thread-safe.
class Queue {
public:
    Queue(const Gpu& gpu, const WGPULimits& limits, bool runs_on_host);

    void launch(const Pipeline& pipeline, const runtime::Launch& launch);
    void clear(runtime::Memory memory);
    void copy(runtime::Memory destination, runtime::Memory source);
    void upload(runtime::Memory destination, const void* source);
    void download(void* destination, runtime::Memory source);

    void flush();
    void synchronize();
    /// Returns how many submissions there have been, which `has_finished` takes.
    std::int64_t submit_all();
    bool has_finished(std::int64_t submissions);

private:
    using Clock = std::chrono::steady_clock;

    /// For commands other than launches, which go in a pass.
    WGPUCommandEncoder encoder();
    WGPUComputePassEncoder pass();
    void submit();
    void wait();

    const Gpu& gpu_;
    std::chrono::milliseconds polling_time_;
    std::int64_t max_groups_along_axis_;
    std::int64_t argument_alignment_;
    os::Mutex mutex_;
    Held<WGPUQueue, wgpuQueueRelease> queue_;
    BufferHandle uniforms_;
    BufferHandle readable_;  // where downloads pass through
    /// Of the gathered launches, as the uniform buffer gets them.
    std::vector<std::uint64_t> arguments_;
    std::int64_t gathered_ = 0;  // launches
    std::int64_t submissions_ = 0;
    std::int64_t submitted_since_idle_ = 0;
    std::atomic<int> unfinished_submissions_ = 0;  // as of the last poll
    Clock::time_point next_look_;
    Held<WGPUCommandEncoder, wgpuCommandEncoderRelease> encoder_;
    Held<WGPUComputePassEncoder, wgpuComputePassEncoderRelease> pass_;
};

}  // namespace fusile::webgpu
