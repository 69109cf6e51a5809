#include "compile/backend.hpp"

#include <algorithm>

#include "backends/opencl/driver.hpp"
#include "base/os/owned.hpp"
#include "base/types/error.hpp"
#include "base/types/text.hpp"
#include "compile/source_compiler.hpp"

namespace fusile::opencl {
namespace {

bool is_gpu(cl_device_id device) {
    return (query<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
}

std::vector<cl_device_id> find_devices() {
    cl_uint count = 0;
    if (clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS || count == 0) {
        throw DeviceError(
            "no OpenCL driver is installed; install your GPU's, or PoCL (pocl-opencl-icd) for the "
            "CPU");
    }
    std::vector<cl_device_id> devices;
    for_each_device([&](cl_device_id device) { devices.push_back(device); });
    if (devices.empty()) throw DeviceError("the OpenCL drivers that are installed find no device");
    return devices;
}

// What every OpenCL 1.2 device has, with a common GPU's sizes and extensions.
Target common_target() {
    constexpr int parameter_words = 128;
    constexpr int buffers = 32;
    return {.architecture = "OpenCL C 1.2",
            .processor = Processor::gpu,
            .compute_units = 32,
            .subgroup_size = 32,  // emulated; the width at which most GPUs read memory together
            .max_group_size = 256,
            .access_bytes = 16,
            .max_buffers = buffers,
            .max_arguments = parameter_words - buffers,
            .max_groups = std::numeric_limits<std::int32_t>::max(),
            .max_buffer_bytes = 1 << 30,
            .shared_bytes = 32 << 10,
            .cache_bytes = 4 << 20,
            .max_user_group_size = 256,
            .max_user_shared_bytes = 32 << 10,
            .features = {.rsqrt = true, .float_atomics = false, .subgroup_ops = false}};
}

// A compiler may allow a kernel smaller groups than its device does, and the more so the more
// registers it takes. So this asks about a kernel, and keeps to what GPUs give heavy ones. NVIDIA's
// driver instead fits each kernel's registers to the group that it requires.
int largest_generated_group(cl_device_id device, int of_device) {
    constexpr cl_uint nvidia = 0x10de;
    // A CPU runs a group as a loop, which gains nothing from being long.
    if (!is_gpu(device)) return std::min(of_device, 64);
    if (query<cl_uint>(device, CL_DEVICE_VENDOR_ID) == nvidia) return of_device;
    const char* source = "__kernel void probe(__global int* x) { x[get_global_id(0)] = 0; }";
    cl_int code = CL_SUCCESS;
    const Owned<cl_context, clReleaseContext> context(
        clCreateContext(nullptr, 1, &device, nullptr, nullptr, &code));
    check(code, "open the device");
    const Owned<cl_program, clReleaseProgram> program(
        clCreateProgramWithSource(context.get(), 1, &source, nullptr, &code));
    check(code, "take a kernel's source");
    check(clBuildProgram(program.get(), 1, &device, "", nullptr, nullptr), "compile a kernel");
    const Owned<cl_kernel, clReleaseKernel> kernel(clCreateKernel(program.get(), "probe", &code));
    check(code, "find a kernel in its program");
    return std::min({of_device, 256, largest_group_of(kernel.get(), device)});
}

Target target_of(cl_device_id device) {
    const auto text = [&](cl_device_info what) {
        return query_text(clGetDeviceInfo, device, what);
    };
    if (text(CL_DEVICE_PROFILE) != "FULL_PROFILE")
        throw DeviceError("it has only OpenCL's embedded profile");
    const std::string extensions = text(CL_DEVICE_EXTENSIONS);

    Target target = common_target();
    target.compute_units = static_cast<int>(query<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS));
    const std::size_t largest_group = query<std::size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE);
    target.max_user_group_size = static_cast<int>(std::min<std::size_t>(largest_group, 1024));
    target.max_group_size = largest_generated_group(device, target.max_user_group_size);
    const std::size_t parameter_words =
        query<std::size_t>(device, CL_DEVICE_MAX_PARAMETER_SIZE) / sizeof(cl_ulong);
    target.max_arguments =
        static_cast<int>(std::min<std::size_t>(parameter_words, 480)) - target.max_buffers;
    if (query<cl_uint>(device, CL_DEVICE_ADDRESS_BITS) < 64)
        target.max_groups /= target.max_user_group_size;
    target.max_buffer_bytes =
        static_cast<std::int64_t>(query<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE));
    target.shared_bytes = target.max_user_shared_bytes =
        static_cast<std::int64_t>(query<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE));
    target.cache_bytes =
        static_cast<std::int64_t>(query<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE));
    target.features.float64 = extensions.find("cl_khr_fp64") != std::string::npos;
    target.features.inlines_float64_math = !is_gpu(device);  // PoCL's overflows early
    target.features.wide_atomics =
        extensions.find("cl_khr_int64_base_atomics") != std::string::npos &&
        extensions.find("cl_khr_int64_extended_atomics") != std::string::npos;
    return fit_groups_to_shared_memory(target);
}

class OpenClBackend final : public compile::Backend {
public:
    std::vector<compile::DeviceListing> devices() override {
        const os::ExitGuard guard = library().enter();
        std::vector<compile::DeviceListing> listings;
        for (cl_device_id device : find_devices()) {
            cl_platform_id platform = nullptr;
            check(clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform,
                                  nullptr),
                  "describe a device");
            listings.push_back(
                {std::to_string(listings.size()),
                 fmt::format("{}, {}, {}", query_text(clGetDeviceInfo, device, CL_DEVICE_NAME),
                             query_text(clGetPlatformInfo, platform, CL_PLATFORM_NAME),
                             format_bytes(static_cast<std::int64_t>(
                                 query<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE))))});
        }
        return listings;
    }

    std::unique_ptr<runtime::Driver> open(std::string_view selector) override {
        const os::ExitGuard guard = library().enter();
        cl_device_id device = find_devices().at(std::stoi(std::string(selector)));
        return make_driver(device, target_of(device));
    }

    std::unique_ptr<compile::Compiler> compiler(const Target& /*target*/) override {
        return std::make_unique<compile::SourceCompiler>(source::opencl_dialect());
    }

    Target typical_target() override { return common_target(); }

    // What is right for a CPU's driver is right for all.
    Target target_named(std::string_view name) override {
        Target target = Backend::target_named(name);
        target.features.inlines_float64_math = true;
        return target;
    }
};

}  // namespace
}  // namespace fusile::opencl

fusile::compile::Backend* fusile_create_backend() { return new fusile::opencl::OpenClBackend; }
