// Sizes past the limits of grids, of 32-bit offsets and of traces.
#include <gmock/gmock.h>

#include "compile/device_context.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"

namespace fusile::testing {
namespace {

using Huge = OnEveryDevice;  // too slow for every run
using Large = OnEveryDevice;

TEST_P(Huge, OffsetsPassThirtyTwoBits) {
    const std::int64_t size = (std::int64_t{1} << 32) + 8;
    const Tensor x = (arange(size) == size - 1).astype(uint8);
    if (size > context_of(device()).target().max_tensor_bytes()) {
        EXPECT_ERROR(eval(x), MemoryError, "4.0 GiB", "limit");
        return;
    }
    eval(x);
    EXPECT_EQ(argmax(x).item<std::int64_t>(), size - 1);
    EXPECT_EQ(sum(x).item<int>(), 1);
    EXPECT_EQ(take(x, tensor<std::int64_t>({size - 1})).item<int>(), 1);
    EXPECT_EQ(argmax(max(reshape(x, {-1, 8}), 0)).item<int>(), 7);
    EXPECT_EQ(take(matmul(reshape(x, {-1, 8}), ones({8, 3}, uint8)), -1).item<int>(), 1);
}

TEST_P(Large, EveryElementIsReached) {
    for (const std::int64_t size : {(1 << 24) + 1, 34'000'000}) {
        const Tensor x = arange(size, int32);
        if (x.nbytes() > context_of(device()).target().max_tensor_bytes()) {
            EXPECT_ERROR(eval(x), MemoryError, "limit", "128.0 MiB");
            EXPECT_ERROR(tensor(std::vector<int>(size)), MemoryError, "limit", "128.0 MiB");
            continue;
        }
        eval(x);
        const std::vector<int> values = (x + 1).to_vector<int>();
        std::int64_t wrong = 0;
        for (std::int64_t i = 0; i < size; ++i) wrong += values[i] != i + 1 ? 1 : 0;
        EXPECT_EQ(wrong, 0);
    }
}

TEST_P(Large, MoreGroupsThanOneAxisHoldsAllRun) {
    const Tensor rows = reshape(arange(70'001 * 1024) % 1024 == 0, {-1, 1024});
    EXPECT_EQ(sum(sum(rows, 1) * arange(70'001)).item<std::int64_t>(),
              std::int64_t{70'001} * 35'000);
    const Tensor sparse = (arange(70'001 * 1024, int32) % 70'001 == 0).astype(uint8);
    eval(sparse);
    EXPECT_EQ(sum(sparse).item<int>(), 1024);
}

TEST_P(Large, PositionsPassThirtyTwoBits) {
    const Tensor tail = slice(arange(std::int64_t{1} << 40), {{-3}});
    EXPECT_EQ(sum(tail).item<std::int64_t>(), (std::int64_t{3} << 40) - 6);
}

// A device that ends long loops early must divide them among kernels, or refuse them.
TEST_P(Large, NoLoopEndsEarly) {
    const OptionsScope scope({.deterministic = true});
    const Tensor total = index_add(zeros({1}), zeros({1'000'000}, int32), 1);
    if (context_of(device()).target().max_iterations < 1'000'000) {
        EXPECT_ERROR(eval(total), DeviceError, "index_add", "limit is 65535");
    } else {
        EXPECT_EQ(total.item<float>(), 1'000'000);
    }
}

TEST_P(Large, NoLoopOfAUsersEndsEarly) {
    const auto slow_maximum = [](auto a, auto b) {
        loop_while([&] { return a < b; }, [&] { a += 1; });
        return a;
    };
    const auto by_kernel = kernel(
        "slow_maximum", [&](InOut<int> x) { x[1] = slow_maximum(Index(x[0]), Index(x[1])); });
    for (const int passes : {1000, 100'000}) {
        const Tensor x = tensor<int>({0, passes});
        Tensor launched = x;
        by_kernel.launch(threads(1, {.group = 1, .check_bounds = false}), launched);
        for (const Tensor& result :
             {launched, map<int, int>(slow_maximum, 0, x), reduce<int>(slow_maximum, 0, x, 0),
              associative_scan<int>(slow_maximum, 0, x)}) {
            try {
                EXPECT_EQ(result.to_vector<int>().back(), passes);
            } catch (const DeviceError& error) {
                EXPECT_THAT(error.what(), ::testing::HasSubstr("limit on iterations"));
                EXPECT_GT(passes, context_of(device()).target().max_iterations);
            }
        }
    }
}

FUSILE_TEST_ON_HARDWARE(Huge);
FUSILE_TEST_ON_HARDWARE(Large);

TEST(Runaways, ATraceIsStopped) {
    const auto endless = jit([](Tensor x) {
        while (x.size() > 0) x = -x;
        return x;
    });
    EXPECT_ERROR(endless(zeros({2})), ValueError, "more than 1000000 ops", "fu::scan");
}

TEST(Runaways, AKernelIsStopped) {
    const auto endless = [](Value<float> x) {
        for (std::uint64_t step = 1; step != 0; ++step) x = x * x;
        return x;
    };
    EXPECT_ERROR(map<float>(endless, zeros({2})), ValueError, "instructions", "fu::loop");
}

TEST(Runaways, TooManyPendingOpsAreRefusedAndNotLost) {
    std::vector<Tensor> chains(2001, tensor<int>({5}));
    for (Tensor& x : chains) {
        for (int step = 0; step < 500; ++step) x = -x;
    }
    EXPECT_ERROR(eval(chains), ValueError, "more than 1000000 ops");
    EXPECT_EQ(chains.back().item<int>(), 5);
}

}  // namespace
}  // namespace fusile::testing
