#include "backends/opencl/driver.hpp"

#include <set>
#include <utility>

#include "base/os/owned.hpp"
#include "base/types/error.hpp"

namespace fusile::opencl {
namespace {

template <class Handle, auto release>
using Held = Owned<Handle, os::ReleaseIfUsable<library, release>{}>;

cl_mem buffer_of(runtime::Memory memory) { return static_cast<cl_mem>(memory.handle); }

// The specification lets threads share a queue, but NVIDIA's driver crashes if they do.
class Queue {
public:
    /// The queue, for one thread alone while this lives.
    class Turn {
    public:
        explicit Turn(const Queue& queue) : lock_(queue.mutex_), handle_(queue.handle_.get()) {}
        operator cl_command_queue() const { return handle_; }

    private:
        os::ExitGuard guard_ = library().enter();
        std::lock_guard<os::Mutex> lock_;
        cl_command_queue handle_;
    };

    Queue(cl_context context, cl_device_id device) {
        cl_int status = CL_SUCCESS;
        handle_.reset(clCreateCommandQueue(context, device, 0, &status));
        check(status, "create a queue");
    }

    Turn take() const { return Turn(*this); }

private:
    mutable os::Mutex mutex_;
    Held<cl_command_queue, clReleaseCommandQueue> handle_;
};

// PoCL's threads add exit handlers as they compile, at times that no guard sees. If a thread other
// than the main one exits, only its own variables are sure to go before those.
void finish_when_this_thread_ends(const Queue& queue) {
    struct UsedQueues {
        ~UsedQueues() {
            library().if_usable([&] {
                for (const Queue* each : all) clFinish(each->take());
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
    OpenClKernel(const Queue& queue, cl_program program, const runtime::KernelBinary& binary)
        : queue_(queue), group_size_(binary.group_size) {
        cl_int status = CL_SUCCESS;
        kernel_.reset(clCreateKernel(program, binary.entry.c_str(), &status));
        check(status, "find a kernel in its program");
    }

    void launch(const runtime::Launch& launch) const override {
        finish_when_this_thread_ends(queue_);
        // It also guards the arguments, which the kernel keeps.
        const Queue::Turn queue = queue_.take();
        cl_uint place = 0;
        const auto pass = [&](std::size_t size, const void* value) {
            check(clSetKernelArg(kernel_.get(), place++, size, value), "pass an argument");
        };
        for (const runtime::Memory& memory : launch.buffers)
            pass(sizeof memory.handle, &memory.handle);
        for (const std::uint64_t& argument : launch.arguments) pass(sizeof argument, &argument);
        const std::size_t invocations = launch.groups * group_size_;
        check(clEnqueueNDRangeKernel(queue, kernel_.get(), 1, nullptr, &invocations, &group_size_,
                                     0, nullptr, nullptr),
              "launch a kernel");
    }

private:
    const Queue& queue_;
    std::size_t group_size_;
    Held<cl_kernel, clReleaseKernel> kernel_;
};

class OpenClMarker final : public runtime::Marker {
public:
    explicit OpenClMarker(const Queue& queue) : queue_(queue) {
        const Queue::Turn turn = queue.take();
        cl_event event = nullptr;
        check(clEnqueueMarkerWithWaitList(turn, 0, nullptr, &event), "record an event");
        event_.reset(event);
        check(clFlush(turn), "start its work");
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

cl_context create_context(cl_device_id device) {
    cl_int status = CL_SUCCESS;
    cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status);
    check(status, "open the device");
    return context;
}

class OpenClDriver final : public runtime::Driver {
public:
    OpenClDriver(cl_device_id device, Target target)
        : device_(device),
          target_(std::move(target)),
          context_(create_context(device)),
          queue_(context_.get(), device) {
        if ((query<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG) &
             CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0) {
            build_options_ += " -cl-fp32-correctly-rounded-divide-sqrt";
        }
        // Without it PoCL allocates at the first use, and aborts if it cannot.
        if ((query<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0)
            buffer_flags_ |= CL_MEM_ALLOC_HOST_PTR;
        os::finish_before(os::Teardown::early, [this] { clFinish(queue_.take()); });
    }

    const Target& target() const override { return target_; }
    bool is_asynchronous() const override { return true; }

    void* allocate(std::int64_t bytes) override {
        const Queue::Turn queue = queue_.take();
        cl_int status = CL_SUCCESS;
        cl_mem buffer = clCreateBuffer(context_.get(), buffer_flags_, bytes, nullptr, &status);
        Held<cl_mem, clReleaseMemObject> held(buffer);
        // Drivers put off the real allocation, and would report its failure at some later launch.
        if (status == CL_SUCCESS) {
            status = clEnqueueMigrateMemObjects(
                queue, 1, &buffer, CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, nullptr, nullptr);
        }
        if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY)
            return nullptr;
        check(status, "allocate memory");
        return held.release();
    }

    void free(runtime::Memory memory) noexcept override {
        library().if_usable([&] {
            clFinish(queue_.take());  // so that the room is really there for the next allocation
            clReleaseMemObject(buffer_of(memory));
        });
    }

    void upload(runtime::Memory destination, const void* source) override {
        check(clEnqueueWriteBuffer(queue_.take(), buffer_of(destination), CL_TRUE, 0,
                                   destination.bytes, source, 0, nullptr, nullptr),
              "copy to the device");
    }

    void download(void* destination, runtime::Memory source) override {
        check(clEnqueueReadBuffer(queue_.take(), buffer_of(source), CL_TRUE, 0, source.bytes,
                                  destination, 0, nullptr, nullptr),
              "copy from the device");
    }

    void clear(runtime::Memory memory) override {
        const cl_uchar zero = 0;
        check(clEnqueueFillBuffer(queue_.take(), buffer_of(memory), &zero, sizeof zero, 0,
                                  memory.bytes, 0, nullptr, nullptr),
              "clear memory");
    }

    void copy(runtime::Memory destination, runtime::Memory source) override {
        check(clEnqueueCopyBuffer(queue_.take(), buffer_of(source), buffer_of(destination), 0, 0,
                                  source.bytes, 0, nullptr, nullptr),
              "copy memory");
    }

    std::unique_ptr<runtime::LoadedKernel> load(const runtime::KernelBinary& binary) override {
        return std::move(load_all({&binary, 1}).front());
    }

    // As one program, because a compiler can take longer over its own headers than over a kernel.
    std::vector<std::unique_ptr<runtime::LoadedKernel>> load_all(
        std::span<const runtime::KernelBinary> binaries) override {
        if (binaries.empty()) return {};
        const os::ExitGuard guard = library().enter();
        std::vector<std::unique_ptr<runtime::LoadedKernel>> loaded(binaries.size());
        for (const bool flushes : {false, true}) {
            std::string source;
            for (const runtime::KernelBinary& binary : binaries) {
                if (binary.flushes_subnormals == flushes) source += binary.code;
            }
            if (source.empty()) continue;
            const auto program = build(source, flushes);
            for (std::size_t i = 0; i < binaries.size(); ++i) {
                if (binaries[i].flushes_subnormals == flushes)
                    loaded[i] = std::make_unique<OpenClKernel>(queue_, program.get(), binaries[i]);
            }
        }
        return loaded;
    }

    void flush() override { check(clFlush(queue_.take()), "start its work"); }
    std::unique_ptr<runtime::Marker> mark() override {
        return std::make_unique<OpenClMarker>(queue_);
    }
    void synchronize() override { check(clFinish(queue_.take()), "finish its work"); }

private:
    Held<cl_program, clReleaseProgram> build(const std::string& source,
                                             bool flushes_subnormals) const {
        const char* text = source.c_str();
        cl_int status = CL_SUCCESS;
        Held<cl_program, clReleaseProgram> program(
            clCreateProgramWithSource(context_.get(), 1, &text, nullptr, &status));
        check(status, "take a kernel's source");
        const std::string options =
            build_options_ + (flushes_subnormals ? " -cl-denorms-are-zero" : "");
        status = clBuildProgram(program.get(), 1, &device_, options.c_str(), nullptr, nullptr);
        if (status == CL_BUILD_PROGRAM_FAILURE) {
            fail<CompileError>(
                "OpenCL could not compile a kernel:\n{}",
                query_text(clGetProgramBuildInfo, program.get(), device_, CL_PROGRAM_BUILD_LOG));
        }
        check(status, "compile a kernel");
        return program;
    }

    cl_device_id device_;
    Target target_;
    cl_mem_flags buffer_flags_ = CL_MEM_READ_WRITE;
    std::string build_options_ = "-cl-std=CL1.2 -w";
    Held<cl_context, clReleaseContext> context_;
    Queue queue_;
};

}  // namespace

std::unique_ptr<runtime::Driver> make_driver(cl_device_id device, Target target) {
    return std::make_unique<OpenClDriver>(device, std::move(target));
}

}  // namespace fusile::opencl
