// The option `search_schedules`.
#include "support/devices.hpp"
#include "support/reference.hpp"

namespace fusile::testing {
namespace {

namespace ref = reference;

class Search : public OnEveryDevice {
protected:
    void SetUp() override {
        OnEveryDevice::SetUp();
        if (is_interpreted() || is_emulated(device()))
            GTEST_SKIP() << "the device's times say nothing of a schedule";
    }

    std::mt19937 random_{5};
};

TEST_P(Search, TriesOtherSchedulesOnceAndKeepsTheWinner) {
    const ref::Array values = ref::random_integers(random_, float32, {301, 517}, -9, 9);
    const Tensor x = ref::upload(values);
    const ref::Array sums = ref::reduce("sum", ref::binary("multiply", values, values), {1}, false);
    eval(sum(x * x, 1));

    const OptionsScope scope({.search_schedules = true});
    const std::int64_t before = stats().compiles;
    EXPECT_TRUE(ref::matches(sum(x * x, 1), sums));
    const std::int64_t searched = stats().compiles;
    EXPECT_GT(searched, before + 2);

    const std::string winner = explain(sum(x * x, 1)).kernels[0].transforms;
    const auto jitted = jit([](const Tensor& y) { return sum(y * y, 1); });
    EXPECT_TRUE(ref::matches(jitted(x), sums));
    EXPECT_EQ(explain(jitted, x).kernels[0].transforms, winner);
    EXPECT_EQ(stats().compiles, searched);
}

TEST_P(Search, LeavesKernelsThatDependOnDataAlone) {
    const Tensor x = ref::upload(ref::random_integers(random_, float32, {300}, -9, 9));
    const Tensor places = ref::upload(ref::random_integers(random_, int32, {900}, 0, 299));
    eval(take(x, places, 0));
    const OptionsScope scope({.search_schedules = true});
    const std::int64_t before = stats().compiles;
    eval(take(x, places, 0));
    EXPECT_EQ(stats().compiles, before);
}

FUSILE_TEST_ON_EVERY_DEVICE(Search);

}  // namespace
}  // namespace fusile::testing
