// Processes that are killed, that exit in the middle of their work, or that run out of memory.
#include <csignal>
#include <fstream>
#include <thread>

#include <gmock/gmock.h>

#include "base/os/files.hpp"
#include "base/os/host.hpp"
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

TEST_P(Saves, RefuseAFileThatIsReadOnly) {
    std::filesystem::permissions(path(), std::filesystem::perms::owner_read);
    EXPECT_ERROR(save(path(), contents(5)), FileError, "weights", "read-only");
    expect_the_old_file();
    EXPECT_EQ(folder.files().size(), 1);
}

TEST_P(Saves, WriteTheTargetOfADanglingLink) {
    const std::filesystem::path link = folder.path() / "links" / path().filename();
    std::filesystem::remove(path());
    std::filesystem::create_directory(link.parent_path());
    std::filesystem::create_symlink("next", link);
    std::filesystem::create_symlink(".." / path().filename(), link.parent_path() / "next");
    save(link, contents(3));
    EXPECT_TRUE(std::filesystem::is_symlink(link));
    expect_the_old_file();

    std::filesystem::remove(path());
    std::filesystem::create_symlink(link, path());
    EXPECT_ERROR(save(link, contents(3)), FileError, "symbolic links");
}

TEST_P(Saves, ThatRewriteAFileInPlaceGiveALoadItsValuesOrAnError) {
    constexpr int size = 1 << 20;
    save(path(), contents(size));
    const std::string bytes = os::read_file(path());
    const std::jthread writer([&](const std::stop_token& token) {
        while (!token.stop_requested()) {
            std::ofstream(path(), std::ios::binary) << bytes;
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
        }
    });
    for (const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(500);
         std::chrono::steady_clock::now() < end;) {
        try {
            const Tensor x = load(path(), Device("cpu")).at(key());
            ASSERT_EQ(std::ranges::count(x.to_vector<int>(), 7), size);
        } catch (const FileError& error) {
            ASSERT_THAT(error.what(), ::testing::HasSubstr("weights"));
        }
    }
}

INSTANTIATE_TEST_SUITE_P(, Saves, ::testing::Values("npy", "npz", "safetensors"));

/// A GPU's driver does not outlive a fork, so `EXPECT_EXIT` starts the program anew.
class InANewProcess : public OnEveryDevice {
protected:
    InANewProcess() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
};

using Exits = InANewProcess;

/// For a new process that exits with threads at work, or without those of its parent. A leak check
/// there would be slow, and would report what those threads hold.
class WithoutLeakChecks {
public:
    WithoutLeakChecks() { setenv(variable, (usual_ + ":detect_leaks=0").c_str(), 1); }
    ~WithoutLeakChecks() { setenv(variable, usual_.c_str(), 1); }
    WithoutLeakChecks(const WithoutLeakChecks&) = delete;
    WithoutLeakChecks& operator=(const WithoutLeakChecks&) = delete;

private:
    static constexpr const char* variable = "LSAN_OPTIONS";
    std::string usual_ = os::environment(variable).value_or("");
};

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

// Each number of steps compiles a different kernel.
bool adds_up(int steps) {
    Tensor x = arange(1000);
    for (int step = 0; step < steps; ++step) x = maximum(x + 1, 0);
    return sum(x).item<int>() == 499'500 + 1000 * steps;
}

bool multiplies(int size, Device device = default_device()) {
    const Tensor x = ones({size, size}, float32, device);
    return min(matmul(x, x)).item<float>() == static_cast<float>(size);
}

[[noreturn]] void evaluate_in_an_exit_handler() {
    static const auto twice = jit([](const Tensor& x) { return x * 2; });
    static const auto is_right = [] {
        return adds_up(1) && multiplies(100) && sum(twice(arange(4))).item<int>() == 12;
    };
    std::atexit([] {
        bool has_run_known_kernels = false;
        try {
            has_run_known_kernels = is_right();
            if (!has_run_known_kernels || !adds_up(2)) std::_Exit(1);
        } catch (const DeviceError& error) {
            const bool must_work = !has_run_known_kernels && default_device().name() == "cpu";
            if (must_work || std::string(error.what()).find("exit") == std::string::npos)
                std::_Exit(2);
        }
    });
    std::exit(is_right() ? 7 : 3);
}

