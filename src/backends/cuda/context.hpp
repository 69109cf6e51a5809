#pragma once

#include <fusile/error.hpp>

#include "backends/cuda/driver_api.hpp"
#include "runtime/cuda/driver.hpp"

namespace fusile::cuda {

/// Lets this thread call the driver in a context. Throws DeviceError if it cannot.
class ContextScope {
public:
    explicit ContextScope(Context context) : current_(api_, context) { check(current_.result()); }

    const Api* operator->() const { return &api_; }
    const Api& operator*() const { return api_; }

private:
    os::ExitGuard guard_ = library().enter();
    const Api& api_ = driver_api();
    CurrentContext current_;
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
