#include "backends/opencl/driver.hpp"

#include <set>
#include <utility>

#include "base/os/owned.hpp"
#include "base/types/error.hpp"

namespace fusile::opencl {
namespace {

template <class Handle, auto release>
using Held = Owned<Handle, os::ReleaseIfUsable<library, release>{}>;

/// The driver, behind its lock.
class Queue {
public:
    /// The driver, for one thread alone while this lives.
    class Turn {
    public:
        explicit Turn(const Queue& queue) : lock_(queue.mutex_), driver_(queue.driver_) {}
        const Driver* operator->() const { return &driver_; }

    private:
        os::ExitGuard guard_ = library().enter();
        std::lock_guard<os::Mutex> lock_;
        const Driver& driver_;
    };

    explicit Queue(cl_device_id device) {
        const Result opened = driver_.open(device);
        if (!opened) driver_.close();
        check(opened);
    }
    ~Queue() {
        library().if_usable([&] { driver_.close(); });
    }
    Queue(const Queue&) = delete;
    Queue& operator=(const Queue&) = delete;

    Turn take() const { return Turn(*this); }
    /// For loading kernels, which needs no turn.
    const Driver& loader() const { return driver_; }

private:
    mutable os::Mutex mutex_;
    Driver driver_;
};

// PoCL's threads add exit handlers as they compile, at times that no guard sees. If a thread other
// than the main one exits, only its own variables are sure to go before those.
void finish_when_this_thread_ends(const Queue& queue) {
    struct UsedQueues {
        ~UsedQueues() {
            library().if_usable([&] {
                for (const Queue* each : all) each->take()->wait();
            });
            has_ended() = true;
        }

        static bool& has_ended() {
            thread_local bool flag = false;
            return flag;
        }

        std::set<const Queue*> all;  // no device is ever closed
    };
    if (UsedQueues::has_ended()) return;
    thread_local UsedQueues used;
    used.all.insert(&queue);
}

class OpenClKernel final : public runtime::LoadedKernel {
public:
    OpenClKernel(const Queue& queue, const Kernel& kernel) : queue_(queue), kernel_(kernel) {}
    ~OpenClKernel() override {
        library().if_usable([&] { Driver::unload(kernel_); });
    }
    OpenClKernel(const OpenClKernel&) = delete;
    OpenClKernel& operator=(const OpenClKernel&) = delete;

    void launch(const Launch& launch) const override {
        finish_when_this_thread_ends(queue_);
        // The turn also guards the arguments, which the kernel keeps.
        const Queue::Turn turn = queue_.take();
        const Result result = turn->launch(kernel_, launch);
        if (result.code == CL_INVALID_WORK_GROUP_SIZE) {
            fail<DeviceError>(
                "OpenCL's driver allows this kernel groups of {}, and it has groups of {}",
                largest_group_of(kernel_.handle, turn->device()), kernel_.group_size);
        }
        check(result);
    }

private:
    const Queue& queue_;
    Kernel kernel_;
};

class OpenClMarker final : public runtime::Marker {
public:
    explicit OpenClMarker(const Queue& queue) : queue_(queue) {
        const Queue::Turn turn = queue.take();
        cl_event event = nullptr;
        check(clEnqueueMarkerWithWaitList(turn->queue(), 0, nullptr, &event), "record an event");
        event_.reset(event);
        check(turn->flush());
    }

    bool is_reached() const override {
        const Queue::Turn turn = queue_.take();
        cl_int state = CL_COMPLETE;
        check(clGetEventInfo(event_.get(), CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state,
                             nullptr),
              "ask about an event");
        if (state < CL_COMPLETE) check(state, "finish its work");
        return state == CL_COMPLETE;
    }

    void wait() const override {
        const Queue::Turn turn = queue_.take();
        cl_event event = event_.get();
        check(clWaitForEvents(1, &event), "finish its work");
    }

private:
    const Queue& queue_;
    Held<cl_event, clReleaseEvent> event_;
};

class OpenClDriver final : public runtime::Driver {
public:
    OpenClDriver(cl_device_id device, Target target) : target_(std::move(target)), queue_(device) {
        os::finish_before(os::Teardown::early, [this] { queue_.take()->wait(); });
    }

    const Target& target() const override { return target_; }
    bool is_asynchronous() const override { return true; }

    void* allocate(std::int64_t bytes) override {
        void* handle = nullptr;
        const Result result = queue_.take()->allocate(bytes, handle);
        if (result.status != FUSILE_MEMORY_ERROR) check(result);
        return handle;
    }

    void free(Memory memory) noexcept override {
        library().if_usable([&] {
            queue_.take()->wait();  // so that the room is really there for the next allocation
            opencl::Driver::free(memory.handle);
        });
    }

    void upload(Memory destination, const void* source) override {
        check(queue_.take()->upload(destination, source));
    }
    void download(void* destination, Memory source) override {
        check(queue_.take()->download(destination, source));
    }
    void clear(Memory memory) override { check(queue_.take()->clear(memory)); }
    void copy(Memory destination, Memory source) override {
        check(queue_.take()->copy(destination, source));
    }

    std::unique_ptr<runtime::LoadedKernel> load(const runtime::KernelBinary& binary) override {
        return std::move(load_all({&binary, 1}).front());
    }

    std::vector<std::unique_ptr<runtime::LoadedKernel>> load_all(
        std::span<const runtime::KernelBinary> binaries) override {
        if (binaries.empty()) return {};
        const os::ExitGuard guard = library().enter();
        std::vector<KernelCode> codes;
        for (const runtime::KernelBinary& binary : binaries) codes.push_back(code_of(binary));
        std::vector<Kernel> kernels(codes.size());
        cl_program refused = nullptr;
        const Result result = queue_.loader().load(codes, kernels, &refused);
        std::vector<std::unique_ptr<runtime::LoadedKernel>> loaded;
        for (const Kernel& kernel : kernels)
            loaded.push_back(std::make_unique<OpenClKernel>(queue_, kernel));
        if (const Held<cl_program, clReleaseProgram> program{refused}) {
            fail<CompileError>("OpenCL could not compile a kernel:\n{}",
                               query_text(clGetProgramBuildInfo, refused, queue_.loader().device(),
                                          CL_PROGRAM_BUILD_LOG));
        }
        check(result);
        return loaded;
    }

    void flush() override { check(queue_.take()->flush()); }
    std::unique_ptr<runtime::Marker> mark() override {
        return std::make_unique<OpenClMarker>(queue_);
    }
    void synchronize() override { check(queue_.take()->wait()); }

private:
    Target target_;
    Queue queue_;
};

}  // namespace

std::unique_ptr<runtime::Driver> make_driver(cl_device_id device, Target target) {
    return std::make_unique<OpenClDriver>(device, std::move(target));
}

}  // namespace fusile::opencl
