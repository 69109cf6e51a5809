#include <array>
#include <limits>

#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/errors.hpp"

namespace fusile::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

using Creation = OnEveryDevice;

TEST_P(Creation, RangesFollowNumPy) {
    EXPECT_THAT(arange(3).to_vector<std::int64_t>(), ElementsAre(0, 1, 2));
    EXPECT_THAT(arange(10, 0, -4, uint8).to_vector<int>(), ElementsAre(10, 6, 2));
    EXPECT_THAT(arange(1, 2, 0.25).to_vector<float>(), ElementsAre(1, 1.25, 1.5, 1.75));
    EXPECT_THAT(arange(3, 1).to_vector<int>(), IsEmpty());
    constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
    EXPECT_THAT(arange(-most, most, most).to_vector<std::int64_t>(), ElementsAre(-most, 0));
    EXPECT_EQ(arange(256, uint8).size(), 256);
}

TEST_P(Creation, ConstantsTakeNoMemoryUntilEvaluated) {
    const std::int64_t before = stats().live_bytes;
    const Tensor vast = full({1LL << 40}, 2.5);
    EXPECT_EQ(stats().live_bytes, before);
    EXPECT_THAT(slice(vast, {{-2}}).to_vector<float>(), ElementsAre(2.5, 2.5));
    EXPECT_ERROR(eval(vast), MemoryError, "full", "4.0 TiB", "limit");
    EXPECT_THAT(ones({2}, bool_).to_vector<bool>(), ElementsAre(true, true));
}

TEST_P(Creation, AnyNonZeroByteIsTrue) {
    const std::array<std::uint8_t, 3> bytes = {0, 2, 255};
    EXPECT_EQ(sum(from_bytes(std::as_bytes(std::span(bytes)), bool_, {3})).item<int>(), 2);
}

TEST_P(Creation, TensorsMoveBetweenDevices) {
    const Tensor there = (tensor<float>({1, 2}, {2}, Device("cpu")) * 2).to(device());
    EXPECT_EQ(there.device(), device());
    EXPECT_THAT((there + 1).to(Device("cpu")).to_vector<float>(), ElementsAre(3, 5));
    EXPECT_EQ(zeros({0, 2}).to(Device("cpu")).shape(), (Shape{0, 2}));
}

FUSILE_TEST_ON_EVERY_DEVICE(Creation);

TEST(Reading, ConvertsOnlyWhatIsExact) {
    EXPECT_EQ(tensor<std::int64_t>({-5}).item<float>(), -5);
    EXPECT_EQ(tensor<float>({0.1F}).item<double>(), double{0.1F});
    EXPECT_ERROR(tensor<float>({2.5}).item<int>(), ValueError, "item", "2.5", "int32", "astype");
    EXPECT_ERROR(tensor<int>({1, -1}).to_vector<unsigned>(), ValueError, "to_vector", "-1",
                 "uint32");
    EXPECT_ERROR(tensor<double>({0.1}).item<float>(), ValueError, "0.1", "float32");
    EXPECT_ERROR(zeros({2}).item<float>(), ShapeError, "item", "(2,)");
    EXPECT_ERROR(Tensor().shape(), ValueError, "no value");
}

TEST(CreationErrors, NameTheCause) {
    EXPECT_ERROR(tensor<float>({1, 2, 3}, {2, 2}), ShapeError, "(2, 2)", "4 values",
                 "3 were given");
    EXPECT_ERROR(zeros({2, -1}), ShapeError, "zeros", "(2, -1)");
    EXPECT_ERROR(full({2}, 300, int8), ValueError, "300", "int8");
    EXPECT_ERROR(arange(0, 5, 0), ValueError, "step");
    EXPECT_ERROR(arange(257, uint8), ValueError, "256", "uint8");
    EXPECT_ERROR(arange(0.5, int32), TypeError, "int32");
    EXPECT_ERROR(arange(std::numeric_limits<double>::quiet_NaN()), ValueError, "arange", "nan");
}

TEST(Devices, AreListedWithTheCpuFirst) {
    EXPECT_EQ(devices().front(), Device("cpu"));
    for (const DeviceStatus& status : device_statuses())
        EXPECT_NE(status.description, "") << status.name;
}

TEST(Devices, ABadNameIsNamed) {
    EXPECT_ERROR(Device("tpu"), DeviceError, "'tpu'", "cpu", "cuda");
    EXPECT_ERROR(Device(""), DeviceError, "''");
    EXPECT_ERROR(Device("cpu:1"), DeviceError, "'cpu:1'");
    EXPECT_ERROR(Device("cuda:99"), DeviceError, "'cuda:99'");
    EXPECT_ERROR(Device("check:tpu"), DeviceError, "'check:tpu'");
    EXPECT_ERROR(Device("../fusile/cpu"), DeviceError, "no back end");
}

}  // namespace
}  // namespace fusile::testing
