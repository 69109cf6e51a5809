#include "backends/cuda/driver.hpp"

#include <map>
#include <utility>

#include "backends/cuda/graphs.hpp"
#include "backends/cuda/kernel.hpp"
#include "backends/cuda/libraries.hpp"
#include "base/types/error.hpp"

namespace fusile::cuda {
namespace {

class CudaMarker final : public runtime::Marker {
public:
    CudaMarker(Context context, Stream stream, unsigned flags = untimed_event) : context_(context) {
        const ContextScope cuda(context_);
        cuda->check(cuda->create_event(&event_, flags), "create an event");
        const Result recorded = cuda->record_event(event_, stream);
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
    CudaStamp(Context context, Stream stream)
        : context_(context), marker_(context, stream, timed_event) {}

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
    static os::Mutex mutex;
    static auto& retained = *new std::map<int, Context>;
    const std::lock_guard lock(mutex);
    if (!retained.contains(device)) {
        Context context = nullptr;
        driver_api().check(driver_api().retain_context(&context, device), "open the device");
        os::close_before_exit_handlers(os::Teardown::by_handler);
        retained[device] = context;
    }
    return retained[device];
}

class CudaDriver final : public runtime::Driver {
public:
    template <class... AdoptedStream>
    CudaDriver(Target target, Context context, AdoptedStream... stream)
        : target_(std::move(target)), context_(context), queue_(context, stream...) {}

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
            queue_.finish(cuda);
            cuda->free(memory.handle);
        });
    }

    void upload(runtime::Memory destination, const void* source) override {
        {
            const Queue::Turn cuda(queue_);
            cuda->check(cuda->upload(destination.handle, source, destination.bytes, cuda.stream()),
                        "copy to the device");
        }
        synchronize();  // if the source is page-locked, the copy may not have read it yet
    }

    void download(void* destination, runtime::Memory source) override {
        {
            const Queue::Turn cuda(queue_);
            cuda->check(cuda->download(destination, source.handle, source.bytes, cuda.stream()),
                        "copy from the device");
        }
        synchronize();
    }

    void clear(runtime::Memory memory) override {
        const Queue::Turn cuda(queue_);
        cuda->check(cuda->fill(memory.handle, 0, memory.bytes, cuda.stream()), "clear memory");
    }

    std::unique_ptr<runtime::LoadedKernel> load(const runtime::KernelBinary& binary) override {
        return std::make_unique<CudaKernel>(queue_, binary);
    }

    std::unique_ptr<runtime::PreparedCall> prepare(const runtime::LibraryCall& call) override {
        if (const auto* matmul = std::get_if<runtime::MatmulCall>(&call))
            return cublas_->prepare(*matmul);
        return cudnn_->prepare(std::get<runtime::ConvCall>(call));
    }

    std::unique_ptr<runtime::Recording> start_recording() override {
        return make_recording(queue_);
    }

    bool has_channels() const override { return has_nccl(); }

    std::unique_ptr<runtime::Channel> open_channel(runtime::Transport& host) override {
        return open_nccl(queue_, host);
    }

    bool has_addresses() const override { return true; }

    bool can_reach(const void* address) const override {
        const ContextScope cuda(context_);
        const void* on_device = nullptr;
        return cuda->pointer_attribute(&on_device, address_on_device, address) == success &&
               on_device == address;
    }

    NativeHandles native_handles() const override { return {context_, queue_.stream()}; }

    runtime::Readers make_wait(void* stream) override {
        auto* const waiting = static_cast<Stream>(stream);
        const Queue::Turn cuda(queue_);
        if (waiting == cuda.stream() && waiting != per_thread_stream)
            return runtime::Readers::own_stream;
        order(cuda, cuda.stream(), waiting);
        const bool is_default = waiting == nullptr || waiting == legacy_stream;
        return is_default && !queue_.is_adopted() ? runtime::Readers::default_stream
                                                  : runtime::Readers::other_streams;
    }

    void wait_for_stream(void* stream) override {
        const Queue::Turn cuda(queue_);
        order(cuda, static_cast<Stream>(stream), cuda.stream());
    }

    bool follow_default_stream() noexcept override {
        bool follows = false;
        release_in(context_, [&](const ContextScope& /*cuda*/) {
            wait_for_stream(legacy_stream);
            follows = true;
        });
        return follows;
    }

    void synchronize_all_streams() override {
        const ContextScope cuda(context_);
        cuda->check(cuda->synchronize_context(), "finish its work");
    }

    void move_to_stream(void* stream) override { queue_.move_to(static_cast<Stream>(stream)); }

    void finish_own_work() override {
        const ContextScope cuda(context_);
        cuda->check(queue_.finish(cuda), "finish its work");
    }

    bool is_idle() noexcept override { return queue_.is_idle(); }

    void copy(runtime::Memory destination, runtime::Memory source) override {
        const Queue::Turn cuda(queue_);
        cuda->check(cuda->copy(destination.handle, source.handle, source.bytes, cuda.stream()),
                    "copy memory");
    }

    std::unique_ptr<runtime::Marker> mark() override {
        const Queue::Turn cuda(queue_);
        return std::make_unique<CudaMarker>(context_, cuda.stream());
    }

    std::unique_ptr<runtime::Stamp> stamp() override {
        const Queue::Turn cuda(queue_);
        return std::make_unique<CudaStamp>(context_, cuda.stream());
    }

    void synchronize() override { queue_.synchronize(); }

private:
    // What is put on `later` from now on waits for what `earlier` has now.
    void order(const ContextScope& cuda, Stream earlier, Stream later) const {
        const CudaMarker marker(context_, earlier);
        cuda->check(cuda->make_stream_wait(later, static_cast<Event>(marker.native_handle()), 0),
                    "make a stream wait");
    }

    Target target_;
    Context context_;
    Queue queue_;
    std::unique_ptr<Library<runtime::MatmulCall>> cublas_ = make_cublas(queue_);
    std::unique_ptr<Library<runtime::ConvCall>> cudnn_ = make_cudnn(queue_);
};

}  // namespace

NativeHandles with_context(int device, const NativeHandles& handles) {
    auto* context = static_cast<Context>(handles.context);
    // The default stream has no context on a thread that has not used CUDA yet.
    if (context == nullptr &&
        driver_api().context_of_stream(static_cast<Stream>(handles.stream), &context) != success)
        context = primary_context(device);
    const ContextScope cuda(context);
    int owner = 0;
    cuda->check(cuda->device_of_context(&owner), "find the context's device");
    if (owner != device) fail<DeviceError>("the stream or the context belongs to cuda:{}", owner);
    return {context, handles.stream};
}

std::unique_ptr<runtime::Driver> make_driver(int device, Target target,
                                             const std::optional<NativeHandles>& handles) {
    if (!handles) return std::make_unique<CudaDriver>(std::move(target), primary_context(device));
    return std::make_unique<CudaDriver>(std::move(target), static_cast<Context>(handles->context),
                                        static_cast<Stream>(handles->stream));
}

}  // namespace fusile::cuda
