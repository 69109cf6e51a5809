#include "backends/webgpu/queue.hpp"

#include <algorithm>
#include <cstring>

#include "base/types/error.hpp"
#include "base/types/shape.hpp"
#include "compile/wgsl_target.hpp"

namespace fusile::webgpu {
namespace {

constexpr std::int64_t uniform_bytes = 64 << 10;
// Past this, the lateness of a blocking wait matters less than the core that polling takes.
constexpr int max_polling_milliseconds = 200;
// Asking whether the device is idle costs as much as a launch.
constexpr std::chrono::microseconds time_between_looks{100};
// Copies go through staging memory in pieces of this size, so that a large one needs little of it.
constexpr std::int64_t piece_bytes = 16 << 20;
// Copies are of whole words, and arrays of whole vectors. Every block has room for either.
constexpr std::int64_t word_bytes = 4;
constexpr std::int64_t vector_bytes = 16;

WGPUBuffer buffer_of(runtime::Memory memory) { return static_cast<WGPUBuffer>(memory.handle); }

/// The queue, for one thread alone while this lives.
class Turn {
public:
    explicit Turn(os::Mutex& mutex) : lock_(mutex) {}

private:
    os::ExitGuard guard_ = library().enter();
    std::lock_guard<os::Mutex> lock_;
};

}  // namespace

Queue::Queue(const Gpu& gpu, const WGPULimits& limits, bool runs_on_host)
    : gpu_(gpu),
      polling_time_(runs_on_host ? 0 : max_polling_milliseconds),
      max_groups_along_axis_(limits.maxComputeWorkgroupsPerDimension),
      argument_alignment_(
          std::max<std::int64_t>(limits.minUniformBufferOffsetAlignment, vector_bytes)),
      queue_(wgpuDeviceGetQueue(gpu.device())),
      uniforms_(
          gpu.create_buffer(uniform_bytes, WGPUBufferUsage_Uniform | WGPUBufferUsage_CopyDst)),
      readable_(gpu.create_buffer(piece_bytes, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst)) {
    if (!uniforms_ || !readable_) throw DeviceError("the device has no free memory");
}

WGPUCommandEncoder Queue::encoder() {
    WGPUDevice device = gpu_.device();
    if (pass_) wgpuComputePassEncoderEnd(std::exchange(pass_, nullptr).get());
    if (!encoder_) encoder_.reset(wgpuDeviceCreateCommandEncoder(device, nullptr));
    return encoder_.get();
}

WGPUComputePassEncoder Queue::pass() {
    if (!pass_) pass_.reset(wgpuCommandEncoderBeginComputePass(encoder(), nullptr));
    return pass_.get();
}

void Queue::launch(const Pipeline& pipeline, const runtime::Launch& launch) {
    const Turn turn(mutex_);
    if (std::ssize(std::as_bytes(std::span(arguments_))) + compile::max_wgsl_launch_bytes >
        uniform_bytes)
        submit();
    const std::size_t offset = arguments_.size() * sizeof(std::uint64_t);
    const std::int64_t bytes =
        round_up(std::ssize(std::as_bytes(launch.arguments)) + 8, argument_alignment_);

    std::vector<WGPUBindGroupEntry> entries;
    const auto bind = [&](WGPUBuffer buffer, std::uint64_t start, std::uint64_t size) {
        entries.push_back({nullptr, static_cast<std::uint32_t>(entries.size()), buffer, start, size,
                           nullptr, nullptr});
    };
    bind(uniforms_.get(), offset, bytes);
    for (const runtime::Memory& memory : launch.buffers)
        bind(buffer_of(memory), 0, round_up(memory.bytes, vector_bytes));
    const WGPUBindGroupDescriptor description{
        nullptr, {}, pipeline.layout.get(), entries.size(), entries.data()};
    const Held<WGPUBindGroup, wgpuBindGroupRelease> bindings(
        wgpuDeviceCreateBindGroup(gpu_.device(), &description));
    gpu_.check("bind a kernel's buffers");

    ++gathered_;
    arguments_.push_back(launch.groups);
    arguments_.insert(arguments_.end(), launch.arguments.begin(), launch.arguments.end());
    arguments_.resize((offset + bytes) / sizeof(std::uint64_t));
    const std::int64_t rows = ceil_div(launch.groups, max_groups_along_axis_);
    wgpuComputePassEncoderSetPipeline(pass(), pipeline.pipeline.get());
    wgpuComputePassEncoderSetBindGroup(pass(), 0, bindings.get(), 0, nullptr);
    wgpuComputePassEncoderDispatchWorkgroups(pass(), ceil_div(launch.groups, rows), rows, 1);
}

void Queue::clear(runtime::Memory memory) {
    const Turn turn(mutex_);
    wgpuCommandEncoderClearBuffer(encoder(), buffer_of(memory), 0,
                                  round_up(memory.bytes, word_bytes));
}

void Queue::copy(runtime::Memory destination, runtime::Memory source) {
    const Turn turn(mutex_);
    wgpuCommandEncoderCopyBufferToBuffer(encoder(), buffer_of(source), 0, buffer_of(destination), 0,
                                         round_up(source.bytes, word_bytes));
}

// A write goes before the next submission, so whatever was gathered has to go first.
void Queue::upload(runtime::Memory destination, const void* source) {
    const Turn turn(mutex_);
    submit();
    const auto* bytes = static_cast<const std::byte*>(source);
    const std::int64_t whole = destination.bytes / word_bytes * word_bytes;
    for (std::int64_t start = 0; start < whole; start += piece_bytes) {
        if (start > 0) wait();
        wgpuQueueWriteBuffer(queue_.get(), buffer_of(destination), start, bytes + start,
                             std::min(piece_bytes, whole - start));
        gpu_.check("copy to the device");
        encoder();  // so that there is something to submit
    }
    if (whole == destination.bytes) return;
    std::uint32_t last = 0;
    std::memcpy(&last, bytes + whole, destination.bytes - whole);
    wgpuQueueWriteBuffer(queue_.get(), buffer_of(destination), whole, &last, sizeof last);
    gpu_.check("copy to the device");
}

void Queue::download(void* destination, runtime::Memory source) {
    const Turn turn(mutex_);
    for (std::int64_t start = 0; start < source.bytes; start += piece_bytes) {
        const std::int64_t bytes = std::min(piece_bytes, source.bytes - start);
        const std::int64_t padded = round_up(bytes, word_bytes);
        wgpuCommandEncoderCopyBufferToBuffer(encoder(), buffer_of(source), start, readable_.get(),
                                             0, padded);
        submit();

        std::optional<std::string> refusal = "it got no answer";
        WGPUBufferMapCallbackInfo answer{};
        answer.mode = WGPUCallbackMode_AllowSpontaneous;
        answer.userdata1 = &refusal;
        answer.callback = [](WGPUMapAsyncStatus status, WGPUStringView message, void* result,
                             void*) {
            *static_cast<std::optional<std::string>*>(result) =
                status == WGPUMapAsyncStatus_Success ? std::nullopt
                                                     : std::optional(text_of(message));
        };
        wgpuBufferMapAsync(readable_.get(), WGPUMapMode_Read, 0, padded, answer);
        wait();
        if (refusal) fail<DeviceError>("WebGPU could not copy from the device: {}", *refusal);
        std::memcpy(static_cast<std::byte*>(destination) + start,
                    wgpuBufferGetConstMappedRange(readable_.get(), 0, padded), bytes);
        wgpuBufferUnmap(readable_.get());
    }
}

// An idle device gets its work at once. A busy one gets batches that double, so that a long run of
// launches costs few submissions, and never more than half of it is held back.
void Queue::flush() {
    const Turn turn(mutex_);
    if (unfinished_submissions_ > 0 && Clock::now() >= next_look_) {
        wgpuDevicePoll(gpu_.device(), 0, nullptr);
        next_look_ = Clock::now() + time_between_looks;
    }
    if (unfinished_submissions_ == 0) submitted_since_idle_ = 0;
    if (gathered_ >= submitted_since_idle_) submit();
}

void Queue::synchronize() {
    const Turn turn(mutex_);
    wait();
}

std::int64_t Queue::submit_all() {
    const Turn turn(mutex_);
    submit();
    return submissions_;
}

bool Queue::has_finished(std::int64_t submissions) {
    const Turn turn(mutex_);
    wgpuDevicePoll(gpu_.device(), 0, nullptr);
    return submissions_ - unfinished_submissions_ >= submissions;
}

void Queue::submit() {
    gpu_.device();
    if (!encoder_) return;
    const Held<WGPUCommandBuffer, wgpuCommandBufferRelease> commands(
        wgpuCommandEncoderFinish(encoder(), nullptr));
    encoder_.reset();
    submitted_since_idle_ += std::exchange(gathered_, 0);
    if (!arguments_.empty()) {
        wgpuQueueWriteBuffer(queue_.get(), uniforms_.get(), 0, arguments_.data(),
                             arguments_.size() * sizeof(std::uint64_t));
        arguments_.clear();
    }
    gpu_.check("record its work");
    WGPUCommandBuffer handle = commands.get();
    wgpuQueueSubmit(queue_.get(), 1, &handle);

    // What `wgpuDevicePoll` returns does not tell whether the work is done.
    WGPUQueueWorkDoneCallbackInfo when_done{};
    when_done.mode = WGPUCallbackMode_AllowSpontaneous;
    when_done.userdata1 = &unfinished_submissions_;
    when_done.callback = [](WGPUQueueWorkDoneStatus, void* count, void*) {
        --*static_cast<std::atomic<int>*>(count);
    };
    ++submissions_;
    ++unfinished_submissions_;
    wgpuQueueOnSubmittedWorkDone(queue_.get(), when_done);
    next_look_ = Clock::now() + time_between_looks;
}

void Queue::wait() {
    submit();
    // A blocking wait can oversleep by milliseconds, so short ones poll.
    const Clock::time_point give_up = Clock::now() + polling_time_;
    do {
        wgpuDevicePoll(gpu_.device(), Clock::now() >= give_up ? 1 : 0, nullptr);
    } while (unfinished_submissions_ > 0);
    gpu_.check("finish its work");
}

}  // namespace fusile::webgpu
