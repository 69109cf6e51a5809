// Loops whose memory, and number of compiles, must not grow with their length.
#include <cmath>
#include <numeric>

#include <gmock/gmock.h>

#include "api/capture.hpp"
#include "compile/device_context.hpp"
#include "schedule/plan_cache.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"

namespace fusile::testing {
namespace {

using ::testing::Each;

constexpr std::int64_t mebibyte = 1 << 20;

// Each float takes four bytes.
Tensor batch_of(std::int64_t bytes, float value) {
    return tensor(std::vector<float>(bytes / 4, value));
}

// Counts from the start of the test.
class Memory : public OnEveryDevice {
protected:
    void SetUp() override {
        OnEveryDevice::SetUp();
        if (IsSkipped()) return;
        empty_cache();
        reset_stats();
        before_ = stats();
    }

    static std::int64_t used() { return context_of(device()).allocator().used_bytes(); }
    std::int64_t peak() const { return stats().peak_bytes - before_.live_bytes; }
    std::int64_t taken() const {
        return stats().live_bytes + stats().cached_bytes - before_.live_bytes -
               before_.cached_bytes;
    }

private:
    Stats before_;
};

TEST_P(Memory, AStateThatIsOnlyWatchedIsStored) {
    Tensor x = tensor<float>({1, -2, 3});
    double expected = 3;
    for (int step = 0; step < 100; ++step) {
        if (step == 4) reset_stats();
        x = x - 0.01 * sin(x);
        expected -= 0.01 * std::sin(expected);
        EXPECT_NEAR(max(abs(x)).item<float>(), expected, 1e-4);
    }
    EXPECT_EQ(stats().plans, 0);
}

TEST_P(Memory, StatesOfAnyFormCostFewPlans) {
    using Step = Tensor (*)(const Tensor&);
    const Tensor line = tensor<float>({0, 0, 0});
    const Tensor square = tensor(std::vector<float>(9), {3, 3});
    for (const Tensor& start : {square, expand_dims(line, 1) + line}) {
        for (const Step advance : std::to_array<Step>({
                 [](const Tensor& x) { return x + 1; },
                 [](const Tensor& x) { return transpose(x + 1); },
                 [](const Tensor& x) { return x * 2 - min(x) + 1; },
             })) {
            for (const bool keeps_history : {false, true}) {
                reset_stats();
                std::vector<Tensor> history = {start};
                for (int step = 1; step <= 30; ++step) {
                    history.push_back(advance(history.back()));
                    if (!keeps_history) history.erase(history.begin());
                    ASSERT_EQ(max(history.back()).item<float>(), step);
                }
                EXPECT_LE(stats().plans, 8);
            }
        }
    }
}

TEST_P(Memory, WhatIsMerelyHeldIsNeverStored) {
    const Tensor wide = astype(tensor(std::vector<std::uint8_t>(1000, 1)), float32);
    const Tensor first = exp(wide);
    const Tensor second = sin(first);
    for (int again = 0; again < 4; ++again) eval(sum(second + again));
    EXPECT_LT(peak(), wide.nbytes());
}

TEST_P(Memory, ReadingAStateAgainGivesTheSameBits) {
    Tensor x = random::normal(random::key(1), {5000});
    for (int step = 0; step < 4; ++step) {
        x = tanh(x) + sin(x) * exp(-x * x);
        const auto first = sum(x).item<float>();
        for (int again = 0; again < 2; ++again) EXPECT_EQ(sum(x).item<float>(), first);
    }
}

TEST_P(Memory, AStateStaysPendingWhereThereIsNoRoomForIt) {
    const Tensor start = batch_of(64 << 10, 0);
    const OptionsScope scope({.memory_limit = used() + (32 << 10)});
    Tensor x = start;
    for (int step = 1; step <= 3; ++step) EXPECT_EQ(max(x += 1).item<float>(), step);
}

TEST_P(Memory, UnreadWorkReleasesItsBatches) {
    if (is_interpreted()) return;
    const std::int64_t bytes = 4 * mebibyte;
    Tensor total = zeros({});
    std::vector<Tensor> maxima;
    for (int step = 0; step < 100; ++step) {
        const Tensor batch = batch_of(bytes, static_cast<float>(step % 2));
        total += mean(batch);
        maxima.push_back(max(batch) + step);
    }
    EXPECT_LT(peak(), 128 * mebibyte);
    EXPECT_EQ(total.item<float>(), 50);
    for (int step = 0; step < 100; ++step) EXPECT_EQ(maxima[step].item<float>(), step + step % 2);
}

TEST_P(Memory, UnreadWorkRunsBeforeTheLimitIsMet) {
    const std::int64_t bytes = 16 << 10;
    const OptionsScope scope({.memory_limit = used() + 12 * bytes});
    Tensor total = zeros({bytes / 4});
    std::vector<Tensor> means;
    for (int step = 0; step < 40; ++step) {
        total += batch_of(bytes, 1);
        means.push_back(mean(batch_of(bytes, static_cast<float>(step))));
    }
    EXPECT_EQ(batch_of(9 * bytes + bytes / 2, 0).nbytes(), 9 * bytes + bytes / 2);
    EXPECT_THAT(total.to_vector<float>(), Each(40));
    for (int step = 0; step < 40; ++step) EXPECT_EQ(means[step].item<float>(), step);
}

TEST_P(Memory, UnreadWorkKeepsItsBadIndexForItsReader) {
    const std::int64_t bytes = 16 << 10;
    const OptionsScope scope({.memory_limit = used() + 4 * bytes});
    std::vector<Tensor> picks;
    for (int step = 0; step < 10; ++step)
        picks.push_back(take(batch_of(bytes, 7), tensor<int>({step == 2 ? 5000 : 0})));
    EXPECT_EQ(picks[1].item<float>(), 7);
    EXPECT_ERROR(picks[2].item<float>(), IndexError, "5000");
}

TEST_P(Memory, SignaturesShareTheirScratch) {
    const auto f = jit([](const Tensor& x) { return max(cumulative_sum(x + 1, 1)); });
    const std::int64_t row_bytes = 1024;
    for (int round = 0; round < 2; ++round) {
        if (round == 1) reset_stats();
        for (int rows = 34; rows <= 64; rows += 3)
            EXPECT_EQ(f(zeros({rows, row_bytes / 4})).item<float>(), row_bytes / 4);
    }
    // The argument, and two temporaries of its size.
    EXPECT_LT(peak(), 4 * 64 * row_bytes);
    EXPECT_EQ(stats().plans, 0);
}

TEST_P(Memory, ScratchIsFreedUnderPressure) {
    const auto f =
        jit([](const Tensor& x) { return cumulative_sum(sum(cumulative_sum(x + 1, 1), 0)); });
    const auto call = [&](std::int64_t rows, std::int64_t columns) {
        return f(zeros({rows, columns})).to_vector<float>().front();
    };
    const std::int64_t bytes = 128 << 10;
    const OptionsScope scope({.memory_limit = used() + 7 * bytes / 2});
    for (int round = 0; round < 2; ++round) {
        EXPECT_EQ(call(bytes / 256, 64), bytes / 256);
        EXPECT_EQ(batch_of(3 * bytes, 0).nbytes(), 3 * bytes);
        EXPECT_EQ(call(bytes / 256, 64), bytes / 256);
        const Tensor held = batch_of(bytes, 0);
        EXPECT_EQ(call(1, bytes / 16), 1);
    }
}

TEST_P(Memory, TheCacheShrinksAfterASpike) {
    const Tensor small = tensor<float>({1});
    const auto large = jit([](const Tensor& x) { return max(cumulative_sum(x + 1, 1)); });
    if (is_interpreted()) {
        batch_of(100 * mebibyte, 0);
    } else {
        eval(large(zeros({25 * 1024, 1024})));
    }
    EXPECT_GE(taken(), 100 * mebibyte);
    for (int step = 0; step < 500; ++step) eval(small + step);
    EXPECT_LT(taken(), 65 * mebibyte);
}

TEST_P(Memory, EmptyCacheLeavesOnlyTheTensors) {
    const auto f = jit([](const Tensor& x) { return max(cumulative_sum(x + 1, 1)); });
    const Tensor x = reshape(batch_of(64 << 10, 0), {64, 256});
    for (int round = 0; round < 2; ++round) {
        EXPECT_EQ(f(x).item<float>(), 256);
        EXPECT_GT(taken(), x.nbytes());
        empty_cache();
        EXPECT_EQ(taken(), x.nbytes());
    }
}

FUSILE_TEST_ON_EVERY_DEVICE(Memory);

TEST(PendingWork, ReleasesWhatItBorrows) {
    const std::vector<float> values(mebibyte, 1);
    int borrowed = 0;
    int most = 0;
    Tensor total = zeros({}, float32, Device("cpu"));
    for (int step = 0; step < 100; ++step) {
        most = std::max(most, ++borrowed);
        total += mean(
            borrow(values.data(), {mebibyte}, Device("cpu"), {.release = [&] { --borrowed; }}));
    }
    EXPECT_LT(most, 32);
    EXPECT_EQ(total.item<float>(), 100);
}

// Nothing runs: the plan's buffers show what it would take.
TEST(LongSums, KeepFewOfTheirTermsAlive) {
    const std::int64_t size = 25 * mebibyte;
    const auto term = [&](int i) {
        return cumulative_sum(full({size}, i, float32, Device("cpu")));
    };
    Tensor whole = term(0);
    Tensor total = sum(whole);
    for (int i = 1; i < 60; ++i) {
        whole += tanh(term(i));
        total += sum(term(i));
    }
    for (const Tensor& result : {whole, total}) {
        const graph::Program program = capture({&node_of(result), 1}, Keep::nothing).program;
        const runtime::Plan plan = schedule::GuardedDraft(program, {result.device()}).draft.plan;
        for (const std::int64_t alignment : {0, 64}) {
            const runtime::LoweredPlan lowered = lower_plan(plan, {}, {alignment});
            std::int64_t bytes = 0;
            for (const int buffer : lowered.buffer_bytes)
                bytes += *lowered.sizes.constant_in(buffer);
            EXPECT_LE(bytes, 13 * whole.nbytes());
        }
    }
}

TEST(TheCache, KeepsWhatComesBackAfterManySmallCalls) {
    const Device cpu("cpu");
    const Tensor small = tensor<float>({1}, {1}, cpu);
    empty_cache(cpu);
    for (int round = 0; round < 5; ++round) {
        if (round == 3) reset_stats();
        eval(zeros({25 * mebibyte}, float32, cpu));
        for (int step = 0; step < 600; ++step) eval(small + step);
    }
    EXPECT_EQ(stats().allocations, 0);
}

}  // namespace
}  // namespace fusile::testing
