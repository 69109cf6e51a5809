// The mistakes that a kernel with Hopper's instructions can make, and how each is reported.

#include <gtest/gtest.h>

#include <fusile/fusile.hpp>

#include "support/errors.hpp"

namespace fusile::testing {
namespace {

struct Mistakes {
    int announced_bytes = 2 * 64 * 64;
    bool waits_for_copy = true;
    bool waits_for_product = true;
    int stage = 0;
};

// The square of a 64 x 64 matrix, padded with zeros.
Tensor square_by_warpgroups(const Tensor& x, Mistakes mistakes = {}) {
    const auto squaring = kernel("squaring", [=](In<Float16> a, Out<Vec<float, 2>> b) {
        const SharedTiles<Float16> tiles(1, 64, 64);
        const Mbarriers filled(1, 1);
        const auto produce = [&] {
            filled.arrive(0, mistakes.announced_bytes);
            copy_tile(tiles[0], a, {0, 0}, filled, 0);
        };
        specialise(produce, [&] {
            WarpgroupSums sums(64);
            if (mistakes.waits_for_copy) filled.wait(0, 0);
            sums.add_product(tiles[mistakes.stage], tiles[0].transposed());
            if (mistakes.waits_for_product) sums.wait();
            sums.for_each([&](const Index& row, const Index& column, const Vec<float, 2>& pair) {
                b(row, column / 2) = pair;
            });
        });
    });
    Tensor y = zeros({64, 64}, float32, x.device());
    squaring.launch(groups(1, {.group = 2 * warpgroup_size}), x, y);
    eval(y);
    return y;
}

Tensor ones_on(const char* device, std::int64_t columns = 24) {
    return ones({10, columns}, float16, Device(device));
}

TEST(Warpgroups, ACopyFillsWhatIsOutsideWithZeros) {
    EXPECT_EQ(sum(square_by_warpgroups(ones_on("check:cuda"))).item<float>(), 10 * 10 * 24);
}

TEST(Warpgroups, TheCheckDeviceFindsMissingWaits) {
    const Tensor x = ones_on("check:cuda");
    EXPECT_ERROR(square_by_warpgroups(x, {.announced_bytes = 64}), DeviceError, "will never end");
    EXPECT_ERROR(square_by_warpgroups(x, {.waits_for_copy = false}), DeviceError, "check: ");
    EXPECT_ERROR(square_by_warpgroups(x, {.waits_for_product = false}), DeviceError,
                 "still writing");
    EXPECT_ERROR(square_by_warpgroups(x, {.stage = 1}), IndexError, "out of bounds");
}

TEST(Warpgroups, OtherDevicesAndUnalignedRowsAreRefused) {
    EXPECT_ERROR(square_by_warpgroups(ones_on("check:cuda:sm_80")), ValueError, "has_warpgroups");
    EXPECT_ERROR(square_by_warpgroups(ones_on("check:cuda", 20)), ShapeError, "multiple of 8");
}

}  // namespace
}  // namespace fusile::testing
