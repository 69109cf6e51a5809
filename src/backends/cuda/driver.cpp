#include "backends/cuda/driver.hpp"

#include <utility>
#include <vector>

#include <fusile/error.hpp>

#include "backends/cuda/driver_api.hpp"

namespace fusile::cuda {
namespace {

// Makes a context current for one call, and then gives the thread its own back.
class ContextScope {
public:
    explicit ContextScope(Context context) {
        api_.check(api_.push_context(context), "enter its context");
    }
    ~ContextScope() {
        Context popped = nullptr;
        api_.pop_context(&popped);
    }
    ContextScope(const ContextScope&) = delete;
    ContextScope& operator=(const ContextScope&) = delete;

    const DriverApi* operator->() const { return &api_; }

private:
    const DriverApi& api_ = driver_api();
};

// Releasing fails only where the resource is gone anyway: after a fork, a fault or the shutdown.
template <class Release>
void release_in(Context context, Release release) noexcept {
    try {
        release(ContextScope(context));
    } catch (const DeviceError&) {
        return;
    }
}

class CudaKernel final : public runtime::LoadedKernel {
public:
    CudaKernel(Context context, Stream stream, const runtime::KernelBinary& binary)
        : context_(context), stream_(stream), group_size_(binary.group_size) {
        const ContextScope cuda(context_);
        cuda->check(cuda->load_module(&module_, binary.code.c_str()), "load a kernel");
        const Result found = cuda->get_function(&function_, module_, binary.entry.c_str());
        if (found != success) cuda->unload_module(module_);
        cuda->check(found, "find a kernel in its module");
    }
    ~CudaKernel() override {
        release_in(context_, [&](const ContextScope& cuda) {
            cuda->synchronize(stream_);
            cuda->unload_module(module_);
        });
    }
    CudaKernel(const CudaKernel&) = delete;
    CudaKernel& operator=(const CudaKernel&) = delete;

    void launch(const runtime::Launch& launch) const override {
        std::vector<const void*> parameters;
        parameters.reserve(launch.buffers.size() + launch.arguments.size());
        for (const runtime::Memory& memory : launch.buffers) parameters.push_back(&memory.handle);
        for (const std::uint64_t& argument : launch.arguments) parameters.push_back(&argument);
        const ContextScope cuda(context_);
        cuda->check(cuda->launch(function_, static_cast<unsigned>(launch.groups), 1, 1, group_size_,
                                 1, 1, 0, stream_, parameters.data(), nullptr),
                    "launch a kernel");
    }

private:
    Context context_;
    Stream stream_;
    int group_size_;
    Module module_ = nullptr;
    Function function_ = nullptr;
};

class CudaDriver final : public runtime::Driver {
public:
    CudaDriver(int device, Target target) : device_(device), target_(std::move(target)) {
        driver_api().check(driver_api().retain_context(&context_, device), "open the device");
        const ContextScope cuda(context_);
        cuda->check(cuda->create_stream(&stream_, non_blocking_stream), "create a stream");
    }
    ~CudaDriver() override {
        release_in(context_, [&](const ContextScope& cuda) {
            cuda->destroy_stream(stream_);
            cuda->release_context(device_);
        });
    }
    CudaDriver(const CudaDriver&) = delete;
    CudaDriver& operator=(const CudaDriver&) = delete;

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
        return std::make_unique<CudaKernel>(context_, stream_, binary);
    }

    void synchronize() override {
        const ContextScope cuda(context_);
        cuda->check(cuda->synchronize(stream_), "finish its work");
    }

private:
    int device_;
    Target target_;
    Context context_ = nullptr;
    Stream stream_ = nullptr;
};

}  // namespace

std::unique_ptr<runtime::Driver> make_driver(int device, Target target) {
    return std::make_unique<CudaDriver>(device, std::move(target));
}

}  // namespace fusile::cuda
