#include "backends/cuda/nvrtc.hpp"

#include <algorithm>
#include <set>
#include <vector>

#include "backends/cuda/driver_api.hpp"
#include "base/os/host.hpp"
#include "base/types/error.hpp"
#include "base/types/text.hpp"

namespace fusile::cuda {
namespace {

// Two NVRTCs can share a process, so CUDA_HOME's is free to come first.
std::vector<std::string> nvrtc_names() {
    std::vector<std::string> names = toolkit_library("libnvrtc", {13, 12});
    if (const auto home = os::environment("CUDA_HOME"))
        std::ranges::stable_partition(names,
                                      [&](const auto& x) { return x.starts_with(*home + "/lib"); });
    return names;
}

std::optional<Nvrtc> try_loading(const std::string& name) {
    try {
        return Nvrtc{os::Library({&name, 1})};
    } catch (const DeviceError&) {
        return std::nullopt;
    }
}

// A driver runs the code of any NVRTC of its own major version, or of an earlier one.
std::optional<std::string> flaw_of(const Nvrtc& nvrtc, int capability,
                                   std::optional<int> driver_version) {
    const auto [major, minor] = nvrtc.version();
    if (driver_version && *driver_version / 1000 < major) {
        return fmt::format("NVRTC {}.{} is too new for the driver, which has CUDA {}.{}", major,
                           minor, *driver_version / 1000, *driver_version % 1000 / 10);
    }
    if (!nvrtc.latest_capability_up_to(capability))
        return fmt::format("NVRTC {}.{} no longer compiles for sm_{}", major, minor, capability);
    return std::nullopt;
}

}  // namespace

std::pair<int, int> Nvrtc::version() const {
    std::pair numbers(0, 0);
    get_version(&numbers.first, &numbers.second);
    return numbers;
}

std::optional<int> Nvrtc::latest_capability_up_to(int capability) const {
    int count = 0;
    count_capabilities(&count);
    std::vector<int> ascending(count);
    list_capabilities(ascending.data());
    std::erase_if(ascending, [&](int known) { return known > capability; });
    return ascending.empty() ? std::nullopt : std::optional(ascending.back());
}

Nvrtc find_nvrtc(int capability, std::optional<int> driver_version) {
    std::set<std::string> flaws;
    for (const std::string& name : nvrtc_names()) {
        const std::optional<Nvrtc> nvrtc = try_loading(name);
        if (!nvrtc) continue;
        const std::optional<std::string> flaw = flaw_of(*nvrtc, capability, driver_version);
        if (!flaw) return *nvrtc;
        flaws.insert(*flaw);
    }
    if (flaws.empty()) {
        throw DeviceError(
            "NVRTC 12 or 13 is not installed; install fusile[cuda] with pip, or the CUDA toolkit, "
            "or set CUDA_HOME");
    }
    fail<DeviceError>(
        "{}; install fusile[cuda12] with pip, or set CUDA_HOME to a toolkit of CUDA 12",
        join(flaws, ", and "));
}

}  // namespace fusile::cuda
