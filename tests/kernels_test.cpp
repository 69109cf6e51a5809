// Users' kernels: their parameters, ids, control flow and arrays, and their place in the graph.
#include <array>
#include <limits>
#include <numeric>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/errors.hpp"

namespace fusile::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// Compares `body` of each number below `count` in a kernel with the same in plain C++.
template <class Traced, class Plain>
void expect_same_for_each(int count, Traced traced, Plain plain) {
    Tensor results = full({count}, -1, int32);
    kernel("each", [&](InOut<int> out) {
        when(global_id() >= out.size(), exit_kernel);
        out[global_id()] = traced(global_id());
    }).launch(threads(count, {.group = 32}), results);
    std::vector<int> expected;
    for (int i = 0; i < count; ++i) expected.push_back(plain(i));
    EXPECT_EQ(results.to_vector<int>(), expected);
}

using Kernels = OnEveryDevice;

TEST_P(Kernels, AreNodesOfTheGraphAndLeaveCopiesAlone) {
    const auto count = kernel("histogram", [](In<std::uint32_t> keys, InOut<std::uint32_t> bins) {
        auto i = global_id();
        when(i < keys.size(), [&] { atomic_add(bins[keys[i]], 1U); });
    });
    const Tensor keys = flip(arange(10, uint32) % 3);
    Tensor bins = tensor<std::uint32_t>({100, 0, 0});
    const Tensor before = bins;
    reset_stats();
    count.launch(threads(10), keys, bins);
    count.launch(threads(10), keys, bins);
    count.launch(threads(0), keys, bins);
    count.launch(threads(5), zeros({0}, uint32), bins);
    EXPECT_EQ(stats().launches, 0);
    EXPECT_THAT(to_string(explain({bins})), HasSubstr("histogram, user kernel"));
    EXPECT_THAT((bins * 2).to_vector<int>(), ElementsAre(216, 12, 12));
    EXPECT_THAT(before.to_vector<int>(), ElementsAre(100, 0, 0));
}

TEST_P(Kernels, ChangeInPlaceWhatNobodyElseHolds) {
    const auto step = kernel("step", [](InOut<int> x, InOut<int> v, In<int> a) {
        v[global_id()] += a[global_id()];
        x[global_id()] += v[global_id()];
    });
    const auto grid = threads(2, {.group = 2});
    Tensor x = tensor<int>({0, 10});
    Tensor v = tensor<int>({1, 2});
    const Tensor a = tensor<int>({1, -1});
    for (int round = 0; round < 2; ++round) {
        reset_stats();
        step.launch(grid, x, v, a);
        step.launch(grid, x, v, a);
        eval(x);
        EXPECT_EQ(stats().launches, 2);
    }
    EXPECT_THAT(x.to_vector<int>(), ElementsAre(14, 8));
    step.launch(grid, x, v, x);
    EXPECT_THAT(x.to_vector<int>(), ElementsAre(14 + 5 + 14, 8 - 2 + 8));
}

TEST_P(Kernels, SeeWhatTheyCaptureByReferenceChange) {
    int amount = 1;
    const auto add = kernel("add", [&](InOut<int> x) { x[0] += amount; });
    Tensor x = tensor<int>({0});
    for (amount = 1; amount <= 100; amount *= 10) add.launch(threads(1, {.group = 1}), x);
    EXPECT_EQ(x.item<int>(), 111);
}

TEST_P(Kernels, TakeNumbersOfEveryTypeAndNeverRecompileForThem) {
    const auto show = kernel("show", [](Out<std::int64_t> out, Value<bool> a, Value<std::int8_t> b,
                                        Value<std::uint16_t> c, Value<std::int64_t> d,
                                        Value<std::size_t> e, Value<float> f, Value<Float16> g,
                                        Value<BFloat16> h) {
        int place = 0;
        const auto put = [&](const auto&... x) { ((out[place++] = cast<std::int64_t>(x)), ...); };
        put(a, b, c, d, e, f, g, h, out.size() < e, d < e);
    });
    for (const int n : {1, 2, 3}) {
        Tensor out = zeros({10}, int64);
        reset_stats();
        show.launch(threads(1, {.group = 1}), out, n == 2, -n, 65535, -(1LL << 40) * n,
                    ~std::size_t{0}, 2.5 * n, 2049, 257);
        EXPECT_THAT(out.to_vector<std::int64_t>(), ElementsAre(n == 2, -n, 65535, -(1LL << 40) * n,
                                                               -1, 5 * n / 2, 2048, 256, 1, 1));
        EXPECT_EQ(stats().plans, n == 1 ? 1 : 0);
    }
}

