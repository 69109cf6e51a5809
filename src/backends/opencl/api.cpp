#include "backends/opencl/api.hpp"

#include "base/types/error.hpp"

namespace fusile::opencl {

const os::GpuLibrary& library() {
    static const os::GpuLibrary started("OpenCL", os::Teardown::early);
    return started;
}

void check(Result result) {
    if (result) return;
    const auto [status, code, action] = result;
    if (status == FUSILE_MEMORY_ERROR)
        fail<MemoryError>("OpenCL could not {}: it is out of memory (error {})", action, code);
    const bool may_be_lost = code == CL_OUT_OF_RESOURCES || code == CL_DEVICE_NOT_AVAILABLE ||
                             code == CL_INVALID_COMMAND_QUEUE;
    fail<DeviceError>("OpenCL could not {}{} (error {})", action,
                      may_be_lost ? ": the device is lost or out of resources" : "", code);
}

int largest_group_of(cl_kernel kernel, cl_device_id device) {
    std::size_t size = 0;
    check(clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_WORK_GROUP_SIZE, sizeof size, &size,
                                   nullptr),
          "describe a kernel");
    return static_cast<int>(size);
}

}  // namespace fusile::opencl
