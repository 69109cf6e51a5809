#pragma once

#include <fusile/error.hpp>

#include "backends/cuda/driver_api.hpp"

namespace fusile::cuda {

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
    os::ExitGuard guard_ = library().enter();
    const DriverApi& api_ = driver_api();
};

/// Releasing fails only where the resource is gone anyway: after a fork, a fault or the shutdown.
template <class Release>
void release_in(Context context, Release release) noexcept {
    try {
        library().if_usable([&] { release(ContextScope(context)); });
    } catch (const DeviceError&) {
        return;
    }
}

}  // namespace fusile::cuda
