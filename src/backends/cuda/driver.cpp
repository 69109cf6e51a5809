#include "backends/cuda/driver.hpp"

#include <atomic>
#include <map>
#include <utility>

#include "backends/cuda/compiler.hpp"
#include "backends/cuda/graphs.hpp"
#include "backends/cuda/kernel.hpp"
#include "backends/cuda/libraries.hpp"
#include "backends/cuda/nccl.hpp"
#include "base/types/error.hpp"

namespace fusile::cuda {
namespace {

class CudaMarker final : public runtime::Marker {
public:
    CudaMarker(Context context, Stream stream, unsigned flags = untimed_event) : context_(context) {
        const ContextScope cuda(context_);
        check(cuda->create_event(&event_, flags), "create an event");
        const Code recorded = cuda->record_event(event_, stream);
        if (recorded != success) cuda->destroy_event(event_);
        check(recorded, "record an event");
    }
    ~CudaMarker() override {
        release_in(context_, [&](const ContextScope& cuda) { cuda->destroy_event(event_); });
    }
    CudaMarker(const CudaMarker&) = delete;
    CudaMarker& operator=(const CudaMarker&) = delete;

    bool is_reached() const override {
        const ContextScope cuda(context_);
        const Code result = cuda->query_event(event_);
        if (result != not_ready) check(result, "finish its work");
        return result == success;
    }
    void wait() const override {
        const ContextScope cuda(context_);
        check(cuda->wait_for_event(event_), "finish its work");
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
        check(cuda->time_between(&milliseconds, event(static_cast<const CudaStamp&>(earlier)),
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
        check(retain_primary_context(driver_api(), device, context));
        os::close_before_exit_handlers(os::Teardown::by_handler);
        retained[device] = context;
    }
    return retained[device];
}

class CudaDriver final : public runtime::Driver {
public:
    CudaDriver(Target target, int device) : target_(std::move(target)), device_(device) {}
    CudaDriver(Target target, Context context, Stream adopted)
        : target_(std::move(target)), opened_(new Opened{Queue(context, adopted)}) {}
    ~CudaDriver() override { delete opened_.load(); }
    CudaDriver(const CudaDriver&) = delete;
    CudaDriver& operator=(const CudaDriver&) = delete;

    const Target& target() const override { return target_; }
    bool is_asynchronous() const override { return true; }

    void* allocate(std::int64_t bytes) override {
        const ContextScope cuda(context());
        void* address = nullptr;
        const Result result = queue().driver(cuda).allocate(bytes, address);
        if (result.status == FUSILE_MEMORY_ERROR) return nullptr;
        check(result);
        return address;
    }

    void free(Memory memory) noexcept override {
        release_in(context(), [&](const ContextScope& cuda) {
            queue().finish(cuda);
            queue().driver(cuda).free(memory.handle);
        });
    }

    // These two wait outside their turn, so that other threads can go on adding work.
    void upload(Memory destination, const void* source) override {
        check(Queue::Turn(queue()).driver().start_upload(destination, source));
        synchronize();  // if the source is page-locked, the copy may not have read it yet
    }

    void download(void* destination, Memory source) override {
        check(Queue::Turn(queue()).driver().start_download(destination, source));
        synchronize();
    }

    void clear(Memory memory) override { check(Queue::Turn(queue()).driver().clear(memory)); }

    void copy(Memory destination, Memory source) override {
        check(Queue::Turn(queue()).driver().copy(destination, source));
    }

    std::unique_ptr<runtime::LoadedKernel> load(const runtime::KernelBinary& binary) override {
        return std::make_unique<CudaKernel>(queue(), binary);
    }

    std::unique_ptr<runtime::PreparedCall> prepare(const runtime::LibraryCall& call) override {
        return opened().libraries.prepare(call);
    }

    bool prefers_kernels(const runtime::LibraryCall& call) const override {
        const auto* attention = std::get_if<runtime::AttentionCall>(&call);
        return attention != nullptr &&
               !CudnnAttention::is_worthwhile(*attention, capability_of(target_.architecture));
    }

    bool has_recordings() const override { return true; }

    std::unique_ptr<runtime::Recording> start_recording() override {
        return make_recording(queue());
    }

    bool has_channels() const override { return has_nccl(); }

    std::unique_ptr<runtime::DeviceChannel> open_channel(runtime::Transport& host) override {
        return open_nccl(queue(), host);
    }

    bool has_addresses() const override { return true; }

    bool can_reach(const void* address) const override {
        const ContextScope cuda(context());
        const void* on_device = nullptr;
        return cuda->pointer_attribute(&on_device, address_on_device, address) == success &&
               on_device == address;
    }

    NativeHandles native_handles() const override { return {context(), queue().stream()}; }

    runtime::Readers make_wait(void* stream) override {
        auto* const waiting = static_cast<Stream>(stream);
        const Queue::Turn cuda(queue());
        if (waiting == cuda.stream() && waiting != per_thread_stream)
            return runtime::Readers::own_stream;
        order(cuda, cuda.stream(), waiting);
        const bool is_default = waiting == nullptr || waiting == legacy_stream;
        return is_default && !queue().is_adopted() ? runtime::Readers::default_stream
                                                   : runtime::Readers::other_streams;
    }

    void wait_for_stream(void* stream) override {
        const Queue::Turn cuda(queue());
        order(cuda, static_cast<Stream>(stream), cuda.stream());
    }

    bool follow_default_stream() noexcept override {
        bool follows = false;
        release_in(context(), [&](const ContextScope& /*cuda*/) {
            wait_for_stream(legacy_stream);
            follows = true;
        });
        return follows;
    }

    void synchronize_all_streams() override {
        const ContextScope cuda(context());
        check(cuda->synchronize_context(), "finish its work");
    }

    void move_to_stream(void* stream) override { queue().move_to(static_cast<Stream>(stream)); }

    void finish_own_work() override {
        const ContextScope cuda(context());
        check(queue().finish(cuda));
    }

    bool is_idle() noexcept override { return opened_ == nullptr || queue().is_idle(); }

    std::unique_ptr<runtime::Marker> mark() override {
        const Queue::Turn cuda(queue());
        return std::make_unique<CudaMarker>(context(), cuda.stream());
    }

    std::unique_ptr<runtime::Stamp> stamp() override {
        const Queue::Turn cuda(queue());
        return std::make_unique<CudaStamp>(context(), cuda.stream());
    }

    void synchronize() override { queue().synchronize(); }

private:
    struct Opened {
        Queue queue;
        Libraries libraries{queue};
    };

    // A context takes hundreds of megabytes of the GPU, so one that is only listed gets none.
    Opened& opened() const {
        if (Opened* const ready = opened_) return *ready;
        const os::ExitGuard guard = library().enter();
        const std::lock_guard lock(opening_);
        if (opened_ == nullptr) opened_ = new Opened{Queue(primary_context(device_))};
        return *opened_;
    }
    Queue& queue() const { return opened().queue; }
    Context context() const { return queue().context(); }

    // What is put on `later` from now on waits for what `earlier` has now.
    void order(const ContextScope& cuda, Stream earlier, Stream later) const {
        const CudaMarker marker(context(), earlier);
        check(cuda->make_stream_wait(later, static_cast<Event>(marker.native_handle()), 0),
              "make a stream wait");
    }

    Target target_;
    int device_ = 0;
    mutable os::Mutex opening_;
    mutable std::atomic<Opened*> opened_ = nullptr;
};

}  // namespace

NativeHandles with_context(int device, const NativeHandles& handles) {
    auto* context = static_cast<Context>(handles.context);
    if (context == nullptr) context = context_of(driver_api(), static_cast<Stream>(handles.stream));
    if (context == nullptr) context = primary_context(device);
    const ContextScope cuda(context);
    int owner = 0;
    check(cuda->device_of_context(&owner), "find the context's device");
    if (owner != device) fail<DeviceError>("the stream or the context belongs to cuda:{}", owner);
    return {context, handles.stream};
}

std::unique_ptr<runtime::Driver> make_driver(int device, Target target,
                                             const std::optional<NativeHandles>& handles) {
    if (!handles) return std::make_unique<CudaDriver>(std::move(target), device);
    return std::make_unique<CudaDriver>(std::move(target), static_cast<Context>(handles->context),
                                        static_cast<Stream>(handles->stream));
}

}  // namespace fusile::cuda
