// The passes over a graph, apart from those that recognise ops.
#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/plans.hpp"

namespace fusile::testing {
namespace {

namespace ref = reference;

// Whole numbers, so that every order of a sum gives the same.
class GraphPasses : public OnEveryDevice {
protected:
    ref::Array draw(const Shape& shape, DType dtype = float32) {
        return ref::random_integers(random_, dtype, shape, -3, 3);
    }
    static ref::Array times(const ref::Array& x, ref::Real factor) {
        return ref::binary("multiply", x, {x.dtype, {}, {factor}});
    }
    // Of square matrices with as many rows as `x`. All else has far fewer FLOPs than one of those.
    static int count_products(const Tensor& x) {
        std::int64_t flops = 0;
        for (const KernelReport& kernel : explain(x).kernels) flops += kernel.flops;
        const std::int64_t rows = x.shape()[0];
        return static_cast<int>(flops / (2 * rows * rows * rows));
    }
    static constexpr std::int64_t side = 24;

private:
    std::mt19937 random_{7};
};

TEST_P(GraphPasses, AProductThatIsWrittenTwiceRunsOnce) {
    const ref::Array given = draw({side, side});
    const Tensor a = ref::upload(given);
    const auto twice = [](const Tensor& x) { return matmul(x, x) + matmul(x, x); };
    const auto once = [](const Tensor& x) { return matmul(x, x) * 2; };
    EXPECT_EQ(count_products(twice(a)), 1);
    EXPECT_TRUE(ref::matches(twice(a), times(ref::matmul(given, given), 2)));

    const std::int64_t launches = count_launches([&] { return once(a); });
    const Graph graph = export_graph(twice, Spec{{side, side}});
    EXPECT_EQ(count_launches([&] { return jit(twice)(a); }), launches);
    EXPECT_EQ(count_launches([&] { return graph({a})[0]; }), launches);
}

TEST_P(GraphPasses, OpsAreMergedOnlyWhileTheirScalarsAreEqual) {
    const ref::Array given = draw({side, side});
    const Tensor a = ref::upload(given);
    const auto f = [&](double s, double t) { return matmul(a * s, a) + matmul(t * a, a); };
    EXPECT_EQ(count_products(f(2, 2)), 1);
    EXPECT_EQ(count_products(f(2, 3)), 2);
    const std::int64_t plans = stats().plans;
    for (const auto& [s, t] : {std::pair(2, 2), {2, 3}, {5, 5}, {4, 1}, {2, 2}, {0, 7}})
        EXPECT_TRUE(ref::matches(f(s, t), times(ref::matmul(given, given), s + t)));
    EXPECT_LE(stats().plans - plans, 3);
}

TEST_P(GraphPasses, NumbersOfAJitFunctionAreNeverTakenAsEqual) {
    const ref::Array given = draw({side, side});
    const auto f = jit([](const Tensor& a, const Tensor& s, const Tensor& t) {
        return matmul(a * s, a) + matmul(a * t, a);
    });
    for (const auto& [s, t] : {std::pair(2.0, 2.0), {2.0, 3.0}})
        EXPECT_TRUE(
            ref::matches(f(ref::upload(given), s, t), times(ref::matmul(given, given), s + t)));
}

TEST_P(GraphPasses, ScalarsInBodiesAreGuardedToo) {
    const ref::Array given = draw({40});
    const Tensor x = ref::upload(given);
    const Tensor no = stored(full({}, false));
    const ref::Array total = ref::reduce("sum", given, {0}, false);
    for (const auto& [s, t] : {std::pair(2, 2), {2, 3}, {4, 4}}) {
        const Tensor y = cond(
            no, [&] { return sum(x * 9) + sum(x * 9); },
            [&, s = s, t = t] { return sum(x * s) + sum(x * t); });
        EXPECT_TRUE(ref::matches(5 * y, times(total, 5 * (s + t))));
    }
}

TEST(ScalarGuards, MoreAnswersThanKeysStillGiveTheRightPlan) {
    const ref::Array given{float32, {3}, {-2, 3, 5}};
    const Tensor x = ref::upload(given, Device("check:cuda"));
    for (int round = 0; round < 2; ++round) {
        for (int pattern = 0; pattern < 32; ++pattern) {
            Tensor y = x;
            ref::Array wanted = given;
            for (int bit = 0; bit < 5; ++bit) {
                const bool squares = (pattern >> bit & 1) != 0;
                y = y + pow(x, full_like(x, squares ? 2 : 1));
                wanted = ref::binary("add", wanted,
                                     squares ? ref::binary("multiply", given, given) : given);
            }
            EXPECT_TRUE(ref::matches(y, wanted, 1e-5));
        }
    }
}

TEST_P(GraphPasses, OpsUnderOtherOptionsStayApart) {
    const Tensor a = ref::upload(draw({side, side}));
    const auto own = [&] {
        const OptionsScope scope({.vendor_libraries = false});
        return matmul(a, a);
    };
    const Tensor both = matmul(a, a) + own();
    EXPECT_EQ(count_products(both), 2);
}

TEST_P(GraphPasses, MergedOutputsHaveBuffersOfTheirOwn) {
    const ref::Array given = draw({side, side});
    const Tensor a = ref::upload(given);
    Tensor first = matmul(a, a);
    const Tensor second = matmul(a, a);
    Tensor same = -(-a);
    eval(first, second, same);
    first = slice_scatter(std::move(first), zeros({1, side}), 0, 0);
    same = slice_scatter(std::move(same), zeros({1, side}), 0, 0);
    eval(first, same);
    EXPECT_TRUE(ref::matches(second, ref::matmul(given, given)));
    EXPECT_TRUE(ref::matches(a, given));
}

TEST_P(GraphPasses, EachOfTwoEqualGathersReportsItsBadIndex) {
    const Tensor x = ref::upload(draw({4}));
    const Tensor indices = ref::upload({int32, {2}, {1, 9}});
    const Tensor first = take(x, indices, 0);
    const Tensor second = take(x, indices, 0);
    async_eval({first, second});
    EXPECT_THROW(eval(second), IndexError);
    EXPECT_THROW(eval(first), IndexError);
}

TEST_P(GraphPasses, ALargeValueIsNotKeptForADistantTwin) {
    const auto f = [](const Tensor& a, int between) {
        Tensor y = matmul(a, a);
        for (int i = 0; i < between; ++i) y = matmul(y, a);
        return y + matmul(a, a);
    };
    const Tensor large = ones({1024, 1024});
    EXPECT_EQ(count_products(f(large, 3)), 4);
    EXPECT_EQ(count_products(f(large, 20)), 22);
    EXPECT_EQ(count_products(f(ones({side, side}), 20)), 21);
}

TEST_P(GraphPasses, ASquareIsAProduct) {
    const ref::Array given = draw({9});
    const Tensor x = ref::upload(given);
    EXPECT_THAT(explain(pow(x, full({}, 2.0))).kernels[0].ops, ::testing::ElementsAre("multiply"));
    EXPECT_THAT(explain(pow(x, full({}, 3.0))).kernels[0].ops, ::testing::ElementsAre("pow"));
    const ref::Array square = ref::binary("multiply", given, given);
    EXPECT_TRUE(ref::matches(pow(x, full({}, 2.0)), square));
    EXPECT_TRUE(ref::matches(pow(x, full({}, 3.0)), ref::binary("multiply", square, given), 1e-5));
}

TEST_P(GraphPasses, ViewsThatCancelCostNoCopy) {
    const Tensor x = ref::upload(draw({4, 6, 5}));
    const Tensor back = permute_dims(reshape(permute_dims(x, {2, 0, 1}), {5, 24}), {1, 0});
    EXPECT_EQ(plan_of(sort(reshape(back, {4, 6, 5}))), plan_of(sort(x)));
    EXPECT_EQ(plan_of(sort(flip(flip(x, 1), 1))), plan_of(sort(x)));

    const ref::Array cube = draw({3, 3, 3});
    const std::vector axes = {2, 0, 1};
    EXPECT_TRUE(ref::matches(permute_dims(permute_dims(ref::upload(cube), axes), axes),
                             ref::permute_dims(ref::permute_dims(cube, axes), axes)));
}

TEST_P(GraphPasses, OnlyAnExactPairOfCastsIsDropped) {
    const Tensor half = ref::upload(draw({side, side}, float16));
    EXPECT_EQ(plan_of(matmul(half.astype(float32).astype(float16), half)),
              plan_of(matmul(half, half)));
    const ref::Array given{float32, {2}, {1 + 0x1p-20L, 3}};
    EXPECT_TRUE(
        ref::matches(ref::upload(given).astype(float16).astype(float32), {float32, {2}, {1, 3}}));
}

TEST_P(GraphPasses, ATransposedProductIsWrittenInPlace) {
    const ref::Array a = draw({side, 20});
    const ref::Array b = draw({20, 28});
    const Tensor y = transpose(matmul(ref::upload(a), ref::upload(b)));
    EXPECT_EQ(explain(y).kernels.size(), 1U);
    EXPECT_TRUE(ref::matches(y, ref::permute_dims(ref::matmul(a, b), {1, 0})));
}

TEST_P(GraphPasses, AttentionWritesItsHeadsSideBySide) {
    for (const DType dtype : {float32, float16}) {
        const Tensor x = normal_values(1, {2, 3, 20, 16}, dtype);
        const auto merged = [](const Tensor& y) { return reshape(swapaxes(y, 1, 2), {2, 20, 48}); };
        const Tensor y = merged(nn::attention(x, x, x));
        EXPECT_EQ(explain(y).kernels.size(), 1U);
        EXPECT_TRUE(ref::matches(y, ref::download(merged(stored(nn::attention(x, x, x))))));
    }
}

TEST_P(GraphPasses, OnlyFastMathRegroupsProducts) {
    const ref::Array a = draw({side, side});
    const ref::Array v = draw({side, 1});
    const auto f = [&] {
        const Tensor x = ref::upload(a);
        return matmul(matmul(matmul(x, transpose(x)), x), ref::upload(v));
    };
    EXPECT_EQ(count_products(f()), 2);
    const OptionsScope scope({.fast_math = true});
    EXPECT_EQ(count_products(f()), 0);
    EXPECT_TRUE(ref::matches(
        f(), ref::matmul(a, ref::matmul(ref::permute_dims(a, {1, 0}), ref::matmul(a, v)))));
}

TEST_P(GraphPasses, WhatFollowsFromWeightsIsComputedOnce) {
    const ref::Array given = draw({side, 48});
    const ref::Array first = draw({48, 20}, float16);
    const ref::Array second = draw({48, 20}, float16);
    const Tensor x = ref::upload(given);
    const Tensor u = ref::upload(first, Device("cpu"));
    const Tensor v = ref::upload(second, Device("cpu"));
    const Tensor two = ref::upload({float32, {}, {2}}, Device("cpu"));
    const Graph graph = export_graph(
        [&](const Tensor& y) {
            return matmul(y, concat({u, v}, 1).astype(float32) * two);
        },
        Spec{{side, 48}});
    const ref::Array weights = times(ref::astype(ref::concat({first, second}, 1), float32), 2);
    EXPECT_TRUE(ref::matches(graph({x})[0], ref::matmul(given, weights)));
    EXPECT_EQ(count_launches([&] { return graph({x})[0]; }), 1);
    EXPECT_EQ(
        count_launches([&] { return jit([&](const Tensor& y) { return graph({y})[0]; })(x); }), 1);
    EXPECT_EQ(graph.weights().size(), 3U);
}

TEST_P(GraphPasses, QuantisedAndBroadcastWeightsStaySmall) {
    const ref::Array packed = draw({128, 128}, int8);
    const ref::Array given = draw({1, 128});
    const Tensor x = ref::upload(given);
    const Tensor w = ref::upload(packed);
    const Graph graph = export_graph(
        [&](const Tensor& y) { return matmul(y, (w + 1).astype(float32) + transpose(x) * x); },
        Spec{{1, 128}});
    const std::int64_t before = stats().live_bytes;
    const ref::Array outer = ref::matmul(ref::permute_dims(given, {1, 0}), given);
    const ref::Array unpacked =
        ref::binary("add", ref::astype(packed, float32), {float32, {}, {1}});
    EXPECT_TRUE(
        ref::matches(graph({x})[0], ref::matmul(given, ref::binary("add", unpacked, outer))));
    EXPECT_LT(stats().live_bytes - before, 128 * 128);
}

FUSILE_TEST_ON_EVERY_DEVICE(GraphPasses);

}  // namespace
}  // namespace fusile::testing
