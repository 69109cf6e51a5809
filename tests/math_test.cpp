// The accuracy and the special values of the math functions, against the C library's long double.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numbers>
#include <numeric>
#include <random>
#include <span>
#include <type_traits>
#include <vector>

#include <gtest/gtest.h>

#include <fusile/fusile.hpp>

#include "support/devices.hpp"

namespace {

namespace fu = fusile;

constexpr int sample_size = 10'000;  // the check devices interpret every element

struct Function {
    const char* name;
    fu::Tensor (*on_device)(const fu::Operand&);
    long double (*exact)(long double);
    double low;  // from `low` to `high` the float32 result is worth a dense sample
    double high;
};

constexpr std::array<Function, 8> functions = {{
    {"exp", fu::exp, [](long double x) { return std::exp(x); }, -105, 90},
    {"log", fu::log, [](long double x) { return std::log(x); }, 0.5, 2},
    {"sin", fu::sin, [](long double x) { return std::sin(x); }, -200, 200},
    {"cos", fu::cos, [](long double x) { return std::cos(x); }, -200, 200},
    {"tanh", fu::tanh, [](long double x) { return std::tanh(x); }, -11, 11},
    {"erf", fu::erf, [](long double x) { return std::erf(x); }, -4.5, 4.5},
    {"sqrt", fu::sqrt, [](long double x) { return std::sqrt(x); }, 1, 4},
    {"rsqrt", fu::rsqrt, [](long double x) { return 1 / std::sqrt(x); }, 1, 4},
}};

/// Infinite where a NaN, an infinity or the sign is wrong.
template <class T>
long double error_in_ulps(T actual, long double exact) {
    using Limits = std::numeric_limits<T>;
    constexpr long double wrong = std::numeric_limits<long double>::infinity();
    if (std::isnan(exact)) return std::isnan(actual) ? 0 : wrong;
    if (std::isnan(actual) || std::signbit(actual) != std::signbit(exact)) return wrong;
    if (std::isinf(static_cast<T>(exact))) return std::isinf(actual) ? 0 : wrong;
    const int exponent = std::max(std::ilogb(exact), Limits::min_exponent - 1);
    return std::ldexp(std::abs(actual - exact), Limits::digits - 1 - exponent);
}

template <class T>
std::vector<T> results(const Function& function, const std::vector<T>& inputs) {
    return function.on_device(fu::tensor(inputs)).template to_vector<T>();
}

/// Reports the worst input alone.
template <class T>
void expect_accurate(const Function& function, const std::vector<T>& inputs) {
    const std::vector<T> actual = results(function, inputs);
    ASSERT_EQ(actual.size(), inputs.size());
    const bool is_ieee = fu::testing::is_ieee(fu::default_device());
    const long double allowed_ulps = is_ieee ? 4 : 8;
    const auto is_subnormal = [](long double x) {
        return x != 0 && std::abs(x) < std::numeric_limits<T>::min();
    };
    std::vector<long double> errors;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        const long double exact = function.exact(inputs[i]);
        const bool is_promised = is_ieee || (!is_subnormal(inputs[i]) && !is_subnormal(exact));
        errors.push_back(is_promised ? error_in_ulps(actual[i], exact) : 0);
    }
    const auto worst = static_cast<std::size_t>(std::ranges::max_element(errors) - errors.begin());
    EXPECT_LE(errors[worst], allowed_ulps)
        << function.name << "(" << testing::PrintToString(inputs[worst]) << ") is "
        << testing::PrintToString(actual[worst]) << ", not " << function.exact(inputs[worst]);
}

/// Random bits, so that every exponent is as likely.
template <class T>
std::vector<T> whole_range() {
    using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
    std::mt19937_64 random(1);
    std::vector<T> values(sample_size);
    for (T& value : values) value = std::bit_cast<T>(static_cast<Bits>(random()));
    return values;
}

template <class T>
std::vector<T> between(double low, double high) {
    std::vector<T> values;
    for (int i = 0; i < sample_size; ++i) {
        values.push_back(static_cast<T>(std::lerp(low, high, i / (sample_size - 1.0))));
    }
    return values;
}

/// Appends the floats within `reach` places of `centre`, and their negatives.
void add_neighbours(std::vector<float>& values, double centre, std::int32_t reach) {
    const auto bits = std::bit_cast<std::int32_t>(static_cast<float>(centre));
    for (std::int32_t step = -reach; step <= reach; ++step) {
        values.push_back(std::bit_cast<float>(bits + step));
        values.push_back(-values.back());
    }
}

template <class T>
void expect_accurate_everywhere() {
    for (const Function& function : functions) {
        expect_accurate(function, whole_range<T>());
        expect_accurate(function, between<T>(function.low, function.high));
        expect_accurate(function, between<T>(-1, 1));
        expect_accurate(function, between<T>(0, 2 * std::numeric_limits<T>::min()));
    }
}