TEST_P(Kernels, AreGenericOverTheElementType) {
    const auto limits = kernel("limits", []<Numeric T>(Out<T> out) {
        out[0] = min_value<T>();
        out[1] = max_value<T>();
        out[2] = from_int<T>(std::numeric_limits<std::int64_t>::min());
        out[3] = from_int<T>(std::numeric_limits<std::uint64_t>::max());
    });
    const auto limits_of = [&](DType dtype) {
        Tensor out = zeros({4}, dtype);
        limits.launch(threads(1, {.group = 1}), out);
        return out;
    };
    constexpr float largest = std::numeric_limits<float>::max();
    EXPECT_THAT(limits_of(int8).to_vector<int>(), ElementsAre(-128, 127, 0, -1));
    EXPECT_THAT(limits_of(uint64).to_vector<std::uint64_t>(),
                ElementsAre(0, ~0ULL, 1ULL << 63, ~0ULL));
    EXPECT_THAT(limits_of(float32).to_vector<float>(),
                ElementsAre(-largest, largest, -0x1p63F, 0x1p64F));
    EXPECT_THAT(limits_of(bfloat16).to_vector<float>(),
                ElementsAre(-0x1.fep127F, 0x1.fep127F, -0x1p63F, 0x1p64F));
    EXPECT_ERROR(limits_of(bool_), TypeError, "limits", "bool", "astype");
}

TEST_P(Kernels, KnowTheirPlaceInThreeDimensions) {
    const auto label = kernel("label", [](Out<int> out) {
        when(global_id(0) < out.shape(2) && global_id(1) < out.shape(1) &&
                 global_id(2) < out.shape(-4),
             [&] {
                 for (int axis = 0; axis < out.ndim() - 1; ++axis) {
                     const Index first = global_id(2) * out.stride(0) +
                                         global_id(1) * out.stride(1) +
                                         global_id(0) * out.stride(2);
                     out[first + axis] =
                         ((global_size(axis) * 100 + group_count(axis)) * 100 + group_id(axis)) *
                             100 +
                         local_id(axis);
                 }
             });
    });
    for (const std::array group : {std::array{3, 2, 2}, std::array{16, 3, 1}}) {
        const std::array counts = {20, 5, 3};
        Tensor out = zeros({3, 5, 20, 3}, int32);
        label.launch(threads({20, 5, 3}, {.group = {group[0], group[1], group[2]}}), out);
        std::vector<int> expected;
        for (int i = 0; i < out.size(); ++i) {
            const int axis = i % 3;
            const int id = std::array{i / 3 % 20, i / 60 % 5, i / 300}[axis];
            const int groups = (counts[axis] + group[axis] - 1) / group[axis];
            expected.push_back(((groups * group[axis] * 100 + groups) * 100 + id / group[axis]) *
                                   100 +
                               id % group[axis]);
        }
        EXPECT_EQ(out.to_vector<int>(), expected);
    }
}

TEST_P(Kernels, JumpAsCppDoes) {
    for (const int unroll : {1, 3}) {
        const auto traced = [&](Index n) {
            Index total = 0;
            loop(1, n, 2,
                 [&](Index i) {
                     when(i % 3 == 0, continue_loop);
                     Index j = 0;
                     loop_while([&] { return j < i; },
                                [&] {
                                    ++j;
                                    when(j * n % 7 == 1,
                                         [&] { when(j > 4, break_loop).otherwise(continue_loop); });
                                    total += j;
                                    when(total == 50, exit_kernel);
                                });
                     when(total > 300, break_loop).otherwise([&] { total ^= 1; });
                 },
                 {.unroll = unroll});
            loop(n % 5,
                 [&](Index i) {
                     when(i == 1, continue_loop);
                     total = total * 2 + i;
                 },
                 {.unroll = unroll});
            loop(2, [&] { total += 3; }, {.unroll = unroll});
            return total;
        };
        expect_same_for_each(70, traced, [](int n) {
            int total = 0;
            for (int i = 1; i < n; i += 2) {
                if (i % 3 == 0) continue;
                for (int j = 1; j <= i; ++j) {
                    if (j * n % 7 == 1 && j > 4) break;
                    if (j * n % 7 == 1) continue;
                    total += j;
                    if (total == 50) return -1;
                }
                if (total > 300) break;
                total ^= 1;
            }
            for (int i = 0; i < n % 5; ++i) total = i == 1 ? total : total * 2 + i;
            return total + 6;
        });
    }
}

TEST_P(Kernels, HaveValuesThatBehaveAsVariables) {
    const auto fibonacci = [](auto n) {
        struct Pair {
            decltype(n) a = 0;
            decltype(n) b = 1;
        };
        Pair pair;
        const Pair first = pair;
        loop_while([&] { return n > 0; },
                   [&] {
                       std::swap(pair.a, pair.b);
                       pair = {pair.a, pair.a + pair.b};
                       --n;
                   });
        return pair.a + first.b;
    };
    expect_same_for_each(40, fibonacci, fibonacci);

    Tensor x = tensor<int>({1, 2, 3});
    kernel("names", [](InOut<int> y) {
        auto old = y[0];
        y[0] = y[1];
        old += 10;
        y[1] = old;
        ++y[2];
    }).launch(threads(1, {.group = 1}), x);
    EXPECT_THAT(x.to_vector<int>(), ElementsAre(2, 11, 4));
}

