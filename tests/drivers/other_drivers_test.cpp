#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>

#include <gmock/gmock.h>

#include <fusile/fusile.hpp>

namespace {

std::size_t largest_kernel_group = 128;

#define FUSILE_REAL(name) \
    reinterpret_cast<decltype(&(name))>(dlsym(dlopen("libOpenCL.so.1", RTLD_LAZY), #name))

}  // namespace

// Every OpenCL device is a GPU whose kernels can have smaller groups than it says that it can.
// NOLINTBEGIN(readability-*): the names are those of the APIs
extern "C" {

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, std::size_t size, void* value,
                       std::size_t* written) {
    const cl_int code = FUSILE_REAL(clGetDeviceInfo)(device, what, size, value, written);
    if (what == CL_DEVICE_TYPE) *static_cast<cl_device_type*>(value) = CL_DEVICE_TYPE_GPU;
    if (what == CL_DEVICE_VENDOR_ID) *static_cast<cl_uint*>(value) = 0;
    return code;
}

cl_int clGetKernelWorkGroupInfo(cl_kernel, cl_device_id, cl_kernel_work_group_info what,
                                std::size_t, void* value, std::size_t*) {
    if (what != CL_KERNEL_WORK_GROUP_SIZE) return CL_INVALID_VALUE;
    *static_cast<std::size_t*>(value) = largest_kernel_group;
    return CL_SUCCESS;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint axes,
                              const std::size_t* offset, const std::size_t* size,
                              const std::size_t* group, cl_uint count, const cl_event* earlier,
                              cl_event* event) {
    if (*group > largest_kernel_group) return CL_INVALID_WORK_GROUP_SIZE;
    return FUSILE_REAL(clEnqueueNDRangeKernel)(queue, kernel, axes, offset, size, group, count,
                                               earlier, event);
}

std::uint32_t wgpuGetVersion() { return 29 << 24; }
}
// NOLINTEND(readability-*)

namespace fusile {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(OpenClWithSmallKernelGroups, RunsALongSoftmaxOrNamesTheLimit) {
    constexpr std::int64_t length = 16384;
    const Tensor x = tensor(std::vector(64 * length, 1.0F), {64, length}, Device("opencl"));
    EXPECT_FLOAT_EQ(max(softmax(x, 1)).item<float>(), 1.0F / length);
    largest_kernel_group = 16;
    EXPECT_THAT([&] { max(softmax(x, 1)).item<float>(); },
                ThrowsMessage<DeviceError>(HasSubstr("allows this kernel groups of 16")));
}

TEST(WgpuOfAnotherVersion, IsUnavailable) {
    EXPECT_THAT([] { Device("webgpu"); },
                ThrowsMessage<DeviceError>(HasSubstr("version 29, and Fusile needs 27")));
}

}  // namespace
}  // namespace fusile
