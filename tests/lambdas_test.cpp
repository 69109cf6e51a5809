// One generic lambda on host numbers, on tensors and as a combine function.
#include <cmath>
#include <numeric>
#include <random>

#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/errors.hpp"

namespace fusile::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::Pointwise;

const auto wave = [](auto x) { return sin(x * 2 + 4) * x + 1; };

// It never ends on 0, which is what a load past the end of a tensor gives.
const auto collatz = [](auto n) {
    decltype(n) steps = 0;
    auto peak = n;
    loop_while([&] { return n != 1; },
               [&] {
                   when(n % 2 == 0, [&] { n /= 2; }).otherwise([&] { n = 3 * n + 1; });
                   peak = maximum(peak, n);
                   ++steps;
               });
    return std::pair(steps, peak);
};

TEST(HostLambdas, HaveCppsMeaningWhenCalledAndADevicesWhenEvaluated) {
    const float expected = std::sin(10.0F) * 3 + 1;
    EXPECT_FLOAT_EQ(wave(3.0F), expected);
    EXPECT_FLOAT_EQ(evaluate(wave, 3.0F), expected);
    EXPECT_EQ(collatz(27), std::pair(111, 9232));
    EXPECT_EQ(evaluate(collatz, 27), std::tuple(111, 9232));

    const auto twice = [](auto x) { return x + x; };
    EXPECT_EQ(twice(std::int8_t{100}), 200);
    EXPECT_EQ(evaluate(twice, std::int8_t{100}), -56);
    EXPECT_EQ(evaluate([](auto x, auto y) { return x / y; }, 7, 0), 0);
    EXPECT_FALSE(evaluate([](auto x, auto y) { return x == y; }, 2.0F, 3.0F));
    EXPECT_TRUE(evaluate([](auto x, auto y) { return x < y; }, -1, 1U));
    EXPECT_EQ(evaluate([](auto x, auto n) { return x << n; }, 1U, std::int64_t{1} << 32), 0U);
    EXPECT_EQ(evaluate([](auto) { return round(2.5F); }, 0), 2);
    EXPECT_EQ(evaluate([](auto x) { return cast<int>(x); }, 1e20), 2147483647);
    EXPECT_EQ(sqrt(2), std::sqrt(2));
}

using Lambdas = OnEveryDevice;

