// Processes that are killed, that exit in the middle of their work, or that run out of memory.
#include <csignal>
#include <fstream>

#include <gmock/gmock.h>

#include "compile/device_context.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/processes.hpp"
#include "support/scratch_folder.hpp"

namespace fusile::testing {
namespace {

class Saves : public ::testing::TestWithParam<std::string> {
protected:
    void SetUp() override { save(path(), contents(3)); }

    std::filesystem::path path() const { return folder.path() / ("weights." + GetParam()); }
    static std::string key() { return GetParam() == "npy" ? "" : "x"; }
    static NamedTensors contents(int size) {
        return {{key(), tensor(std::vector<int>(size, 7), {size}, Device("cpu"))}};
    }

    void expect_the_old_file() const {
        EXPECT_THAT(load(path()).at(key()).to_vector<int>(), ::testing::ElementsAre(7, 7, 7));
    }

    ScratchFolder folder;
};

TEST_P(Saves, ThatAreKilledLeaveTheOldFileWhole) {
    for (const rlim_t written : {0, 10, 200, 39'000}) {
        const auto save_until_killed = [&] {
            std::signal(SIGXFSZ, [](int) { std::raise(SIGKILL); });
            limit_file_size(written);
            save(path(), contents(10'000));
            return true;
        };
        EXPECT_EQ(count_succeeding_children(1, save_until_killed), 0);
        expect_the_old_file();
    }
}

TEST_P(Saves, OnAFullDiskThrowAndLeaveOnlyTheOldFile) {
    const auto is_refused = [&] {
        std::signal(SIGXFSZ, SIG_IGN);
        limit_file_size(200);
        return bool(throws<FileError>([&] { save(path(), contents(10'000)); }, {"weights"}));
    };
    EXPECT_EQ(count_succeeding_children(1, is_refused), 1);
    expect_the_old_file();
    EXPECT_EQ(folder.files().size(), 1);
}

INSTANTIATE_TEST_SUITE_P(, Saves, ::testing::Values("npy", "npz", "safetensors"));

/// A GPU's driver does not outlive a fork, so `EXPECT_EXIT` starts the program anew.
class InANewProcess : public OnEveryDevice {
protected:
    InANewProcess() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
};

using Exits = InANewProcess;

[[noreturn]] void exit_with_work_pending() {
    static Tensor x;  // made before anything of the library's, and so destroyed after it
    static const auto step = jit([](const Tensor& y) { return softmax(y * y); });
    x = ones({1000, 1000});
    for (int round = 0; round < 50; ++round) x = step(x);
    async_eval({x});
    static const Tensor never_read = sum(x);
    std::exit(7);
}

TEST_P(Exits, WithWorkPendingAreClean) {
    EXPECT_EXIT(exit_with_work_pending(), ::testing::ExitedWithCode(7), "");
}

FUSILE_TEST_ON_HARDWARE(Exits);

void allow_only_more_memory(rlim_t bytes) {
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlimit limit{pages * getpagesize() + bytes, RLIM_INFINITY};
    setrlimit(RLIMIT_AS, &limit);
}

/// How many tensors of that size the device holds at once.
int count_that_fit(std::int64_t size) {
    std::vector<Tensor> held;
    const auto fill = [&] {
        while (true) eval(held.emplace_back(full({size}, 3, float32)));
    };
    EXPECT_ERROR(fill(), MemoryError, "tensors hold");
    const Tensor refused = held.back();
    const auto count = static_cast<int>(held.size()) - 1;
    held.clear();
    EXPECT_EQ(take(refused, -1).item<float>(), 3);
    return count;
}

[[noreturn]] void run_out_of_memory(Device device) {
    const bool takes_the_hosts = device.name() == "cpu" || is_emulated(device);
    const std::int64_t size = std::min<std::int64_t>(takes_the_hosts ? 100 << 20 : 1 << 30,
                                                     context_of(device).target().max_buffer_bytes) /
                              4;
    // A driver's compiler that finds no memory may abort, so these kernels are built first.
    for (const std::int64_t each : {size, size / 2}) {
        const Tensor x = full({each}, 3, float32);
        eval(take(x, -1));
        eval(x);
    }
    if (takes_the_hosts) {
        allow_only_more_memory(450 << 20);
    } else if (device.name().starts_with("webgpu")) {
        // A full adapter goes on into the host's memory, until the system kills the process.
        set_options({.memory_limit = 20 * size});
    }
    const int large = count_that_fit(size);
    EXPECT_GT(large, 2);
    // No block in the cache has this size, and the cache holds all the memory.
    EXPECT_GE(count_that_fit(size / 2), 2 * large - 2);
    std::_Exit(::testing::Test::HasFailure() ? 1 : 0);
}

using FullMemory = InANewProcess;

TEST_P(FullMemory, EmptiesTheCacheThenThrowsAndGoesOn) {
    EXPECT_EXIT(run_out_of_memory(device()), ::testing::ExitedWithCode(0), "");
}

FUSILE_TEST_ON_HARDWARE(FullMemory);

}  // namespace
}  // namespace fusile::testing
