#include "support/devices.hpp"

#include <algorithm>
#include <iostream>
#include <mutex>
#include <set>
#include <sstream>

#include "base/os/host.hpp"
#include "compile/device_context.hpp"

namespace fusile::testing {
namespace {

std::vector<std::string> find_devices() {
    std::vector<std::string> names;
    if (const auto chosen = os::environment("FUSILE_TEST_DEVICES")) {
        std::istringstream list(*chosen);
        for (std::string name; std::getline(list, name, ',');) names.push_back(name);
        return names;
    }
    for (const DeviceStatus& status : device_statuses()) {
        if (status.available) {
            names.push_back(status.name);
        } else {
            std::cerr << "Not testing on " << status.name << ": " << status.description << '\n';
        }
    }
    for (const std::string& backend : compile::backend_names()) {
        if (backend != "check") names.push_back("check:" + backend);
    }
    return names;
}

}  // namespace

const std::vector<std::string>& device_names() {
    static const std::vector<std::string> names = find_devices();
    return names;
}

std::vector<std::string> hardware_names() {
    std::vector<std::string> names = device_names();
    std::erase_if(names, [](const std::string& name) { return name.starts_with("check"); });
    return names;
}

bool is_emulated(Device device) {
    const auto mentions = [&](const char* name) {
        return device.description().find(name) != std::string::npos;
    };
    return mentions("Portable Computing Language") || mentions("llvmpipe");
}

bool is_ieee(Device device) { return context_of(device).target().features.ieee_arithmetic; }

bool supports(Device device, DType dtype, bool needs_math) {
    const Features& features = context_of(device).target().features;
    if (dtype != float64 || (features.float64 && (features.float64_math || !needs_math)))
        return true;
    static std::mutex mutex;
    static std::set<std::string> printed;
    const std::string reason =
        fmt::format("Not testing float64{} on {}: the device has none\n",
                    features.float64 ? " math functions" : "", device.name());
    const std::lock_guard lock(mutex);
    if (printed.insert(reason).second) std::cerr << reason;
    return false;
}

std::vector<DType> dtypes_on(Device device) {
    std::vector<DType> supported(all_dtypes.begin(), all_dtypes.end());
    // The 8-bit floats have so few values that tests/python/test_float8.py tries them all.
    std::erase_if(supported, [&](DType dtype) {
        return is_complex(dtype) || is_float8(dtype) || !supports(device, dtype);
    });
    return supported;
}

std::string device_test_name(const ::testing::TestParamInfo<std::string>& info) {
    std::string name = info.param;
    std::ranges::replace(name, ':', '_');
    return name;
}

}  // namespace fusile::testing