TEST_P(Exits, LetAHandlerEvaluateOrGiveItAnError) {
    EXPECT_EXIT(evaluate_in_an_exit_handler(), ::testing::ExitedWithCode(7), "");
}

// The threads catch nothing. The handler keeps the process there after the libraries have gone.
[[noreturn]] void exit_while_threads_work(std::chrono::milliseconds delay) {
    static const Tensor held = tensor<int>({1, 2});
    std::atexit([] { std::this_thread::sleep_for(std::chrono::milliseconds(200)); });
    const auto repeat = [](auto work) {
        std::thread([work] {
            for (int round = 1; work(round); ++round) {
            }
            std::_Exit(1);
        }).detach();
    };
    repeat(adds_up);
    repeat([](int /*round*/) { return multiplies(300); });
    std::this_thread::sleep_for(delay);
    std::exit(7);
}

TEST_P(Exits, WhileThreadsWorkAreClean) {
    const WithoutLeakChecks unchecked;
    for (const int milliseconds : {5, 100, 1000}) {
        EXPECT_EXIT(exit_while_threads_work(std::chrono::milliseconds(milliseconds)),
                    ::testing::ExitedWithCode(7), "");
    }
}

// Its threads take over the stacks of the parent's, which a driver's exit handler may then join.
[[noreturn]] void exit_as_a_child_does() {
    if (!adds_up(1)) std::_Exit(1);
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        std::vector<std::jthread> threads(16);
        for (std::jthread& thread : threads)
            thread =
                std::jthread([] { std::this_thread::sleep_for(std::chrono::milliseconds(20)); });
        threads.clear();
        std::exit(7);
    }
    int status = 0;
    waitpid(child, &status, 0);
    std::_Exit(WIFEXITED(status) ? WEXITSTATUS(status) : 2);
}

TEST_P(Exits, OfAForkedChildAreClean) {
    const WithoutLeakChecks unchecked;
    EXPECT_EXIT(exit_as_a_child_does(), ::testing::ExitedWithCode(7), "");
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
        // A full adapter goes on into the host's memory, which this test is not to use up.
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

[[noreturn]] void call_openblas_within(rlim_t bytes) {
    alarm(30);
    const Device cpu("cpu");
    set_default_device(cpu);
    if (!adds_up(1)) std::_Exit(1);
    allow_only_more_memory(bytes);
    try {
        const bool is_right =
            multiplies(600) && std::abs(max(svdvals(ones({300, 300}))).item<float>() - 300) < 1e-3;
        std::exit(is_right ? 0 : 1);
    } catch (const MemoryError&) {
        std::exit(0);
    }
}

TEST_P(FullMemory, NeverHangsInOpenBlas) {
    if (GetParam() != "cpu") return;
    for (rlim_t mebibytes = 10; mebibytes < 800; mebibytes += 60) {
        EXPECT_EXIT(call_openblas_within(mebibytes << 20), ::testing::ExitedWithCode(0), "")
            << mebibytes;
    }
}

// The buffers are never written, so they take no memory yet.
TEST_P(FullMemory, OfTheHostBoundsWebGpuInSoftware) {
    if (!GetParam().starts_with("webgpu") || !is_emulated(device())) return;
    runtime::Driver& driver = context_of(device()).driver();
    constexpr std::int64_t bytes = 128 << 20;
    std::vector<void*> buffers;
    while (void* buffer = driver.allocate(bytes)) {
        buffers.push_back(buffer);
        ASSERT_LE(std::ssize(buffers) * bytes, os::memory_bytes());
    }
    EXPECT_GT(buffers.size(), 0);
    for (void* buffer : buffers) driver.free({buffer, bytes});
    EXPECT_TRUE(adds_up(1));
}

FUSILE_TEST_ON_HARDWARE(FullMemory);

}  // namespace
}  // namespace fusile::testing
