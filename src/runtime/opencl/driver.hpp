#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <cstdio>

#include "runtime/common/bounded_vector.hpp"
#include "runtime/common/launch.hpp"
#include "runtime/common/result.hpp"

namespace fusile::opencl {

using runtime::KernelCode;
using runtime::Launch;
using runtime::Memory;
using runtime::Result;

inline Result result_of(cl_int code, const char* action) noexcept {
    if (code == CL_SUCCESS) return {};
    const bool is_full = code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY;
    return {is_full ? FUSILE_MEMORY_ERROR : FUSILE_DEVICE_ERROR, code, action};
}

/// Calls `visit(device)` for those of every platform, the GPUs first.
template <class Visit>
void for_each_device(const Visit& visit) {
    constexpr cl_uint most = 64;
    cl_platform_id platforms[most];
    cl_uint platform_count = 0;
    if (clGetPlatformIDs(most, platforms, &platform_count) != CL_SUCCESS) return;
    for (const bool wants_gpu : {true, false}) {
        for (cl_uint i = 0; i < platform_count && i < most; ++i) {
            cl_device_id devices[most];
            cl_uint count = 0;
            if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, most, devices, &count) !=
                CL_SUCCESS)
                continue;
            for (cl_uint j = 0; j < count && j < most; ++j) {
                cl_device_type type = 0;
                clGetDeviceInfo(devices[j], CL_DEVICE_TYPE, sizeof type, &type, nullptr);
                if (((type & CL_DEVICE_TYPE_GPU) != 0) == wants_gpu) visit(devices[j]);
            }
        }
    }
}

struct Kernel {
    cl_kernel handle = nullptr;
    std::size_t group_size = 1;
};

