#pragma once

#include <string>
#include <vector>

#include <fusile/error.hpp>

#include "backends/cuda/driver_api.hpp"
#include "core/host.hpp"

namespace fusile::cuda {

/// Where a device's work goes.
struct Queue {
    Context context = nullptr;
    Stream stream = nullptr;
};

/// Makes a context current for one call, and then gives the thread its own back.
class ContextScope {
public:
    explicit ContextScope(Context context) {
        api_.check(api_.push_context(context), "enter its context");
    }
    ~ContextScope() {
        Context popped = nullptr;
        api_.pop_context(&popped);
    }
    ContextScope(const ContextScope&) = delete;
    ContextScope& operator=(const ContextScope&) = delete;

    const DriverApi* operator->() const { return &api_; }

private:
    const DriverApi& api_ = driver_api();
};

/// Releasing fails only where the resource is gone anyway: after a fork, a fault or the shutdown.
template <class Release>
void release_in(Context context, Release release) noexcept {
    try {
        release(ContextScope(context));
    } catch (const DeviceError&) {
        return;
    }
}

/// The names to try for a library of the toolkit: these versions, and then the toolkit's own
/// folder.
inline std::vector<std::string> toolkit_library(const std::string& name,
                                                std::initializer_list<int> versions) {
    std::vector<std::string> names;
    for (const int version : versions) names.push_back(name + ".so." + std::to_string(version));
    names.push_back(os::environment("CUDA_HOME").value_or("/usr/local/cuda") + "/lib64/" + name +
                    ".so");
    return names;
}

}  // namespace fusile::cuda
