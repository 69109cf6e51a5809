// NVIDIA's driver is loaded at run time, so a program builds without the toolkit and starts without
// a GPU.

#pragma once

#include <dlfcn.h>

#include <fusile/runtime/session.hpp>

namespace fusile::compiled {

class Cuda {
public:
    static constexpr bool has_addresses = true;

    struct Loaded {
        void* module;
        void* function;
    };

    /// Makes the session's context current, and then gives the thread its own back.
    class Scope {
    public:
        explicit Scope(const Cuda& api)
            : api_(api), has_entered_(api.push_context_(api.context_)) {}
        ~Scope() {
            void* popped = nullptr;
            if (has_entered_) api_.pop_context_(&popped);
        }
        Scope(const Scope&) = delete;
        Scope& operator=(const Scope&) = delete;

    private:
        const Cuda& api_;
        bool has_entered_;
    };

    // The default stream has no context on a thread that has not used CUDA yet.
    bool open(void* stream) {
        stream_ = stream;
        if (!Call<unsigned>("cuInit")(0)) return false;
        if (Call<void*, void**>("cuStreamGetCtx")(stream, &context_)) return true;
        return stream == nullptr && Call<void**, int>("cuDevicePrimaryCtxRetain")(&context_, 0);
    }

    // The primary context stays, as the program may have come to use it too.
    static void close() {}

    static bool load(Table<Kernel> kernels, const char* bytes, Loaded* loaded) {
        constexpr int dynamic_shared_limit = 8;
        const Call<void**, const void*> load_module("cuModuleLoadData");
        const Call<void**, void*, const char*> find("cuModuleGetFunction");
        const Call<void*, int, int> set("cuFuncSetAttribute");
        for (const Kernel* kernel = kernels.items; kernel != kernels.items + kernels.size;
             ++kernel, ++loaded) {
            for (const Piece image : kernel->images) {
                if (image.bytes == 0 || load_module(&loaded->module, bytes + image.offset)) break;
            }
            if (!find(&loaded->function, loaded->module, kernel->entry)) return false;
            if (const auto dynamic = static_cast<int>(dynamic_bytes(*kernel));
                dynamic > 0 && !set(loaded->function, dynamic_shared_limit, dynamic))
                return false;
        }
        return true;
    }

    static void unload(Loaded loaded) {
        if (loaded.module != nullptr) Call<void*>("cuModuleUnload")(loaded.module);
    }

    void* allocate(std::size_t bytes) const {
        void* address = nullptr;
        return allocate_(&address, bytes) ? address : nullptr;
    }

    void release(void* buffer) const { free_(buffer); }

    /// Kernels move 16 bytes at a time.
    static bool accepts(const void* buffer, std::size_t /*bytes*/) {
        return reinterpret_cast<std::uintptr_t>(buffer) % 16 == 0;
    }

    bool launch(Loaded loaded, const Kernel& kernel, std::size_t groups, Buffers buffers,
                Counters counters) const {
        const void* parameters[128];
        const void** next = parameters;
        for (void* const& buffer : buffers) *next++ = &buffer;
        for (const std::uint64_t& counter : counters) *next++ = &counter;
        return launch_(loaded.function, static_cast<unsigned>(groups), 1, 1, kernel.group_size, 1,
                       1, dynamic_bytes(kernel), stream_, parameters, nullptr);
    }

    bool upload(void* to, const void* from, std::size_t bytes) const {
        return upload_(to, from, bytes, stream_) && wait();
    }

    bool download(void* to, const void* from, std::size_t bytes) const {
        return download_(to, from, bytes, stream_) && wait();
    }

    bool copy(void* to, const void* from, std::size_t bytes) const {
        return copy_(to, from, bytes, stream_);
    }
    bool clear(void* buffer, std::size_t bytes) const { return fill_(buffer, 0, bytes, stream_); }
    static bool flush() { return true; }
    bool wait() const { return synchronize_(stream_); }

private:
    /// One of the driver's functions, which says whether it is there and succeeds.
    template <class... Parameters>
    class Call {
    public:
        explicit Call(const char* name) {
            if (void* driver = dlopen("libcuda.so.1", RTLD_NOW))
                function_ = reinterpret_cast<int (*)(Parameters...)>(dlsym(driver, name));
        }
        bool operator()(Parameters... arguments) const {
            return function_ != nullptr && function_(arguments...) == 0;
        }

    private:
        int (*function_)(Parameters...) = nullptr;
    };
    using Copy = Call<void*, const void*, std::size_t, void*>;

    static unsigned dynamic_bytes(const Kernel& kernel) {
        return kernel.shared_bytes > 48 << 10 ? kernel.shared_bytes : 0;
    }

    void* context_ = nullptr;
    void* stream_ = nullptr;
    Call<void*> push_context_{"cuCtxPushCurrent_v2"};
    Call<void**> pop_context_{"cuCtxPopCurrent_v2"};
    Call<void**, std::size_t> allocate_{"cuMemAlloc_v2"};
    Call<void*> free_{"cuMemFree_v2"};
    Copy upload_{"cuMemcpyHtoDAsync_v2"};
    Copy download_{"cuMemcpyDtoHAsync_v2"};
    Copy copy_{"cuMemcpyDtoDAsync_v2"};
    Call<void*, unsigned char, std::size_t, void*> fill_{"cuMemsetD8Async"};
    Call<void*> synchronize_{"cuStreamSynchronize"};
    Call<void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*,
         const void**, void**>
        launch_{"cuLaunchKernel"};
};

}  // namespace fusile::compiled
