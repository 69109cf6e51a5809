#include "backends/webgpu/queue.hpp"

namespace fusile::webgpu {
namespace {

// Past this time, the delay of a blocking wait matters less than the core that polling occupies.
constexpr double max_polling_seconds = 0.2;
// Asking whether the device is idle costs as much as a launch.
constexpr std::chrono::microseconds time_between_polls{100};

}  // namespace

Queue::Queue(const Gpu& gpu, const WGPULimits& limits, bool runs_on_host)
    : gpu_(gpu), driver_({&gpu}) {
    const Result opened = driver_.open(
        gpu.device(), {.max_groups_along_axis = limits.maxComputeWorkgroupsPerDimension,
                       .uniform_alignment = limits.minUniformBufferOffsetAlignment,
                       .piece_bytes = 16 << 20,
                       .polling_seconds = runs_on_host ? 0 : max_polling_seconds});
    if (opened) return;
    driver_.close();
    gpu.check({FUSILE_DEVICE_ERROR, opened.code, opened.action});
}

Queue::~Queue() {
    library().if_usable([&] {
        driver_.wait();
        driver_.close();
    });
}

// An idle device gets its work at once. A busy one gets batches that double, so that a long run of
// launches costs few submissions, and never more than half of it is held back.
void Queue::flush() {
    with_driver([&](WatchedDriver& driver) {
        const auto is_idle = [&] { return driver.finished_submissions() == driver.submissions(); };
        if (!is_idle() && Clock::now() >= next_poll_) {
            driver.poll();
            next_poll_ = Clock::now() + time_between_polls;
        }
        if (is_idle()) launches_when_idle_ = driver.submitted_launches();
        if (driver.gathered_launches() < driver.submitted_launches() - launches_when_idle_)
            return Result();
        const Result flushed = driver.flush();
        next_poll_ = Clock::now() + time_between_polls;
        return flushed;
    });
}

void Queue::synchronize() {
    with_driver([](WatchedDriver& driver) { return driver.wait(); });
}

std::int64_t Queue::submit_all() {
    std::int64_t submissions = 0;
    with_driver([&](WatchedDriver& driver) {
        const Result flushed = driver.flush();
        submissions = driver.submissions();
        return flushed;
    });
    return submissions;
}

bool Queue::has_finished(std::int64_t submissions) {
    with_driver([](WatchedDriver& driver) {
        driver.poll();
        return Result();
    });
    return driver_.finished_submissions() >= submissions;
}

}  // namespace fusile::webgpu
