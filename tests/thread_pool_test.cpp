#include "base/os/thread_pool.hpp"

#include <atomic>
#include <chrono>
#include <fstream>
#include <map>
#include <stdexcept>
#include <thread>
#include <vector>

#include <gmock/gmock.h>

#include "base/os/cores.hpp"
#include "support/scratch_folder.hpp"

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

std::optional<int> quota_with(const char* groups, const std::map<std::string, const char*>& files) {
    const testing::ScratchFolder root;
    const auto write = [&](const std::string& name, const char* text) {
        std::filesystem::create_directories((root.path() / name).parent_path());
        std::ofstream(root.path() / name) << text << '\n';
    };
    write("proc/self/cgroup", groups);
    for (const auto& [name, text] : files) write("sys/fs/cgroup/" + name, text);
    return cpu_quota(root.path());
}

TEST(CpuQuota, IsTheTightestOfAGroupAndItsAncestorsRoundedUp) {
    EXPECT_EQ(quota_with("0::/", {{"cpu.max", "250000 100000"}}), 3);
    EXPECT_EQ(quota_with("0::/", {{"cpu.max", "1000 100000"}}), 1);
    EXPECT_EQ(quota_with("0::/", {{"cpu.max", "max 100000"}}), std::nullopt);
    EXPECT_EQ(quota_with("0::/pod/app", {{"pod/cpu.max", "400000 100000"},
                                         {"pod/app/cpu.max", "800000 100000"},
                                         {"other/cpu.max", "100000 100000"}}),
              4);
}

TEST(CpuQuota, IsFoundInAContainerOfVersionOne) {
    const auto with_quota = [](const char* quota) {
        return quota_with(
            "5:cpuset:/docker/1f\n4:cpu,cpuacct:/docker/1f",
            {{"cpu,cpuacct/cpu.cfs_quota_us", quota}, {"cpu,cpuacct/cpu.cfs_period_us", "50000"}});
    };
    EXPECT_EQ(with_quota("100000"), 2);
    EXPECT_EQ(with_quota("-1"), std::nullopt);
}

}  // namespace
}  // namespace fusile::os
