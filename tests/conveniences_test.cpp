// The short ways to write things in C++, and the lines that errors name.

#include <array>
#include <memory_resource>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/errors.hpp"

namespace fusile::testing {
namespace {

using ::testing::ElementsAre;

std::string this_line(CallSite site = CallSite::current()) {
    return fmt::format("(at conveniences_test.cpp:{})", site.line);
}

std::vector<int> elements(const Tensor& x) { return x.to_vector<int>(); }

TEST(Brackets, TakeIntegersTensorsAndSlices) {
    const Tensor x = reshape(arange(12), {3, 4});
    EXPECT_THAT(elements(x[1]), ElementsAre(4, 5, 6, 7));
    EXPECT_EQ(x[-1][std::size_t{2}].item<int>(), 10);
    EXPECT_EQ(x(2, -1).item<int>(), 11);
    EXPECT_THAT(elements(x({}, 1)), ElementsAre(1, 5, 9));
    EXPECT_THAT(elements(x({1}, {1, -1})), ElementsAre(5, 6, 9, 10));
    EXPECT_THAT(elements(x({{}, 1}, {{}, {}, -2})), ElementsAre(3, 1));
    EXPECT_THAT(elements(x(0, Slice{.step = 3})), ElementsAre(0, 3));
    EXPECT_THAT(elements(x(tensor({2, 0}), tensor({1, 3}))), ElementsAre(9, 3));
    EXPECT_THAT(elements(x[x % 5 == 0]), ElementsAre(0, 5, 10));
    EXPECT_EQ((x[{1, 3}].shape()), Shape({2, 4}));
    EXPECT_EQ(x(newaxis, ellipsis, 0).shape(), Shape({1, 3}));
    EXPECT_EQ(x({}, newaxis, {2}, newaxis).shape(), Shape({3, 1, 2, 1}));
}

TEST(Brackets, TakePositionsThatAreTraced) {
    const auto window = jit([](const Tensor& x, const Tensor& i) { return x(i, {i, i + 2}); });
    const Tensor x = reshape(arange(12), {3, 4});
    EXPECT_THAT(elements(window(x, 0)), ElementsAre(0, 1));
    EXPECT_THAT(elements(window(x, 2)), ElementsAre(10, 11));
    const auto slope = grad([](const Tensor& y) { return y[0] * y[2]; });
    EXPECT_THAT(elements(slope(tensor<float>({2, 3, 4}))), ElementsAre(4, 0, 2));
}

TEST(Brackets, RefuseWhatIsNoSubscript) {
    const Tensor x = zeros({3, 4});
    EXPECT_ERROR(x[3], IndexError, "conveniences_test.cpp");
    EXPECT_ERROR(x(0, 0, 0), IndexError, "3 axes", this_line());
    EXPECT_ERROR(x(0, {0, 1, 1, 1}), ValueError, "4 parts", this_line());
    EXPECT_ERROR(x(0, {0, 1, x[0][0]}), TypeError, "step");
    static_assert(!std::is_invocable_v<Tensor, double, int>);
    static_assert(!std::is_invocable_v<Tensor, bool, int>);
}

TEST(Ranges, AnyContiguousOneMakesATensor) {
    std::array<std::int16_t, 4> values = {1, 2, 3, 4};
    const double plain[] = {5, 6};
    const std::pmr::vector<int> pooled = {7, 8};
    EXPECT_EQ(tensor(values).dtype(), int16);
    EXPECT_THAT(elements(tensor(values, {2, 2})[1]), ElementsAre(3, 4));
    EXPECT_THAT(elements(tensor(std::span(values).last<3>())), ElementsAre(2, 3, 4));
    EXPECT_THAT(elements(tensor(plain)), ElementsAre(5, 6));
    EXPECT_THAT(elements(tensor(pooled)), ElementsAre(7, 8));
    EXPECT_THAT(elements(tensor(std::array{true, false})), ElementsAre(1, 0));
    EXPECT_EQ(tensor(std::array<float, 0>()).shape(), Shape({0}));
    EXPECT_ERROR(tensor(values, {3}), ShapeError, "takes 3 values", this_line());
}

TEST(ErrorLines, AreThoseOfTheCaller) {
    const Tensor x = zeros({2, 3});
    EXPECT_ERROR(x + zeros({4}), ShapeError, "(2, 3) and (4,)", this_line());
    EXPECT_ERROR(matmul(x, x), ShapeError, this_line());
    EXPECT_ERROR(reshape(x, {5}), ShapeError, this_line());
    EXPECT_ERROR(concat({x, zeros({2, 2})}), ShapeError, this_line());
    EXPECT_ERROR(nn::linear(x, zeros({4, 4})), ShapeError, this_line());
    EXPECT_ERROR(softmax(x, 2), ShapeError, this_line());
    EXPECT_ERROR(x.shape(2), ShapeError, this_line());
    EXPECT_ERROR(x.item<float>(), ShapeError, this_line());
    EXPECT_ERROR(popcount(x), TypeError, this_line());
}

TEST(ErrorLines, AreInsideATransformedFunction) {
    const auto [line, f] = std::pair(this_line(), [](const Tensor& x) { return matmul(x, x); });
    EXPECT_ERROR(jit(grad(f))(zeros({2, 3})), ShapeError, line);
    EXPECT_ERROR(vmap(f)(zeros({5, 2, 3})), ShapeError, line);
}

class KernelNumbers : public OnEveryDevice {
protected:
    static Tensor scaled(const Tensor& by, Tensor x, const Tensor& count) {
        static const auto scale =
            kernel("scale", []<Float T>(Value<T> factor, InOut<T> values, Value<int> first) {
                const Index i = global_id();
                when(i < first, [&] { values[i] *= factor; });
            });
        scale.launch(threads(x.count()), by, x, count);
        return x;
    }
};

TEST_P(KernelNumbers, ComeFromJitAndCompileNothing) {
    const auto f = jit([](const Tensor& by, const Tensor& x, const Tensor& count) {
        return scaled(by * 2, x, count);
    });
    const Tensor x = tensor<float>({1, 2, 3});
    EXPECT_THAT(elements(f(1.5, x, 2)), ElementsAre(3, 6, 3));
    reset_stats();
    EXPECT_THAT(elements(f(2.5, x, 3)), ElementsAre(5, 10, 15));
    EXPECT_EQ(stats().compiles + stats().plans, 0);
    EXPECT_ERROR(f(1.0, x, 0.5), TypeError, "argument 3 is a float");
    EXPECT_ERROR(f(1.0, x, 1LL << 40), ValueError, "does not fit int32");
    if (!supports(device(), float64)) return;
    EXPECT_EQ(f(0.1, ones({1}, float64), 1).item<double>(), 0.2);
}

TEST_P(KernelNumbers, AreAnyTensorsWithoutAxes) {
    const Tensor x = tensor<float>({1, 2, 3});
    const Tensor two = full({}, 2, int32);
    EXPECT_THAT(elements(scaled(sum(x), x, two)), ElementsAre(6, 12, 3));
    const auto by_each = vmap([&](const Tensor& by) { return scaled(by, x, two); });
    EXPECT_THAT(elements(by_each(x[{1}])), ElementsAre(2, 4, 3, 3, 6, 3));
    EXPECT_ERROR(scaled(x, x, two), ShapeError, "argument 1 has shape (3,)", "fu::In");
    EXPECT_ERROR(scaled(sum(x), x, sum(x)), TypeError, "argument 3 is float32");
}

FUSILE_TEST_ON_EVERY_DEVICE(KernelNumbers);

}  // namespace
}  // namespace fusile::testing