// The tensor ops are themselves tested against NumPy.
TEST_P(Lambdas, HaveEveryScalarOp) {
    const auto of_floats = [](auto x, auto y) {
        return std::array{add(x, y),
                          subtract(x, y),
                          multiply(x, y),
                          negative(x),
                          abs(-x),
                          square(x),
                          fma(x, y, x),
                          sign(x),
                          copysign(x, -y),
                          nextafter(x, y),
                          divide(x, y),
                          reciprocal(x),
                          floor_divide(y, x),
                          remainder(-y, x),
                          quotient(y, x),
                          fmod(y, x),
                          minimum(x, y),
                          maximum(x, y),
                          fmin(x, y),
                          fmax(x, y),
                          relu(x),
                          clip(y, x, 2),
                          floor(y),
                          ceil(y),
                          trunc(y),
                          round(y),
                          rint(y),
                          round_away(y),
                          sqrt(x),
                          rsqrt(x),
                          cbrt(x),
                          exp(x),
                          exp2(x),
                          exp10(x),
                          expm1(x),
                          log(x),
                          log2(x),
                          log10(x),
                          log1p(x),
                          sin(x),
                          cos(x),
                          tan(x),
                          asin(x),
                          acos(x),
                          atan(x),
                          sinh(x),
                          cosh(x),
                          tanh(x),
                          asinh(x),
                          acosh(y),
                          atanh(x),
                          erf(x),
                          erfc(x),
                          erfinv(x),
                          sigmoid(x),
                          degrees(x),
                          radians(x),
                          atan2(x, y),
                          hypot(x, y),
                          rhypot(x, y),
                          logaddexp(x, y),
                          pow(x, y),
                          powi(x, -3),
                          where(signbit(x) || isnan(x) || isinf(x) || !isfinite(x), x, y)};
    };
    const auto of_integers = [](auto a, auto b) {
        const auto number = [](const auto& test) { return cast<int>(test); };
        return std::array{mul_hi(a, b),
                          pow(a, b),
                          floor(a),
                          bitwise_and(a, b),
                          bitwise_or(a, b),
                          bitwise_xor(a, b),
                          bitwise_invert(a),
                          bitwise_left_shift(a, b),
                          bitwise_right_shift(a, b),
                          popcount(a),
                          count_leading_zeros(b),
                          count_trailing_zeros(a),
                          number(equal(a, b)),
                          number(not_equal(a, b)),
                          number(less(a, b)),
                          number(less_equal(a, b)),
                          number(greater(a, b)),
                          number(greater_equal(a, b)),
                          number(logical_and(a, b)),
                          number(logical_or(a, b)),
                          number(logical_xor(a, b)),
                          number(logical_not(b))};
    };
    const auto expect_agree = [&]<class T>(const auto& lambda, T x, T y) {
        const auto mapped = map<T, T>(lambda, tensor<T>({x}), y);
        const auto on_cpu =
            lambda(tensor<T>({x}, {1}, Device("cpu")), tensor<T>({y}, {1}, Device("cpu")));
        const auto on_host = lambda(x, y);
        eval({mapped.begin(), mapped.end()});
        eval({on_cpu.begin(), on_cpu.end()});
        for (std::size_t i = 0; i < mapped.size(); ++i) {
            const double expected = on_cpu[i].template item<T>();
            const double allowed = Float<T> ? std::abs(expected) * 2e-6 : 0;
            EXPECT_NEAR(mapped[i].template item<T>(), expected, allowed) << i;
            EXPECT_NEAR(on_host[i], expected, allowed) << i;
        }
    };
    expect_agree(of_floats, 0.7F, 2.5F);
    expect_agree(of_integers, -1'000'000'012, 5);
}

TEST_P(Lambdas, MapBranchesAndLoopsAndFusesWithItsNeighbours) {
    const auto [steps, peak] = map<int>(collatz, tensor<int>({0, 5, 26, 96, 6}) + 1);
    const Tensor total = sum(steps);
    const Tensor doubled = peak * 2;
    reset_stats();
    eval(total, doubled);
    EXPECT_EQ(stats().launches, 1);
    EXPECT_EQ(total.item<int>(), 0 + 8 + 111 + 118 + 16);
    EXPECT_THAT(doubled.to_vector<int>(), ElementsAre(2, 32, 18464, 18464, 104));

    const Tensor x = tensor<float>({0, 1, 2});
    const std::vector expected = {1.0F, std::sin(6.0F) + 1, std::sin(8.0F) * 2 + 1};
    EXPECT_THAT(wave(x).to_vector<float>(), Pointwise(FloatNear(1e-6), expected));
    EXPECT_THAT(map<float>(wave, x).to_vector<float>(), Pointwise(FloatNear(1e-6), expected));
}

TEST_P(Lambdas, MapBroadcastsAndTakesNumbersWithoutRecompiling) {
    const auto power = [](auto base, auto count, auto start) {
        loop(count, [&] { start *= base; });
        return start;
    };
    for (const float start : {1, 3}) {
        reset_stats();
        const Tensor powers = map<float, int, float>(power, tensor<float>({2, 3}, {2, 1}),
                                                     tensor<std::int8_t>({0, 1, 4}), start);
        EXPECT_THAT((powers / start).to_vector<int>(), ElementsAre(1, 2, 16, 1, 3, 81));
        EXPECT_EQ(stats().plans, start == 1 ? 1 : 0);
    }
    EXPECT_EQ(map<float>(wave, zeros({0, 2})).shape(), Shape({0, 2}));
    EXPECT_ERROR(map<float>(wave, arange(3)), TypeError, "operand 1 is int64", "astype");
}

TEST_P(Lambdas, Reduce) {
    const auto divisor = [](auto a, auto b) {
        loop_while([&] { return b != 0; }, [&] { a = std::exchange(b, a % b); });
        return a;
    };
    const Tensor multiples = (arange(1, 3001, 1, int32) % 50 + 2) * tensor<int>({6, 35}, {2, 1});
    EXPECT_THAT(reduce<int>(divisor, 0, multiples, 1).to_vector<int>(), ElementsAre(6, 35));
    EXPECT_THAT(reduce<int>(divisor, 0, zeros({0, 2}, int32), 0).to_vector<int>(),
                ElementsAre(0, 0));

    const auto least_and_ties = [](auto a, auto a_count, auto b, auto b_count) {
        return std::pair(minimum(a, b), where(a <= b, a_count, 0) + where(b <= a, b_count, 0));
    };
    const auto [least, ties] = reduce<float, int>(
        least_and_ties, {1e30, 0}, {arange(1000, float32) % 7 + 2, 1}, {0}, keepdims);
    EXPECT_EQ(least.shape(), Shape{1});
    EXPECT_EQ(least.item<float>(), 2);
    EXPECT_EQ(ties.item<int>(), 143);
    EXPECT_ERROR(reduce<int>([](auto a, auto b) { return a < b; }, 0, multiples), TypeError,
                 "must return the same");
}

TEST_P(Lambdas, ScanInOrder) {
    // Composing x -> a x + b does not commute.
    const auto compose = [](auto a0, auto b0, auto a1, auto b1) {
        return std::array{a0 * a1, b0 * a1 + b1};
    };
    std::mt19937 generator(1);
    for (const Shape& shape :
         {Shape{is_interpreted() ? 40'000 : 300'000, 1}, Shape{70, 33}, Shape{1, 2}}) {
        std::vector<std::uint32_t> factors(shape[0] * shape[1]);
        std::ranges::generate(factors, [&] { return generator() | 1; });
        const auto [slopes, states] = associative_scan<std::uint32_t, std::uint32_t>(
            compose, {1, 0}, {tensor(factors, shape), 5}, -2);
        std::vector<std::uint32_t> expected(factors.size(), 5);
        for (std::size_t i = shape[1]; i < factors.size(); ++i)
            expected[i] = expected[i - shape[1]] * factors[i] + 5;
        EXPECT_EQ(states.to_vector<std::uint32_t>(), expected);
    }
    const auto last_known = [](auto a, auto b) { return where(b < 0, a, b); };
    EXPECT_THAT(
        associative_scan<int>(last_known, -1, tensor<int>({-1, 3, -1, -1, 0, -1})).to_vector<int>(),
        ElementsAre(-1, 3, 3, 3, 0, 0));
}

FUSILE_TEST_ON_EVERY_DEVICE(Lambdas);

}  // namespace
}  // namespace fusile::testing
