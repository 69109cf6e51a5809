// Sizes past the limits of grids and of 32-bit offsets.
#include "support/devices.hpp"

namespace fusile::testing {
namespace {

using Huge = OnEveryDevice;

TEST_P(Huge, OffsetsPassThirtyTwoBits) {
    const std::int64_t size = (std::int64_t{1} << 32) + 8;
    const Tensor x = (arange(size) == size - 1).astype(uint8);
    eval(x);
    EXPECT_EQ(argmax(x).item<std::int64_t>(), size - 1);
    EXPECT_EQ(sum(x).item<int>(), 1);
    EXPECT_EQ(take(x, tensor<std::int64_t>({size - 1})).item<int>(), 1);
    EXPECT_EQ(argmax(max(reshape(x, {-1, 8}), 0)).item<int>(), 7);
}

TEST_P(Huge, EveryElementIsReached) {
    for (const std::int64_t size : {(1 << 24) + 1, 34'000'000}) {
        const Tensor x = arange(size, int32);
        eval(x);
        const std::vector<int> values = (x + 1).to_vector<int>();
        std::int64_t wrong = 0;
        for (std::int64_t i = 0; i < size; ++i) wrong += values[i] != i + 1 ? 1 : 0;
        EXPECT_EQ(wrong, 0);
    }
}

FUSILE_TEST_ON_HARDWARE(Huge);

}  // namespace
}  // namespace fusile::testing
