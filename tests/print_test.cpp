// The expected texts are NumPy's. tests/numpy compares with it on many more arrays.
#include <limits>
#include <locale>
#include <sstream>

#include "support/devices.hpp"

namespace {

using Print = fusile::testing::OnEveryDevice;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

template <class T>
std::string text_of(std::initializer_list<T> values) {
    return fu::to_string(fu::tensor<T>(values));
}

TEST_P(Print, AlignsIntegersAndBools) {
    EXPECT_EQ(text_of({1, -20, 300}), "[  1 -20 300]");
    EXPECT_EQ(text_of({~std::uint64_t{0}}), "[18446744073709551615]");
    EXPECT_EQ(text_of({true, true}), "[ True  True]");
}

TEST_P(Print, GivesFloatsTheFewestDigits) {
    EXPECT_EQ(text_of({0.1F, -2.25F, 30.F}), "[ 0.1  -2.25 30.  ]");
    EXPECT_EQ(text_of({1.0 / 3, -0.0}), "[ 0.33333333 -0.        ]");
    EXPECT_EQ(fu::to_string(fu::full({2}, 0.1, fu::float16)), "[0.1 0.1]");
    EXPECT_EQ(fu::to_string(fu::full({1}, 0.1, fu::bfloat16)), "[0.10009766]");
}

TEST_P(Print, SwitchesToExponents) {
    EXPECT_EQ(text_of({1.0, 1000.0}), "[   1. 1000.]");
    EXPECT_EQ(text_of({1.0, 1001.0}), "[1.000e+00 1.001e+03]");
    EXPECT_EQ(text_of({1e6}), "[1000000.]");
    EXPECT_EQ(text_of({1e6F}), "[1.e+06]");
    EXPECT_EQ(text_of({1e-5, 1e100}), "[1.e-005 1.e+100]");
}

TEST_P(Print, NamesNonFiniteValues) {
    EXPECT_EQ(text_of({1.5, not_a_number, -infinity}), "[ 1.5  nan -inf]");
    EXPECT_EQ(text_of({not_a_number, infinity}), "[nan inf]");
}

TEST_P(Print, ShowsSingleNumbersAndEmptyTensors) {
    EXPECT_EQ(fu::to_string(fu::full({}, 2.0)), "2.0");
    EXPECT_EQ(fu::to_string(fu::tensor<double>({1.0 / 3}, {})), "0.3333333333333333");
    EXPECT_EQ(fu::to_string(fu::full({}, true)), "True");
    EXPECT_EQ(fu::to_string(fu::zeros({2, 0})), "[]");
}

TEST_P(Print, BreaksLines) {
    EXPECT_EQ(fu::to_string(fu::reshape(fu::arange(8), {2, 2, 2})),
              "[[[0 1]\n  [2 3]]\n\n [[4 5]\n  [6 7]]]");
    EXPECT_EQ(fu::to_string(fu::arange(26)),
              "[ 0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15 16 17 18 19 20 21 22 23\n 24 25]");
}

TEST_P(Print, SummarisesPastAThousandElements) {
    EXPECT_EQ(fu::to_string(fu::arange(1000)).find("..."), std::string::npos);
    EXPECT_EQ(fu::to_string(fu::arange(1001)), "[   0    1    2 ...  998  999 1000]");
}

TEST_P(Print, ReadsOnlyTheEdges) {
    const fu::Tensor huge = fu::broadcast_to(fu::arange(1'000'000), {1'000'000, 1'000'000});
    fu::reset_stats();
    const std::int64_t bytes_before = fu::stats().live_bytes;
    const std::string row = "[     0      1      2 ... 999997 999998 999999]";
    const std::string rows = row + "\n " + row + "\n " + row;
    EXPECT_EQ(fu::to_string(huge), "[" + rows + "\n ...\n " + rows + "]");
    EXPECT_LT(fu::stats().peak_bytes - bytes_before, 100'000);
}

TEST_P(Print, IgnoresTheLocale) {
    struct German : std::numpunct<char> {
        char do_decimal_point() const override { return ','; }
        char do_thousands_sep() const override { return '.'; }
        std::string do_grouping() const override { return "\3"; }
    };
    const std::locale usual = std::locale::global(std::locale(std::locale(), new German));
    std::ostringstream stream;
    stream << fu::tensor<float>({1234.5}) << fu::tensor<int>({1234});
    std::locale::global(usual);
    EXPECT_EQ(stream.str(), "[1234.5][1234]");
}

FUSILE_TEST_ON_EVERY_DEVICE(Print);

}  // namespace
