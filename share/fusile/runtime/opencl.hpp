#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <cstdio>

#include <fusile/runtime/session.hpp>

namespace fusile::compiled {

class OpenCl {
public:
    static constexpr bool has_addresses = false;
    using Loaded = cl_kernel;

    struct Scope {
        explicit Scope(const OpenCl& /*api*/) {}
    };

    bool open(void* queue) {
        if (queue != nullptr &&
            clRetainCommandQueue(static_cast<cl_command_queue>(queue)) != CL_SUCCESS)
            return false;
        queue_ = queue != nullptr ? static_cast<cl_command_queue>(queue) : first_queue();
        cl_command_queue_properties properties = 0;
        return queue_ != nullptr && ask(CL_QUEUE_CONTEXT, context_) &&
               ask(CL_QUEUE_DEVICE, device_) && ask(CL_QUEUE_PROPERTIES, properties) &&
               (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) == 0;
    }

    void close() const {
        if (queue_ != nullptr) clReleaseCommandQueue(queue_);
    }

    bool load(Table<Kernel> kernels, const char* bytes, Loaded* loaded) const {
        return load_some(kernels, bytes, loaded, false) && load_some(kernels, bytes, loaded, true);
    }

    static void unload(Loaded kernel) {
        if (kernel != nullptr) clReleaseKernel(kernel);
    }

    void* allocate(std::size_t bytes) const {
        cl_device_type type = 0;
        clGetDeviceInfo(device_, CL_DEVICE_TYPE, sizeof type, &type, nullptr);
        // Without it PoCL allocates at the first use, and aborts if it cannot.
        const cl_mem_flags at_once = (type & CL_DEVICE_TYPE_CPU) != 0 ? CL_MEM_ALLOC_HOST_PTR : 0;
        return clCreateBuffer(context_, CL_MEM_READ_WRITE | at_once, bytes, nullptr, nullptr);
    }

    static void release(void* buffer) { clReleaseMemObject(of(buffer)); }

    static bool accepts(void* buffer, std::size_t bytes) {
        std::size_t size = 0;
        return clGetMemObjectInfo(of(buffer), CL_MEM_SIZE, sizeof size, &size, nullptr) ==
                   CL_SUCCESS &&
               size >= bytes;
    }

    bool launch(Loaded loaded, const Kernel& kernel, std::size_t groups, Buffers buffers,
                Counters counters) const {
        cl_uint place = 0;
        cl_int status = CL_SUCCESS;
        for (void* const& buffer : buffers)
            status |= clSetKernelArg(loaded, place++, sizeof(void*), &buffer);
        for (const cl_ulong counter : counters)
            status |= clSetKernelArg(loaded, place++, sizeof counter, &counter);
        const std::size_t group_size = kernel.group_size;
        const std::size_t invocations = groups * group_size;
        return status == CL_SUCCESS &&
               clEnqueueNDRangeKernel(queue_, loaded, 1, nullptr, &invocations, &group_size, 0,
                                      nullptr, nullptr) == CL_SUCCESS;
    }

    bool upload(void* to, const void* from, std::size_t bytes) const {
        return clEnqueueWriteBuffer(queue_, of(to), CL_TRUE, 0, bytes, from, 0, nullptr, nullptr) ==
               CL_SUCCESS;
    }

    bool download(void* to, void* from, std::size_t bytes) const {
        return clEnqueueReadBuffer(queue_, of(from), CL_TRUE, 0, bytes, to, 0, nullptr, nullptr) ==
               CL_SUCCESS;
    }

    bool copy(void* to, void* from, std::size_t bytes) const {
        return clEnqueueCopyBuffer(queue_, of(from), of(to), 0, 0, bytes, 0, nullptr, nullptr) ==
               CL_SUCCESS;
    }

    bool clear(void* buffer, std::size_t bytes) const {
        const cl_uchar zero = 0;
        return clEnqueueFillBuffer(queue_, of(buffer), &zero, 1, 0, bytes, 0, nullptr, nullptr) ==
               CL_SUCCESS;
    }

    bool flush() const { return clFlush(queue_) == CL_SUCCESS; }
    bool wait() const { return clFinish(queue_) == CL_SUCCESS; }

private:
    static cl_mem of(void* buffer) { return static_cast<cl_mem>(buffer); }

    template <class T>
    bool ask(cl_command_queue_info what, T& answer) const {
        // NOLINTNEXTLINE(bugprone-sizeof-expression): some answers are handles
        return clGetCommandQueueInfo(queue_, what, sizeof(T), &answer, nullptr) == CL_SUCCESS;
    }

    // On a GPU, if there is one.
    static cl_command_queue first_queue() {
        constexpr cl_uint most = 16;
        cl_platform_id platforms[most];
        cl_uint count = 0;
        clGetPlatformIDs(most, platforms, &count);
        for (const cl_device_type type :
             {cl_device_type{CL_DEVICE_TYPE_GPU}, cl_device_type{CL_DEVICE_TYPE_ALL}}) {
            for (cl_uint i = 0; i < count && i < most; ++i) {
                cl_device_id device = nullptr;
                if (clGetDeviceIDs(platforms[i], type, 1, &device, nullptr) != CL_SUCCESS) continue;
                cl_context context =
                    clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
                if (context == nullptr) continue;
                cl_command_queue queue = clCreateCommandQueue(context, device, 0, nullptr);
                clReleaseContext(context);
                return queue;
            }
        }
        return nullptr;
    }

    // As one program, because a driver's cost for each is most of its time.
    bool load_some(Table<Kernel> kernels, const char* bytes, Loaded* loaded, bool flushing) const {
        const Zeroed<const char*> sources(kernels.size);
        if (sources.get() == nullptr) return false;
        cl_uint count = 0;
        for (std::size_t i = 0; i < kernels.size; ++i) {
            if (kernels.items[i].flushes_subnormals == flushing)
                sources[count++] = bytes + kernels.items[i].images[0].offset;
        }
        if (count == 0) return true;
        cl_device_fp_config floats = 0;
        clGetDeviceInfo(device_, CL_DEVICE_SINGLE_FP_CONFIG, sizeof floats, &floats, nullptr);
        char options[128];
        std::snprintf(options, sizeof options, "-cl-std=CL1.2 -w%s%s",
                      flushing ? " -cl-denorms-are-zero" : "",
                      (floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0
                          ? " -cl-fp32-correctly-rounded-divide-sqrt"
                          : "");
        cl_program program =
            clCreateProgramWithSource(context_, count, sources.get(), nullptr, nullptr);
        if (program == nullptr) return false;
        cl_int status = clBuildProgram(program, 1, &device_, options, nullptr, nullptr);
        for (std::size_t i = 0; i < kernels.size && status == CL_SUCCESS; ++i) {
            if (kernels.items[i].flushes_subnormals == flushing)
                loaded[i] = clCreateKernel(program, kernels.items[i].entry, &status);
        }
        clReleaseProgram(program);
        return status == CL_SUCCESS;
    }

    cl_command_queue queue_ = nullptr;
    cl_context context_ = nullptr;
    cl_device_id device_ = nullptr;
};

}  // namespace fusile::compiled
