#pragma once

#include <fusile/runtime/session.hpp>

#include "runtime/opencl/driver.hpp"

namespace fusile::compiled {

class OpenCl : public opencl::Driver, public WithoutContext {
public:
    static constexpr bool has_addresses = false;
    using Loaded = opencl::Kernel;

    Result open(void* queue, const Library<OpenCl>& /*library*/) {
        if (queue != nullptr) return Driver::open(static_cast<cl_command_queue>(queue));
        cl_device_id first = nullptr;
        opencl::for_each_device([&](cl_device_id device) {
            if (first == nullptr) first = device;
        });
        return first != nullptr ? Driver::open(first) : no_device;
    }

    Result load(Table<Kernel> kernels, const char* bytes, std::span<Loaded> loaded) const {
        BoundedVector<runtime::KernelCode> codes;
        if (!codes.reset(kernels.size())) return runtime::out_of_host_memory;
        for (const Kernel& kernel : kernels) codes.push_back(kernel.code(bytes));
        return Driver::load(codes, loaded);
    }

    static bool accepts(void* buffer, std::size_t bytes) {
        std::size_t size = 0;
        return clGetMemObjectInfo(static_cast<cl_mem>(buffer), CL_MEM_SIZE, sizeof size, &size,
                                  nullptr) == CL_SUCCESS &&
               size >= bytes;
    }
};

}  // namespace fusile::compiled
