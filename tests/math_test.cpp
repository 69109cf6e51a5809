// What the math functions promise besides their accuracy, which tools/accuracy measures.
#include <numbers>

#include <gmock/gmock.h>

#include "support/devices.hpp"

namespace fusile::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

using Math = OnEveryDevice;

float largest_size(Tensor (*function)(const Operand&), double low, double high) {
    const Tensor x = linspace(low, high, 10'000);
    return max(maximum(abs(function(x)), abs(function(-x)))).item<float>();
}

TEST_P(Math, OfSixteenBitFloatsIsFloat32RoundedOnce) {
    for (const DType dtype : {float16, bfloat16}) {
        const Tensor x = bitcast(arange(0, 1 << 16, is_interpreted() ? 31 : 1, uint16), dtype);
        std::vector<Tensor> results;
        for (const auto function : std::initializer_list<Tensor (*)(const Operand&)>{
                 sqrt, rsqrt, exp, log, sin, tanh, erf, expm1, atan, sigmoid})
            results.insert(results.end(), {function(x), function(x.astype(float32))});
        eval(results);
        for (std::size_t i = 0; i < results.size(); i += 2) {
            const Tensor narrow = results[i].to(Device("cpu"));
            const Tensor rounded = results[i + 1].to(Device("cpu")).astype(dtype);
            EXPECT_TRUE(all(narrow == rounded || (isnan(narrow) && isnan(rounded))).item<bool>())
                << dtype << ", function " << i / 2;
        }
    }
}

TEST_P(Math, SmallArgumentsSurvive) {
    EXPECT_THAT(expm1(tensor(std::vector(67, 2e-9F))).to_vector<float>(), Each(2e-9F));
    EXPECT_EQ(log1p(tensor<float>({3e-12F})).item<float>(), 3e-12F);
}

TEST_P(Math, SinAndCosPeakAtOne) {
    constexpr double peak = std::numbers::pi / 2;
    EXPECT_EQ(largest_size(sin, peak - 5e-4, peak + 5e-4), 1);
    EXPECT_EQ(largest_size(cos, 0, 5e-4), 1);
}

TEST_P(Math, TanhAndErfSaturate) {
    EXPECT_THAT(tanh(tensor<float>({44, 60, -500})).to_vector<float>(), ElementsAre(1, 1, -1));
    EXPECT_THAT(erf(tensor<float>({5, 1e30F, -500})).to_vector<float>(), ElementsAre(1, 1, -1));
    EXPECT_EQ(largest_size(tanh, 7, 11), 1);
    EXPECT_EQ(largest_size(erf, 3.5, 4.5), 1);
}

FUSILE_TEST_ON_EVERY_DEVICE(Math);

}  // namespace
}  // namespace fusile::testing