template <class T>
void expect_special_values() {
    using Limits = std::numeric_limits<T>;
    constexpr T infinity = Limits::infinity();
    const std::vector<T> exact_cases = {
        0, -T{0}, infinity, -infinity, Limits::quiet_NaN(), -Limits::quiet_NaN()};
    const std::vector<T> extremes = {
        Limits::denorm_min(), -Limits::denorm_min(), Limits::min(), -Limits::min(),
        Limits::max(),        -Limits::max(),        T{1},          T{-1}};
    for (const Function& function : functions) {
        const std::vector<T> actual = results(function, exact_cases);
        for (std::size_t i = 0; i < exact_cases.size(); ++i) {
            EXPECT_EQ(error_in_ulps(actual.at(i), function.exact(exact_cases[i])), 0)
                << function.name << "(" << exact_cases[i] << ") is " << actual[i];
        }
        expect_accurate(function, extremes);
    }
    EXPECT_EQ(fu::log(fu::tensor<T>({1})).template item<T>(), 0);
}

void expect_float32_result_rounded_once(fu::DType dtype) {
    std::vector<std::uint16_t> bits(1 << 16);
    std::iota(bits.begin(), bits.end(), std::uint16_t{0});
    const fu::Tensor x = fu::from_bytes(std::as_bytes(std::span(bits)), dtype, {std::ssize(bits)});
    const std::vector<float> inputs = x.astype(fu::float32).to_vector<float>();
    for (const Function& function : functions) {
        const fu::Tensor narrow = function.on_device(x);
        ASSERT_EQ(narrow.dtype(), dtype);
        const fu::Tensor rounded = fu::tensor(results(function, inputs)).astype(dtype);
        const std::vector<float> actual = narrow.astype(fu::float32).to_vector<float>();
        const std::vector<float> expected = rounded.astype(fu::float32).to_vector<float>();
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            ASSERT_EQ(error_in_ulps(actual.at(i), expected.at(i)), 0)
                << function.name << "(" << inputs[i] << ") is " << actual[i] << ", not "
                << expected[i];
        }
    }
}

float largest_magnitude(const fu::Tensor& tensor) {
    float largest = 0;
    for (const float value : tensor.to_vector<float>())
        largest = std::max(largest, std::abs(value));
    return largest;
}

using fusile::testing::supports;
using Math = fusile::testing::OnEveryDevice;

TEST_P(Math, Float32IsAccurate) { expect_accurate_everywhere<float>(); }
TEST_P(Math, Float64IsAccurate) {
    if (supports(device(), fu::float64, true)) expect_accurate_everywhere<double>();
}

TEST_P(Math, Float32SpecialValuesFollowC) { expect_special_values<float>(); }
TEST_P(Math, Float64SpecialValuesFollowC) {
    if (supports(device(), fu::float64, true)) expect_special_values<double>();
}

TEST_P(Math, Float16IsFloat32RoundedOnce) { expect_float32_result_rounded_once(fu::float16); }
TEST_P(Math, Bfloat16IsFloat32RoundedOnce) { expect_float32_result_rounded_once(fu::bfloat16); }

TEST_P(Math, IsAccurateWhereResultsChangeKind) {
    using Limits = std::numeric_limits<float>;
    std::vector<float> inputs;
    add_neighbours(inputs, 1, 200);  // log changes sign
    add_neighbours(inputs, Limits::min(), 200);
    for (const double result : {Limits::max(), Limits::min(), Limits::denorm_min()}) {
        add_neighbours(inputs, std::log(result), 200);  // exp overflows or underflows
    }
    for (const Function& function : functions) expect_accurate(function, inputs);
}

// Reducing these arguments cancels most of their bits. Small and large ones share vectors.
TEST_P(Math, IsAccurateNearMultiplesOfHalfPi) {
    std::vector<float> inputs;
    for (double multiple = 1; multiple < 1e8; multiple = std::ceil(multiple * 1.01)) {
        add_neighbours(inputs, multiple * std::numbers::pi / 2, 1);
    }
    // At 2^72 this significand gives a float within 2e-9 of a multiple.
    for (int exponent = -23; exponent <= 104; ++exponent) {
        add_neighbours(inputs, std::ldexp(16367173, exponent), 1);
    }
    std::ranges::shuffle(inputs, std::mt19937(1));
    for (const Function& function : functions) expect_accurate(function, inputs);
}

TEST_P(Math, SinAndCosPeakAtOne) {
    constexpr double peak = std::numbers::pi / 2;
    EXPECT_EQ(largest_magnitude(fu::sin(fu::tensor(between<float>(peak - 5e-4, peak + 5e-4)))), 1);
    EXPECT_EQ(largest_magnitude(fu::cos(fu::tensor(between<float>(-5e-4, 5e-4)))), 1);
}

TEST_P(Math, TanhSaturates) {
    EXPECT_EQ(fu::tanh(fu::tensor<float>({44, 60, -500})).to_vector<float>(),
              (std::vector<float>{1, 1, -1}));
    EXPECT_EQ(largest_magnitude(fu::tanh(fu::tensor(between<float>(7, 11)))), 1);
    EXPECT_EQ(largest_magnitude(fu::tanh(fu::tensor(between<float>(-11, -7)))), 1);
}

TEST_P(Math, ErfSaturates) {
    EXPECT_EQ(fu::erf(fu::tensor<float>({5, 1e30F, -500})).to_vector<float>(),
              (std::vector<float>{1, 1, -1}));
    EXPECT_EQ(largest_magnitude(fu::erf(fu::tensor(between<float>(3.5, 4.5)))), 1);
    EXPECT_EQ(largest_magnitude(fu::erf(fu::tensor(between<float>(-4.5, -3.5)))), 1);
}

FUSILE_TEST_ON_EVERY_DEVICE(Math);

}  // namespace
