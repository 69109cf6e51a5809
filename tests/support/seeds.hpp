#pragma once

#include <atomic>
#include <functional>
#include <sstream>
#include <thread>
#include <vector>

#include "base/os/host.hpp"
#include "base/os/thread_pool.hpp"
#include "support/devices.hpp"

namespace fusile::testing {

/// Each test has seeds of its own, from `first`. FUSILE_TEST_SEEDS="first count" gives others.
inline void for_each_seed(Device device, unsigned first, unsigned count,
                          const std::function<void(unsigned)>& check_seed) {
    if (is_emulated(device)) count /= 10;  // such a driver takes about half a second a kernel
    if (const auto seeds = os::environment("FUSILE_TEST_SEEDS"))
        std::istringstream(*seeds) >> first >> count;
    // The programs run in parallel, because a GPU's compiler takes most of the time.
    std::atomic<unsigned> next = first;
    std::vector<std::jthread> threads(os::thread_count());
    for (std::jthread& thread : threads) {
        thread = std::jthread([&] {
            for (unsigned seed = next++; seed < first + count; seed = next++) check_seed(seed);
        });
    }
}

}  // namespace fusile::testing