TEST_P(Kernels, HaveLocalArrays) {
    const auto commonest_digit = [](Index n) {
        const Local<std::uint8_t> counts(2, 5);
        for (const int power : {1, 10, 100}) ++counts[n * 7 / power % 10];
        Index weighed = 0;
        loop(10, [&](Index digit) {
            weighed += cast<int>(square(counts(digit / 5, digit % 5))) * digit;
        });
        return weighed;
    };
    expect_same_for_each(100, commonest_digit, [](int n) {
        std::array<int, 10> counts{};
        for (const int power : {1, 10, 100}) ++counts[n * 7 / power % 10];
        int weighed = 0;
        for (int digit = 0; digit < 10; ++digit) weighed += counts[digit] * counts[digit] * digit;
        return weighed;
    });
}

TEST_P(Kernels, TakeVectorsOfTheWidthThatTheLaunchChooses) {
    const auto twice = kernel("twice", []<Numeric T>(In<Vec<T>> x, Out<Vec<T>> y, Out<T> sums) {
        const Shared<Vec<T>> staged(group_size());
        staged[local_id()] = where(x[global_id()] > 8, x[global_id()] * 2, 1);
        barrier();
        y[global_id()] = staged[group_size() - 1 - local_id()];
        sums[global_id()] = sum(x[global_id()]);
    });
    const auto expect_right = [&]<class T>(T /*type*/, int width) {
        const Tensor x = arange(32).astype(detail::dtype_for<T>);
        const Tensor rows = reshape(x, {-1, width});
        Tensor y = zeros_like(x);
        Tensor sums = zeros({32 / width}, x.dtype());
        twice.launch<T>(groups(1, {.group = 32 / width, .vector_width = width}), x, y, sums);
        EXPECT_EQ(y.to_vector<float>(), flip(where(rows > 8, rows * 2, 1), 0).to_vector<float>());
        EXPECT_EQ(sums.to_vector<float>(), sum(rows, 1).to_vector<float>());
    };
    expect_right(0.0F, 1);
    expect_right(0.0F, 8);
    expect_right(Float16(), 16);
    expect_right(std::uint8_t(), 2);
    expect_right(std::int64_t(), 4);
}

TEST_P(Kernels, ReportAnAccessOutOfBoundsWithItsLine) {
    const int line = __LINE__ + 2;
    const auto shift =
        kernel("shift", [](InOut<float> x, Value<std::int64_t> by) { x(global_id(), by) = 1; });
    const std::string place = fmt::format("kernels_test.cpp:{}", line);
    for (const std::int64_t by : {3LL, -1LL, 1LL << 32}) {
        Tensor x = zeros({5, 3});
        shift.launch(threads(4, {.group = 4}), x, by);
        EXPECT_ERROR(sum(x).item<float>(), IndexError, "shift", "out of bounds", place);
    }
    Tensor x = zeros({5, 3});
    shift.launch(threads(4, {.group = 4, .check_bounds = false}), x, 2);
    EXPECT_EQ(sum(x).item<float>(), 4);
}

TEST_P(Kernels, Print) {
    Tensor x = tensor<float>({0.1F, -2});
    ::testing::internal::CaptureStdout();
    kernel("talk \"*/\n", [](In<float> values) {
        const Index i = global_id();
        debug_print("{}: {} %s\" {{", i, values[i]);
        when(i == 0, [&] {
            debug_print("{} {:#x} {}", i < 1, Value<std::uint64_t>(1ULL << 40),
                        cast<std::int8_t>(i - 3));
        });
    }).launch(threads(2, {.group = 1}), x);
    EXPECT_EQ(::testing::internal::GetCapturedStdout(),
              "0: 0.1 %s\" {\ntrue 0x10000000000 -3\n1: -2 %s\" {\n");
}

TEST_P(Kernels, OfOneNameStayApartAndSeeTheirDevice) {
    for (const int step : {1, 2}) {
        Tensor x = zeros({3}, int32);
        kernel("same", [&](Out<int> out) {
            out[global_id()] = capabilities().subgroup_size + step;
        }).launch(threads(3, {.group = 3}), x);
        EXPECT_THAT(x.to_vector<int>(), Each(capabilities(device()).subgroup_size + step));
    }
}

FUSILE_TEST_ON_EVERY_DEVICE(Kernels);

}  // namespace
}  // namespace fusile::testing
