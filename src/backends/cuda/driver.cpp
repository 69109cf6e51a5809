#include "backends/cuda/driver.hpp"

#include <utility>

#include "backends/cuda/graphs.hpp"
#include "backends/cuda/kernel.hpp"
#include "backends/cuda/libraries.hpp"
#include "core/error.hpp"

namespace fusile::cuda {
namespace {

class CudaMarker final : public runtime::Marker {
public:
    explicit CudaMarker(Queue queue, unsigned flags = untimed_event) : context_(queue.context) {
        const ContextScope cuda(context_);
        cuda->check(cuda->create_event(&event_, flags), "create an event");
        const Result recorded = cuda->record_event(event_, queue.stream);
        if (recorded != success) cuda->destroy_event(event_);
        cuda->check(recorded, "record an event");
    }
    ~CudaMarker() override {
        release_in(context_, [&](const ContextScope& cuda) { cuda->destroy_event(event_); });
    }
    CudaMarker(const CudaMarker&) = delete;
    CudaMarker& operator=(const CudaMarker&) = delete;

    bool is_reached() const override {
        const ContextScope cuda(context_);
        const Result result = cuda->query_event(event_);
        if (result != not_ready) cuda->check(result, "finish its work");
        return result == success;
    }
    void wait() const override {
        const ContextScope cuda(context_);
        cuda->check(cuda->wait_for_event(event_), "finish its work");
    }
    void* native_handle() const override { return event_; }

private:
    Context context_;
    Event event_ = nullptr;
};

class CudaStamp final : public runtime::Stamp {
public:
    explicit CudaStamp(Queue queue) : context_(queue.context), marker_(queue, timed_event) {}

    double seconds_since(const Stamp& earlier) const override {
        marker_.wait();
        const auto event = [](const CudaStamp& stamp) {
            return static_cast<Event>(stamp.marker_.native_handle());
        };
        const ContextScope cuda(context_);
        float milliseconds = 0;
        cuda->check(cuda->time_between(&milliseconds, event(static_cast<const CudaStamp&>(earlier)),
                                       event(*this)),
                    "time its work");
        return milliseconds * 1e-3;
    }

private:
    Context context_;
    CudaMarker marker_;
};

// A device stays open to the end of the process, and so does all that is opened here.
Context primary_context(int device) {
    Context context = nullptr;
    driver_api().check(driver_api().retain_context(&context, device), "open the device");
    return context;
}

Queue own_queue(int device) {
    Queue queue{primary_context(device)};
    const ContextScope cuda(queue.context);
    cuda->check(cuda->create_stream(&queue.stream, non_blocking_stream), "create a stream");
    return queue;
}

Queue programs_queue(int device, const NativeHandles& handles) {
    Queue queue{static_cast<Context>(handles.context), static_cast<Stream>(handles.stream)};
    // The default stream has no context on a thread that has not used CUDA yet.
    if (queue.context == nullptr &&
        driver_api().context_of_stream(queue.stream, &queue.context) != success)
        queue.context = primary_context(device);
    const ContextScope cuda(queue.context);
    int owner = 0;
    cuda->check(cuda->device_of_context(&owner), "find the context's device");
    if (owner != device) fail<DeviceError>("the stream or the context belongs to cuda:{}", owner);
    return queue;
}

class CudaDriver final : public runtime::Driver {
public:
    CudaDriver(Queue queue, Target target)
        : target_(std::move(target)),
          context_(queue.context),
          stream_(queue.stream),
          cublas_(make_cublas(queue)),
          cudnn_(make_cudnn(queue)) {}

    const Target& target() const override { return target_; }
    bool is_asynchronous() const override { return true; }

    void* allocate(std::int64_t bytes) override {
        const ContextScope cuda(context_);
        DevicePointer address = nullptr;
        const Result result = cuda->allocate(&address, bytes);
        if (result == out_of_memory) return nullptr;
        cuda->check(result, "allocate memory");
        return address;
    }

    void free(runtime::Memory memory) noexcept override {
        release_in(context_, [&](const ContextScope& cuda) {
            cuda->synchronize(stream_);
            cuda->free(memory.handle);
        });
    }

    void upload(runtime::Memory destination, const void* source) override {
        const ContextScope cuda(context_);
        cuda->check(cuda->upload(destination.handle, source, destination.bytes, stream_),
                    "copy to the device");
        synchronize();  // if the source is page-locked, the copy may not have read it yet
    }

    void download(void* destination, runtime::Memory source) override {
        const ContextScope cuda(context_);
        cuda->check(cuda->download(destination, source.handle, source.bytes, stream_),
                    "copy from the device");
        synchronize();
    }

    void clear(runtime::Memory memory) override {
        const ContextScope cuda(context_);
        cuda->check(cuda->fill(memory.handle, 0, memory.bytes, stream_), "clear memory");
    }

    std::unique_ptr<runtime::LoadedKernel> load(const runtime::KernelBinary& binary) override {
        return std::make_unique<CudaKernel>(Queue{context_, stream_}, binary);
    }

    std::unique_ptr<runtime::PreparedCall> prepare(const runtime::LibraryCall& call) override {
        if (const auto* matmul = std::get_if<runtime::MatmulCall>(&call))
            return cublas_->prepare(*matmul);
        return cudnn_->prepare(std::get<runtime::ConvCall>(call));
    }

    std::unique_ptr<runtime::Recording> start_recording() override {
        return make_recording({context_, stream_});
    }

    bool has_channels() const override { return has_nccl(); }

    std::unique_ptr<runtime::Channel> open_channel(runtime::Transport& host) override {
        return open_nccl({context_, stream_}, host);
    }

    bool has_addresses() const override { return true; }

    bool can_reach(const void* address) const override {
        const ContextScope cuda(context_);
        const void* on_device = nullptr;
        return cuda->pointer_attribute(&on_device, address_on_device, address) == success &&
               on_device == address;
    }

    NativeHandles native_handles() const override { return {context_, stream_}; }

    void make_wait(void* stream) override {
        const CudaMarker marker({context_, stream_});
        const ContextScope cuda(context_);
        cuda->check(cuda->make_stream_wait(static_cast<Stream>(stream),
                                           static_cast<Event>(marker.native_handle()), 0),
                    "make a stream wait");
    }

    void synchronize_all_streams() override {
        const ContextScope cuda(context_);
        cuda->check(cuda->synchronize_context(), "finish its work");
    }

    void copy(runtime::Memory destination, runtime::Memory source) override {
        const ContextScope cuda(context_);
        cuda->check(cuda->copy(destination.handle, source.handle, source.bytes, stream_),
                    "copy memory");
    }

    std::unique_ptr<runtime::Marker> mark() override {
        return std::make_unique<CudaMarker>(Queue{context_, stream_});
    }

    std::unique_ptr<runtime::Stamp> stamp() override {
        return std::make_unique<CudaStamp>(Queue{context_, stream_});
    }

    void synchronize() override {
        const ContextScope cuda(context_);
        cuda->check(cuda->synchronize(stream_), "finish its work");
    }

private:
    Target target_;
    Context context_;
    Stream stream_;
    std::unique_ptr<Library<runtime::MatmulCall>> cublas_;
    std::unique_ptr<Library<runtime::ConvCall>> cudnn_;
};

}  // namespace

std::unique_ptr<runtime::Driver> make_driver(int device, Target target,
                                             const std::optional<NativeHandles>& handles) {
    return std::make_unique<CudaDriver>(
        handles ? programs_queue(device, *handles) : own_queue(device), std::move(target));
}

}  // namespace fusile::cuda
