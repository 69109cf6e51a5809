// When things run, what is kept, and what is compiled.

#include <cfenv>
#include <limits>

#include <gmock/gmock.h>

#include "base/os/float_mode.hpp"
#include "support/devices.hpp"

namespace fusile::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

using Evaluation = OnEveryDevice;

TEST_P(Evaluation, RunsOnlyOnReadingAndOnlyOnce) {
    reset_stats();
    const Tensor y = tensor<float>({1, 2}) * 3;
    EXPECT_EQ(stats().launches, 0);
    EXPECT_THAT(y.to_vector<float>(), ElementsAre(3, 6));
    EXPECT_THAT(y.to_vector<double>(), ElementsAre(3, 6));
    EXPECT_EQ(stats().launches, 1);
}

TEST_P(Evaluation, KeepsHeldReductionsAndRecomputesTheRest) {
    const Tensor doubled = tensor<float>({1, 2, 3, 6}) * 2;
    const Tensor average = mean(doubled);
    const Tensor position = argmax(doubled);
    EXPECT_EQ((average + position).item<float>(), 9);
    reset_stats();
    EXPECT_EQ(average.item<float>(), 6);
    EXPECT_EQ(position.item<int>(), 3);
    EXPECT_EQ(stats().launches, 0);
    EXPECT_THAT(doubled.to_vector<float>(), ElementsAre(2, 4, 6, 12));
    EXPECT_EQ(stats().launches, 1);
}

TEST_P(Evaluation, ReleasesWhatAResultNoLongerNeeds) {
    const std::int64_t before = stats().live_bytes;
    Tensor total = sum(tensor(std::vector<float>(1000, 1)));
    EXPECT_EQ(stats().live_bytes - before, 4000);
    eval(total);
    EXPECT_EQ(stats().live_bytes - before, 4);
    total = {};
    EXPECT_EQ(stats().live_bytes, before);
}

TEST_P(Evaluation, ASteadyLoopPlansCompilesAndAllocatesNothing) {
    Tensor x = tensor(std::vector<float>(100));
    for (int step = 1; step <= 500; ++step) {
        if (step == 3) reset_stats();
        eval(x = x + step);
    }
    const Stats after = stats();
    EXPECT_EQ(after.plans + after.compiles + after.disk_hits + after.allocations, 0);
    EXPECT_THAT(x.to_vector<float>(), Each(500 * 501 / 2));
}

TEST_P(Evaluation, FiveHundredLengthsCostFewCompiles) {
    using Function = Tensor (*)(const Tensor&);
    const auto functions = std::to_array<Function>({
        [](const Tensor& x) { return sin(x * 2 + 4) * x + 1; },
        [](const Tensor& x) { return sum(x); },
        [](const Tensor& x) { return softmax(x); },
        [](const Tensor& x) { return softmax(x * expand_dims(arange(3), 1)); },
        [](const Tensor& x) { return sum(expand_dims(x, 1) * arange(5), 0); },
    });
    for (std::size_t i = 0; i < functions.size(); ++i) {
        reset_stats();
        std::int64_t most_kernels = 0;
        for (int length = 1; length <= 500; ++length) {
            const std::int64_t before = stats().launches;
            async_eval(functions[i](tensor(std::vector<float>(length))));
            most_kernels = std::max(most_kernels, stats().launches - before);
        }
        EXPECT_LE(stats().compiles, 16 * most_kernels) << "function " << i;
    }
}

TEST_P(Evaluation, ALoopThatNeverReadsStaysBounded) {
    const std::int64_t before = stats().live_bytes;
    reset_stats();
    Tensor a = zeros({10});
    Tensor b = ones({10});
    for (int step = 0; step < 3000; ++step) {
        a += b * tensor(std::vector<float>(10, 1));
        b = minimum(a, 1);
    }
    EXPECT_LT(stats().peak_bytes - before, 600 * a.nbytes());
    EXPECT_THAT(a.to_vector<float>(), Each(3000));
}

TEST_P(Evaluation, ALoopOverConstantsOrSmallBroadcastsRunsByItselfToo) {
    for (Tensor x : {zeros({5}), broadcast_to(tensor<float>({0}), {5})}) {
        reset_stats();
        for (int step = 0; step < 600; ++step) x += 1;
        EXPECT_GT(stats().launches, 0);
        EXPECT_THAT(x.to_vector<float>(), Each(600));
    }
}

TEST_P(Evaluation, ALongChainNeverStoresABroadcast) {
    const Tensor row = tensor(std::vector<float>(100'000));
    Tensor outer = expand_dims(row, 1) + row;  // 40 GB
    for (int step = 0; step < 1200; ++step) outer += 1;
    reset_stats();
    outer = {};
    EXPECT_LT(stats().peak_bytes, 1 << 30);
}

FUSILE_TEST_ON_EVERY_DEVICE(Evaluation);

TEST(DeepGraphs, AreEvaluated) {
    Tensor x = zeros({2});
    for (int step = 0; step < 500'000; ++step) x += 1;
    EXPECT_THAT(x.to_vector<float>(), Each(500'000));
}

// This broadcast is too large to be stored, so the chain really is that deep.
TEST(DeepGraphs, AreDroppedWithoutRecursion) {
    const std::int64_t before = stats().live_bytes;
    Tensor x = broadcast_to(tensor<float>({1}), {1LL << 40});
    for (int step = 0; step < 500'000; ++step) x += 1;
    x = {};
    EXPECT_EQ(stats().live_bytes, before);
}

TEST(FloatMode, IsTheStandardOneInKernelsAndTheCallersAfter) {
    constexpr float tiny = std::numeric_limits<float>::denorm_min();
    const Tensor x = tensor<float>({tiny, 1});
    const Tensor y = x + tensor<float>({tiny, 0x1p-30F});
    using os::FloatControl;
    const std::uint64_t before = FloatControl::get();
    FloatControl::set(FloatControl::flushing);
    std::fesetround(FE_UPWARD);
    const std::uint64_t peculiar = FloatControl::get();
    eval(y);
    const std::uint64_t after = FloatControl::get();
    std::fesetround(FE_TONEAREST);
    FloatControl::set(before);
    EXPECT_EQ(after & ~FloatControl::flags, peculiar & ~FloatControl::flags);
    EXPECT_THAT(y.to_vector<float>(), ElementsAre(2 * tiny, 1));
}

}  // namespace
}  // namespace fusile::testing
