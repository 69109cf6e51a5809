#include "backends/opencl/api.hpp"

#include "base/types/error.hpp"

namespace fusile::opencl {

const os::GpuLibrary& library() {
    static const os::GpuLibrary started("OpenCL", os::Teardown::early);
    return started;
}

void check(cl_int status, std::string_view doing) {
    if (status == CL_SUCCESS) return;
    if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY) {
        fail<MemoryError>("OpenCL could not {}: it is out of memory (error {})", doing, status);
    }
    const bool may_be_lost = status == CL_OUT_OF_RESOURCES || status == CL_DEVICE_NOT_AVAILABLE ||
                             status == CL_INVALID_COMMAND_QUEUE;
    fail<DeviceError>("OpenCL could not {}{} (error {})", doing,
                      may_be_lost ? ": the device is lost or out of resources" : "", status);
}

}  // namespace fusile::opencl
