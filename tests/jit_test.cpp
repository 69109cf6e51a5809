#include <fusile/jit.hpp>

#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/errors.hpp"

namespace fusile::testing {
namespace {

using ::testing::ElementsAre;
using Jit = OnEveryDevice;

TEST_P(Jit, ReplaysWithoutTracingPlanningOrAllocating) {
    int traces = 0;
    const auto step = jit([&](const Tensor& x, const Tensor& matrix, const Tensor& shift) {
        ++traces;
        return matmul(x, matrix) - mean(x) + shift;
    });
    const Tensor identity = eye(32);
    Tensor x = zeros({32, 32});
    for (int call = 0; call < 8; ++call) x = step(std::move(x), identity, call);
    reset_stats();
    for (int call = 0; call < 20; ++call) x = step(std::move(x), identity, call);
    EXPECT_EQ(traces, 1);
    EXPECT_EQ(stats().plans + stats().compiles + stats().allocations, 0);
    EXPECT_EQ(stats().graphs, GetParam().starts_with("cuda") ? 20 : 0);
    EXPECT_EQ(x.to_vector<float>(), std::vector<float>(1024, 19));
}

TEST_P(Jit, UpdatesInPlaceOnlyWhatIsDonated) {
    const auto put = jit(
        [](const Tensor& cache, const Tensor& place) { return index_set(cache, place, place); });
    const Tensor kept = tensor<int>({9, 9, 9});
    Tensor cache = put(kept, 0);
    const Tensor copy = cache;
    cache = put(std::move(cache), 1);
    reset_stats();
    cache = put(std::move(cache), 2);
    EXPECT_EQ(stats().launches, 1);
    EXPECT_THAT(cache.to_vector<int>(), ElementsAre(0, 1, 2));
    EXPECT_THAT(copy.to_vector<int>(), ElementsAre(0, 9, 9));
    EXPECT_THAT(kept.to_vector<int>(), ElementsAre(9, 9, 9));
}

TEST_P(Jit, ReportsABadIndexToAllThatFollowsIt) {
    const Tensor table = tensor<int>({1, 2});
    const auto add =
        jit([&](const Tensor& total, const Tensor& place) { return total + take(table, place); });
    const Tensor before = add(add(zeros({}, int32), 0), 1);
    Tensor after = add(before, 5);
    for (int call = 0; call < 100; ++call) after = add(std::move(after), 0);
    EXPECT_EQ(before.item<int>(), 3);
    EXPECT_ERROR(after.item<int>(), IndexError, "take at jit_test.cpp", "5");
}

TEST_P(Jit, DoesArithmeticOnNumbersIn64BitsAndKeepsThemWeak) {
    int traces = 0;
    const auto scale = jit([&](const Tensor& x, const Tensor& a, const Tensor& b) {
        ++traces;
        return x * -sqrt(b - a);
    });
    for (const DType dtype : {bfloat16, float32, float64}) {
        if (!supports(device(), dtype)) continue;
        traces = 0;
        for (const double root : {3.0, 5.0}) {
            const Tensor y = scale(ones({}, dtype), 1.7e9, 1.7e9 + root * root);
            EXPECT_EQ(y.dtype(), dtype);
            EXPECT_EQ(y.item<double>(), -root);
        }
        EXPECT_EQ(traces, 1);
    }
}

TEST_P(Jit, CarriesANumberThroughLoopsBranchesAndItsOwnResults) {
    const auto total = jit([](const Tensor& start, const Tensor& rows) {
        Tensor sum = scan([](const Tensor& s, const Tensor& row) { return s + row; }, start, rows);
        return cond(
            sum > 0, [&] { return sum; }, [&] { return start * 2; });
    });
    const Tensor sum = total(0.5, ones({3}, float16));
    EXPECT_EQ(sum.dtype(), float16);
    EXPECT_EQ(sum.item<float>(), 3.5);
    EXPECT_EQ(total(-4.0, ones({3}, float16)).item<float>(), -8);

    const auto tick = jit([](const Tensor& time) { return time + 0.25; });
    EXPECT_EQ(tick(tick(tick(1.7e9))).item<double>(), 1.7e9 + 0.75);
}

FUSILE_TEST_ON_EVERY_DEVICE(Jit);

TEST(JitSignatures, AreOfShapesDtypesStructureAndStaticArguments) {
    int traces = 0;
    const auto total = jit([&](const std::vector<Tensor>& terms, int axis) {
        return ++traces, sum(concat(terms), axis);
    });
    const Tensor x = ones({2, 3});
    for (int round = 0; round < 2; ++round) {
        EXPECT_THAT(total(std::vector{x}, static_arg(0)).to_vector<int>(), ElementsAre(2, 2, 2));
        EXPECT_THAT(total(std::vector{x}, static_arg(1)).to_vector<int>(), ElementsAre(3, 3));
        EXPECT_THAT(total(std::vector{x, x}, static_arg(0)).to_vector<int>(), ElementsAre(4, 4, 4));
        EXPECT_EQ(total(std::vector{x.astype(float64)}, static_arg(0)).dtype(), float64);
        EXPECT_EQ(total(std::vector{x.to(Device("check"))}, static_arg(0)).device(),
                  Device("check"));
        EXPECT_EQ(total(std::vector{ones({2, 0})}, static_arg(0)).shape(), Shape{0});
        EXPECT_EQ(traces, 6);
    }
}

TEST(JitSignatures, AreBounded) {
    int traces = 0;
    const auto same = jit([&](const Tensor& x) { return ++traces, x; }, {.max_signatures = 2});
    for (const int length : {1, 2, 1, 3, 1, 2}) EXPECT_EQ(same(zeros({length})).size(), length);
    EXPECT_EQ(traces, 4);
}

TEST(JitNumbers, TakeTheDtypeOfWhatTheyMeet) {
    const auto add = jit([](const Tensor& x, const Tensor& number) { return x + number; });
    EXPECT_EQ(add(zeros({}, float64), 0.1).item<double>(), 0.1);
    EXPECT_EQ(add(zeros({}, float64), 0.7).item<double>(), 0.7);
    EXPECT_EQ(add(zeros({}, bfloat16), 0.1).dtype(), bfloat16);
    EXPECT_EQ(add(ones({}, uint8), 7).dtype(), uint8);
    Tensor given = ones({}, uint8);
    EXPECT_ERROR(add(std::move(given), 300), ValueError, "300", "uint8");
    EXPECT_EQ(given.item<int>(), 1)
        << "a call that fails gives its arguments back";  // NOLINT(bugprone-use-after-move)
}

TEST(JitCaptures, AreFrozenAtTheTrace) {
    Tensor offset = tensor<int>({1});
    const auto shifted = jit([&](const Tensor& x) { return x + offset; });
    EXPECT_EQ(shifted(tensor<int>({10})).item<int>(), 11);
    offset = index_set(offset, 0, 5);
    eval(offset);
    EXPECT_EQ(shifted(tensor<int>({20})).item<int>(), 21);
}

TEST(JitNesting, ComposesWithTheOtherTransforms) {
    const auto cube = jit([](const Tensor& x, const Tensor& factor) { return x * x * x * factor; });
    const auto slopes = jit(vmap(grad([&](const Tensor& x) { return cube(x, 2); })));
    EXPECT_THAT(slopes(tensor<float>({1, 2})).to_vector<float>(), ElementsAre(6, 24));
    EXPECT_EQ(grad(jit(grad(cube)))(full({}, 1.0), 3).item<float>(), 18);
}

TEST(JitNesting, TunesOnTensorsThatCanRun) {
    const Autotuned<Tensor(const Tensor&)> doubled(
        "doubled", {{"bad index", [](const Tensor& x) { return take(x, arange(2) + 5); }},
                    {"sum", [](const Tensor& x) { return x + x; }}});
    EXPECT_THAT(
        jit([&](const Tensor& x) { return doubled(x); })(tensor<int>({1, 2})).to_vector<int>(),
        ElementsAre(2, 4));
}

TEST(JitMemory, StaysFlatOverAHundredThousandSteps) {
    empty_cache();  // or what earlier tests have left would shrink
    const auto loss = [](const Tensor& logits) { return nn::cross_entropy(logits, arange(2)); };
    const auto step = jit([&](const nn::AdamWState<Tensor>& state, const Tensor& rate) {
        return nn::adamw_step(state, grad(loss)(state.parameters), rate);
    });
    auto state = step(step(nn::adamw_init(zeros({2, 3})), 1e-3), 1e-3);
    reset_stats();
    const Stats before = stats();
    for (int i = 2; i < 100'000; ++i) state = step(std::move(state), 1.0 / i);
    EXPECT_EQ(stats().allocations, 0);
    EXPECT_EQ(stats().live_bytes + stats().cached_bytes, before.live_bytes + before.cached_bytes);
    EXPECT_EQ(state.steps.item<int>(), 100'000);
    EXPECT_THAT(argmax(state.parameters, 1).to_vector<int>(), ElementsAre(0, 1));
}

TEST(JitErrors, NameTheCauseAndTheRemedy) {
    const Tensor x = ones({3});
    EXPECT_ERROR(jit([](const Tensor& y) { return y * sum(y).item<float>(); })(x), ValueError,
                 "jit at jit_test.cpp", "tracing", "fu::cond");
    EXPECT_ERROR(jit([](const Tensor& y) { return masked_select(y, y > 0); })(x), ValueError,
                 "tracing");
    EXPECT_ERROR(jit([](const Tensor& y) { return y.to(Device("check")); })(x), DeviceError,
                 "before the transform");
    EXPECT_ERROR(
        jit([](const Tensor& y) { return std::pair(y, ones({}, float32, Device("check"))); })(x),
        DeviceError, "one device");
    EXPECT_ERROR(jit([](const Tensor& y) { return y; }, {.max_signatures = 0}), ValueError,
                 "max_signatures");
}

}  // namespace
}  // namespace fusile::testing
