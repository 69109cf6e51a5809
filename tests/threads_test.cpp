#include <dlfcn.h>

#include <atomic>
#include <thread>

#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/processes.hpp"

namespace fusile::testing {
namespace {

void on_eight_threads(const std::function<void(int)>& work) {
    std::vector<std::jthread> threads;
    threads.reserve(8);
    for (int thread = 0; thread < 8; ++thread) threads.emplace_back(work, thread);
}

bool sums_on_every_core() {
    const Tensor x = tensor(std::vector<int>(1 << 20, 1), {1 << 20}, Device("cpu"));
    return sum(x * 3).item<int>() == 3 << 20;
}

using Threads = OnEveryDevice;

TEST_P(Threads, ExtendOnePendingTensor) {
    for (int round = 0; round < 20; ++round) {
        const Tensor shared = sum(reshape(arange(200), {2, 100}) + round, 1);
        on_eight_threads([&](int thread) {
            EXPECT_EQ(sum(shared * thread).item<int>(), (19900 + 200 * round) * thread);
            EXPECT_EQ(shared.to_vector<int>()[0], 4950 + 100 * round);
        });
    }
}

TEST_P(Threads, ReadOneUpdateInPlace) {
    for (int round = 0; round < 20; ++round) {
        const Tensor updated = index_add(tensor<int>({1, 2}), tensor<int>({0}), 10);
        on_eight_threads(
            [&](int thread) { EXPECT_EQ(sum(updated + thread).item<int>(), 13 + 2 * thread); });
    }
}

TEST_P(Threads, CallOneJitFunction) {
    const auto centred = jit(
        [](const Tensor& x, const Tensor& shift) { return cumulative_sum(x - max(x)) + shift; });
    on_eight_threads([&](int thread) {
        for (int round = 0; round < 20; ++round)
            EXPECT_THAT(centred(tensor<int>({0, thread}), round).to_vector<int>(),
                        ::testing::Each(round - thread));
    });
}

TEST_P(Threads, ShareThePool) {
    on_eight_threads([](int) { EXPECT_TRUE(sums_on_every_core()); });
}

FUSILE_TEST_ON_EVERY_DEVICE(Threads);

// A GPU driver may hold another LLVM, whose symbols ours would replace.
TEST(CpuModule, KeepsItsLlvmToItself) {
    EXPECT_EQ(exp(tensor<double>({0}, {1}, Device("cpu"))).item<double>(), 1);
    EXPECT_EQ(dlsym(RTLD_DEFAULT, "LLVMContextCreate"), nullptr);
}

using Forks = OnEveryDevice;

TEST_P(Forks, LeaveTheCpuWorkingAndMakeAGpuThrow) {
    ASSERT_TRUE(sums_on_every_core());
    const Tensor x = tensor<int>({1, 2});
    const bool is_on_the_host = is_interpreted() || GetParam() == "cpu";
    const auto child = [&] {
        try {
            return sums_on_every_core() && max(x * 7 - 1).item<int>() == 13 && is_on_the_host;
        } catch (const DeviceError& error) {
            return !is_on_the_host && std::string(error.what()).find("fork") != std::string::npos;
        }
    };
    EXPECT_EQ(count_succeeding_children(2, child), 2);
    EXPECT_EQ(sum(x).item<int>(), 3);
}

FUSILE_TEST_ON_EVERY_DEVICE(Forks);

bool factorises_on_every_core() {
    const Tensor x = eye(300, {}, Device("cpu")) + 1;
    return std::abs(max(svdvals(x)).item<float>() - 301) < 1e-3;
}

bool multiplies_on_every_core() {
    const Tensor x = ones({700, 700}, float64, Device("cpu"));
    return min(matmul(x, x)).item<double>() == 700;
}

// In a process of its own, which an alarm ends if a fork does not return.
TEST(ForksBesideOpenBlas, ReturnAndLeaveItWorkingOnBothSides) {
    for (const auto work : {factorises_on_every_core, multiplies_on_every_core}) {
        const auto fork_beside_threads = [work] {
            std::atomic<bool> is_right = true;
            std::vector<std::jthread> threads(3);
            for (std::jthread& thread : threads) {
                thread = std::jthread([&](const std::stop_token& token) {
                    while (!token.stop_requested()) {
                        if (!work()) is_right = false;
                    }
                });
            }
            for (int round = 0; round < 5; ++round) {
                if (count_succeeding_children(1, work) != 1) is_right = false;
            }
            threads.clear();
            return is_right.load();
        };
        EXPECT_EQ(count_succeeding_children(1, fork_beside_threads), 1);
    }
}

}  // namespace
}  // namespace fusile::testing
