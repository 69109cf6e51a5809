#include "base/os/thread_pool.hpp"

#include <atomic>
#include <chrono>
#include <stdexcept>
#include <thread>
#include <vector>

#include <gmock/gmock.h>

namespace fusile::os {
namespace {

// The pauses are long enough for the helpers to fall asleep.
TEST(ThreadPool, RunsEachTaskOnceWhetherItsHelpersSleepOrSpin) {
    for (int job = 0; job < 2000; ++job) {
        if (job % 100 < 3) std::this_thread::sleep_for(std::chrono::microseconds(300));
        std::vector<int> runs(job % 67);
        parallel_for(
            std::ssize(runs), [&](std::int64_t i) { ++runs[i]; },
            job % 2 == 0 ? Duration::brief : Duration::any);
        ASSERT_THAT(runs, ::testing::Each(1)) << job;
    }
}

TEST(ThreadPool, LeavesNothingOfAFailedJobToTheNext) {
    const auto fails_at_3 = [](std::int64_t i) {
        if (i == 3) throw std::runtime_error("3");
    };
    for (int job = 0; job < 100; ++job) {
        EXPECT_THROW(parallel_for(100, fails_at_3), std::runtime_error);
        std::atomic<std::int64_t> total = 0;
        parallel_for(5, [&](std::int64_t i) { total += i + 1; });
        ASSERT_EQ(total, 15);
    }
}

TEST(ThreadPool, LetsATaskStartAJobOfItsOwn) {
    std::atomic<int> runs = 0;
    parallel_for(8, [&](std::int64_t) { parallel_for(8, [&](std::int64_t) { ++runs; }); });
    EXPECT_EQ(runs, 64);
}

}  // namespace
}  // namespace fusile::os
