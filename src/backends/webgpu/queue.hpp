#pragma once

#include <chrono>

#include "backends/webgpu/gpu.hpp"

namespace fusile::webgpu {

using WatchedDriver = Driver<Gpu::Watcher>;

/// The driver, behind its lock. Thread-safe.
class Queue {
public:
    Queue(const Gpu& gpu, const WGPULimits& limits, bool runs_on_host);
    ~Queue();
    Queue(const Queue&) = delete;
    Queue& operator=(const Queue&) = delete;

    /// Calls `use(driver)` with the driver to itself, and throws if the Result is a failure.
    void with_driver(const auto& use) {
        const os::ExitGuard guard = library().enter();
        const std::lock_guard lock(mutex_);
        gpu_.require_usable();
        gpu_.check(use(driver_));
    }
    /// For allocating and loading, which need no lock.
    const WatchedDriver& shared_driver() const { return driver_; }

    /// Submits the gathered launches, unless the device is busy and more may follow.
    void flush();
    void synchronize();
    /// Returns how many submissions there have been, which `has_finished` takes.
    std::int64_t submit_all();
    bool has_finished(std::int64_t submissions);

private:
    using Clock = std::chrono::steady_clock;

    const Gpu& gpu_;
    os::Mutex mutex_;
    WatchedDriver driver_;
    std::int64_t launches_when_idle_ = 0;  // those submitted by the time that it was last seen idle
    Clock::time_point next_poll_;
};

}  // namespace fusile::webgpu