/// One in-order queue. Any thread may load kernels, and all else is for one thread at a time: the
/// specification lets threads share a queue, but NVIDIA's driver crashes if they do. Its owner
/// calls `close`, even if `open` has failed.
class Driver {
public:
    /// On a new queue, in a new context.
    Result open(cl_device_id device) noexcept {
        cl_int code = CL_SUCCESS;
        cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, &code);
        if (code != CL_SUCCESS) return result_of(code, "open the device");
        cl_command_queue queue = clCreateCommandQueue(context, device, 0, &code);
        const Result opened = code == CL_SUCCESS ? open(queue) : result_of(code, "create a queue");
        if (code == CL_SUCCESS) clReleaseCommandQueue(queue);
        clReleaseContext(context);
        return opened;
    }

    /// On the program's queue.
    Result open(cl_command_queue queue) noexcept {
        if (const cl_int code = clRetainCommandQueue(queue)) return result_of(code, "use a queue");
        queue_ = queue;
        cl_command_queue_properties properties = 0;
        cl_device_type type = 0;
        cl_device_fp_config floats = 0;
        if (!ask(clGetCommandQueueInfo, queue_, CL_QUEUE_CONTEXT, context_) ||
            !ask(clGetCommandQueueInfo, queue_, CL_QUEUE_DEVICE, device_) ||
            !ask(clGetCommandQueueInfo, queue_, CL_QUEUE_PROPERTIES, properties) ||
            !ask(clGetDeviceInfo, device_, CL_DEVICE_TYPE, type) ||
            !ask(clGetDeviceInfo, device_, CL_DEVICE_SINGLE_FP_CONFIG, floats) ||
            (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0)
            return result_of(CL_INVALID_QUEUE_PROPERTIES, "use a queue");
        // Without it PoCL allocates at the first use, and aborts if it cannot.
        if ((type & CL_DEVICE_TYPE_CPU) != 0) buffer_flags_ |= CL_MEM_ALLOC_HOST_PTR;
        divides_exactly_ = (floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
        return {};
    }

    void close() const noexcept {
        if (queue_ != nullptr) clReleaseCommandQueue(queue_);
    }

    cl_command_queue queue() const noexcept { return queue_; }
    cl_device_id device() const noexcept { return device_; }

    Result allocate(std::int64_t bytes, void*& handle) const noexcept {
        cl_int code = CL_SUCCESS;
        cl_mem buffer = clCreateBuffer(context_, buffer_flags_, bytes, nullptr, &code);
        // Drivers put off the real allocation, and would report its failure at some later launch.
        if (code == CL_SUCCESS) {
            code = clEnqueueMigrateMemObjects(
                queue_, 1, &buffer, CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, nullptr, nullptr);
            if (code != CL_SUCCESS) free(buffer);
        }
        if (code == CL_SUCCESS) handle = buffer;
        return result_of(code, "allocate memory");
    }

    static void free(void* handle) noexcept { clReleaseMemObject(static_cast<cl_mem>(handle)); }

    /// These two wait for the bytes.
    Result upload(Memory destination, const void* source) const noexcept {
        return result_of(clEnqueueWriteBuffer(queue_, buffer_of(destination), CL_TRUE, 0,
                                              destination.bytes, source, 0, nullptr, nullptr),
                         "copy to the device");
    }
    Result download(void* destination, Memory source) const noexcept {
        return result_of(clEnqueueReadBuffer(queue_, buffer_of(source), CL_TRUE, 0, source.bytes,
                                             destination, 0, nullptr, nullptr),
                         "copy from the device");
    }

    Result clear(Memory memory) const noexcept {
        if (memory.bytes == 0) return {};
        const cl_uchar zero = 0;
        return result_of(clEnqueueFillBuffer(queue_, buffer_of(memory), &zero, sizeof zero, 0,
                                             memory.bytes, 0, nullptr, nullptr),
                         "clear memory");
    }

    Result copy(Memory destination, Memory source) const noexcept {
        if (source.bytes == 0) return {};
        return result_of(clEnqueueCopyBuffer(queue_, buffer_of(source), buffer_of(destination), 0,
                                             0, source.bytes, 0, nullptr, nullptr),
                         "copy memory");
    }

    /// Builds OpenCL C. After a failure, some of `kernels` may be loaded. If the compiler refuses a
    /// program, that is put in `refused` for its log, and is the caller's to release.
    Result load(std::span<const KernelCode> codes, std::span<Kernel> kernels,
                cl_program* refused = nullptr) const noexcept {
        const Result loaded = load_as_one(codes, kernels, false, refused);
        return loaded ? load_as_one(codes, kernels, true, refused) : loaded;
    }

    static void unload(const Kernel& kernel) noexcept {
        if (kernel.handle != nullptr) clReleaseKernel(kernel.handle);
    }

    Result launch(const Kernel& kernel, const Launch& launch) const noexcept {
        if (launch.groups == 0) return {};
        cl_uint place = 0;
        cl_int code = CL_SUCCESS;
        const auto pass = [&](std::size_t size, const void* value) {
            if (code == CL_SUCCESS) code = clSetKernelArg(kernel.handle, place++, size, value);
        };
        for (const Memory& memory : launch.buffers) pass(sizeof memory.handle, &memory.handle);
        for (const std::uint64_t& argument : launch.arguments) pass(sizeof argument, &argument);
        if (code != CL_SUCCESS) return result_of(code, "pass an argument");
        const std::size_t invocations = launch.groups * kernel.group_size;
        return result_of(clEnqueueNDRangeKernel(queue_, kernel.handle, 1, nullptr, &invocations,
                                                &kernel.group_size, 0, nullptr, nullptr),
                         "launch a kernel");
    }

    Result flush() const noexcept { return result_of(clFlush(queue_), "start its work"); }
    Result wait() const noexcept { return result_of(clFinish(queue_), "finish its work"); }

private:
    static cl_mem buffer_of(Memory memory) noexcept { return static_cast<cl_mem>(memory.handle); }

    static bool ask(auto get, auto subject, cl_uint what, auto& answer) noexcept {
        // NOLINTNEXTLINE(bugprone-sizeof-expression): some answers are handles
        return get(subject, what, sizeof answer, &answer, nullptr) == CL_SUCCESS;
    }

    // The kernels of one float mode are one program, because a compiler can take longer over its
    // own headers than over a kernel.
    Result load_as_one(std::span<const KernelCode> codes, std::span<Kernel> kernels,
                       bool flushes_subnormals, cl_program* refused) const noexcept {
        runtime::BoundedVector<const char*> sources;
        if (!sources.reset(codes.size())) return runtime::out_of_host_memory;
        for (const KernelCode& kernel : codes) {
            if (kernel.flushes_subnormals == flushes_subnormals)
                sources.push_back(kernel.code.data());
        }
        if (sources.size() == 0) return {};
        cl_int code = CL_SUCCESS;
        cl_program program = clCreateProgramWithSource(
            context_, static_cast<cl_uint>(sources.size()), sources.data(), nullptr, &code);
        if (code != CL_SUCCESS) return result_of(code, "take a kernel's source");

        char options[128];
        std::snprintf(options, sizeof options, "-cl-std=CL1.2 -w%s%s",
                      divides_exactly_ ? " -cl-fp32-correctly-rounded-divide-sqrt" : "",
                      flushes_subnormals ? " -cl-denorms-are-zero" : "");
        Result result = result_of(clBuildProgram(program, 1, &device_, options, nullptr, nullptr),
                                  "compile a kernel");
        for (std::size_t i = 0; i < codes.size() && result; ++i) {
            if (codes[i].flushes_subnormals != flushes_subnormals) continue;
            kernels[i] = {clCreateKernel(program, codes[i].entry, &code), codes[i].group_size};
            result = result_of(code, "find a kernel in its program");
        }
        if (result.code == CL_BUILD_PROGRAM_FAILURE && refused != nullptr) {
            *refused = program;
        } else {
            clReleaseProgram(program);
        }
        return result;
    }

    cl_command_queue queue_ = nullptr;
    cl_context context_ = nullptr;  // the queue keeps it
    cl_device_id device_ = nullptr;
    cl_mem_flags buffer_flags_ = CL_MEM_READ_WRITE;
    bool divides_exactly_ = false;
};

}  // namespace fusile::opencl
