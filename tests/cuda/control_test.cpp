// How the JIT's loops and branches reach the driver, on its stand-in.

#include <random>
#include <vector>

#include <gtest/gtest.h>

#include <fusile/fusile.hpp>
#include <fusile/interrupts.hpp>

#include "stand_in.hpp"

namespace fusile {
namespace {

class ControlOnCuda : public ::testing::Test {
protected:
    void TearDown() override {
        gpu.is_busy = false;
        gpu.usable_multiprocessors = 132;
    }

    // Leaves the counts of this one call in `gpu`, and returns the digest of its work.
    std::uint64_t run(const auto& f, std::uint64_t conditions = 0) {
        gpu.digest = gpu.downloads = gpu.plain_launches = gpu.graph_launches = gpu.captures = 0;
        gpu.conditions = conditions;
        eval(f(x));
        return gpu.digest;
    }

    CudaStandIn& gpu = cuda_stand_in();
    const Tensor x = tensor(std::vector<float>(1 << 18), {1 << 18}, Device("cuda"));
};

Tensor grow(const Tensor& x) {
    return while_loop([](const Tensor& y) { return sum(y) < 100; },
                      [](const Tensor& y) { return flip(y) + 1; }, x);
}

Tensor nested_control(const Tensor& x) {
    const auto pass = [](const Tensor& y) {
        return cond(
            max(y) > 0, [&] { return grow(y); }, [&] { return flip(y); });
    };
    return while_loop([](const Tensor& y) { return min(y) < 5; }, pass, x) * 2;
}

TEST_F(ControlOnCuda, DoesTheHostsWorkWithoutTheHost) {
    const OptionsScope scope({.fuse = false});
    const auto on_device = jit(nested_control);
    for (int call = 0; call < 3; ++call) run(on_device);
    std::mt19937_64 random(1);
    for (int trial = 0; trial < 10; ++trial) {
        const std::uint64_t half_set = random();
        const std::uint64_t conditions = half_set | random();
        const std::uint64_t expected = run(jit(nested_control), conditions);
        EXPECT_GT(gpu.downloads, 0);
        EXPECT_EQ(run(on_device, conditions), expected);
        EXPECT_EQ(gpu.graph_launches, 1);
        EXPECT_EQ(gpu.downloads + gpu.plain_launches + gpu.captures, 0);
    }
}

TEST_F(ControlOnCuda, StopsAnEndlessLoopAtAnInterrupt) {
    struct Interrupt {};
    const auto f = jit(grow);
    const InterruptScope scope([&] {
        if (gpu.is_busy) throw Interrupt();
    });
    for (int call = 0; call < 3; ++call) run(f);
    gpu.is_busy = true;
    EXPECT_THROW(run(f), Interrupt);
    EXPECT_FALSE(gpu.is_busy);
}

TEST_F(ControlOnCuda, ReplaysALongLoopInParts) {
    const OptionsScope scope({.fuse = false});
    const auto long_loop = [](const Tensor& first) {
        return fori_loop(
            0, 5001, [](const Tensor& i, const Tensor& y) { return flip(y) + i.astype(float32); },
            first);
    };
    const auto f = jit(long_loop);
    const std::uint64_t first = run(f);
    for (int call = 0; call < 2; ++call) EXPECT_EQ(run(f), first);
    EXPECT_EQ(gpu.plain_launches + gpu.captures, 0);
    EXPECT_LT(gpu.graph_launches, 100);
}

TEST_F(ControlOnCuda, LaunchesNoMoreResidentGroupsThanFit) {
    const auto flips = [](const Tensor& first) {
        return fori_loop(
            0, full({}, 10, int32, first.device()),
            [](const Tensor& /*i*/, const Tensor& y) { return flip(y) + 1; }, first);
    };
    run(flips, 1);
    EXPECT_EQ(gpu.last_cooperative_groups, 132);
    gpu.usable_multiprocessors = 40;
    run(flips, 1);
    EXPECT_EQ(gpu.last_cooperative_groups, 33);
}

}  // namespace
}  // namespace fusile
