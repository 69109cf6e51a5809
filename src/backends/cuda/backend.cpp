#include "compile/backend.hpp"

#include <array>
#include <atomic>
#include <limits>

#include "backends/cuda/compiler.hpp"
#include "backends/cuda/driver.hpp"
#include "backends/cuda/driver_api.hpp"
#include "base/types/error.hpp"
#include "base/types/text.hpp"

namespace fusile::cuda {
namespace {

Target make_target(int capability, int multiprocessors, std::int64_t cache_bytes,
                   std::int64_t memory_bytes, std::int64_t most_shared_bytes) {
    const bool ampere_or_later = capability >= 80;
    return {.architecture = fmt::format("sm_{}", capability),
            .processor = Processor::gpu,
            .compute_units = multiprocessors,
            .subgroup_size = 32,
            .max_group_size = 1024,
            .access_bytes = 16,
            .max_buffers =
                runtime::max_gpu_buffers,  // with the arguments, they fill the 4 KiB of a launch
            .max_arguments = 448,
            .max_groups = std::numeric_limits<std::int32_t>::max(),
            .max_buffer_bytes = memory_bytes,
            .shared_bytes = static_shared_bytes,
            .cache_bytes = cache_bytes,
            .max_user_group_size = 1024,
            .max_user_shared_bytes = most_shared_bytes,
            .features = {.float16_casts = true,
                         .bfloat16_casts = ampere_or_later,
                         .float8_decoding = capability >= 90,
                         .nan_min_max = ampere_or_later,
                         .float32_math = true,
                         .rsqrt = true,
                         .tensor_cores = ampere_or_later,
                         .warpgroup_products = capability == 90,
                         .prefetches = true,
                         .groups_start_in_order = true,
                         .grid_barriers = capability >= 70,
                         .dependent_launch = capability >= 90,
                         .reads_conditions = true}};
}

int device_at(int ordinal) {
    int device = 0;
    check(driver_api().get_device(&device, ordinal), "find the device");
    return device;
}

int attribute_of(int device, Attribute attribute) {
    int value = 0;
    check(driver_api().attribute(&value, attribute, device), "describe the device");
    return value;
}

Target target_of(int device) {
    const auto query = [&](Attribute attribute) { return attribute_of(device, attribute); };
    std::size_t bytes = 0;
    check(driver_api().total_memory(&bytes, device), "describe the device");
    return make_target(10 * query(Attribute::compute_capability_major) +
                           query(Attribute::compute_capability_minor),
                       query(Attribute::multiprocessor_count), query(Attribute::l2_cache_size),
                       static_cast<std::int64_t>(bytes), query(Attribute::most_shared_bytes));
}

std::string description_of(int device) {
    const Api& cuda = driver_api();
    std::array<char, 256> name{};
    check(cuda.device_name(name.data(), name.size(), device), "name the device");
    const Target target = target_of(device);
    return fmt::format("{}, {}, {}", name.data(), target.architecture,
                       format_bytes(target.max_buffer_bytes));
}

class CudaBackend final : public compile::Backend {
public:
    std::vector<compile::DeviceListing> devices() override {
        const Api& cuda = driver_api();
        const os::ExitGuard guard = library().enter();
        int count = 0;
        check(cuda.device_count(&count), "count its devices");
        if (count == 0) throw DeviceError("NVIDIA's driver finds no GPU");
        int version = 0;
        check(cuda.driver_version(&version), "tell its version");
        driver_version_ = version;
        std::vector<compile::DeviceListing> listings;
        listings.reserve(count);
        for (int ordinal = 0; ordinal < count; ++ordinal) {
            listings.push_back({std::to_string(ordinal), description_of(device_at(ordinal))});
        }
        return listings;
    }

    std::unique_ptr<runtime::Driver> open(std::string_view selector) override {
        const os::ExitGuard guard = library().enter();
        const int device = device_at(std::stoi(std::string(selector)));
        if (attribute_of(device, Attribute::compute_mode) == prohibited_mode)
            throw DeviceError("its compute mode prohibits its use; nvidia-smi sets that");
        return make_driver(device, target_of(device), std::nullopt);
    }

    NativeHandles complete(std::string_view selector, const NativeHandles& handles) override {
        const os::ExitGuard guard = library().enter();
        return with_context(device_at(std::stoi(std::string(selector))), handles);
    }

    std::unique_ptr<runtime::Driver> adopt(std::string_view selector,
                                           const NativeHandles& handles) override {
        const os::ExitGuard guard = library().enter();
        const int device = device_at(std::stoi(std::string(selector)));
        return make_driver(device, target_of(device), handles);
    }

    std::unique_ptr<compile::Compiler> compiler(const Target& target) override {
        const int version = driver_version_;
        return make_compiler(target.architecture,
                             version > 0 ? std::optional(version) : std::nullopt);
    }

    // An H100.
    Target typical_target() override {
        return make_target(90, 132, 50 << 20, 80LL << 30, 227 << 10);
    }

    // "sm_80" is compiled to a cubin, and "compute_80" to PTX.
    Target target_named(std::string_view name) override {
        const int capability = capability_of(name);
        if ((!name.starts_with("sm_") && !name.starts_with("compute_")) || capability == 0)
            throw DeviceError("name an architecture as sm_90 or compute_80");
        // PTX also runs on later GPUs, which may lack Hopper's instructions and its shared memory.
        const bool is_hopper = capability == 90 && name.starts_with("sm_");
        const int shared_kib = is_hopper ? 227 : capability >= 80 ? 99 : 64;
        Target target = make_target(capability, 132, 50 << 20, 80LL << 30, shared_kib << 10);
        target.architecture = name;
        target.features.warpgroup_products = is_hopper;
        return target;
    }

private:
    // It stays 0 in a process that only compiles ahead of time.
    std::atomic<int> driver_version_ = 0;
};

}  // namespace
}  // namespace fusile::cuda

fusile::compile::Backend* fusile_create_backend() { return new fusile::cuda::CudaBackend; }
