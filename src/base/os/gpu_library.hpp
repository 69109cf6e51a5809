#pragma once

#include <new>

#include "base/os/exit.hpp"
#include "base/os/fork.hpp"

namespace fusile::os {

/// A GPU vendor's library, which cannot be called in a forked child or after the exit has torn it
/// down.
class GpuLibrary {
public:
    GpuLibrary(const char* name, Teardown teardown)
        : name_(name), teardown_(teardown), process_(name) {}

    /// The library can be called while the guard lives. Throws DeviceError if it cannot.
    [[nodiscard]] ExitGuard enter() const {
        process_.require_usable();
        return {teardown_, name_};
    }

    /// Calls `release` if the library can be called. Otherwise its resources are freed with the
    /// process.
    template <class Release>
    void if_usable(const Release& release) const {
        if (!process_.is_usable()) return;
        if (const ExitGuard guard(teardown_, std::nothrow); guard.is_held()) release();
    }

private:
    const char* name_;
    Teardown teardown_;
    Unforkable process_;
};

/// Releases a handle of the GpuLibrary that `library()` gives.
template <auto library, auto release>
struct ReleaseIfUsable {
    void operator()(auto* handle) const {
        library().if_usable([handle] { release(handle); });
    }
};

}  // namespace fusile::os
