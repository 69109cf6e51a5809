#include <fusile/control_flow.hpp>

#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/errors.hpp"

namespace fusile::testing {
namespace {

using ::testing::ElementsAre;
using TwoTensors = std::pair<Tensor, Tensor>;
using ControlFlow = OnEveryDevice;

Tensor collatz_steps(const Tensor& start) {
    const auto step = [](const TwoTensors& state) {
        const Tensor& n = state.first;
        return TwoTensors(cond(
                              n % 2 == 0, [&] { return n >> 1; }, [&] { return 3 * n + 1; }),
                          state.second + 1);
    };
    return while_loop([](const TwoTensors& state) { return state.first != 1; }, step,
                      TwoTensors(start, zeros({}, int32)))
        .second;
}

TEST_P(ControlFlow, LoopsAndBranchesOnValues) {
    const auto jitted = jit(collatz_steps);
    EXPECT_EQ(jitted(full({}, 6, int32)).item<int>(), 8);
    EXPECT_EQ(jitted(full({}, 3, int32)).item<int>(), 7);
    EXPECT_EQ(collatz_steps(full({}, 1, int32)).item<int>(), 0);
    EXPECT_THAT(vmap(collatz_steps)(tensor<int>({6, 1, 5})).to_vector<int>(), ElementsAre(8, 0, 5));
}

TEST_P(ControlFlow, RunsOnlyTheChosenBranch) {
    const Tensor x = tensor<int>({4, 5});
    const auto guarded = [&](const Tensor& i) {
        return cond(
            i < 2, [&] { return take(x, i); }, [&] { return -i; });
    };
    EXPECT_EQ(guarded(full({}, 7, int32)).item<int>(), -7);
    EXPECT_EQ(guarded(full({}, 1, int32)).item<int>(), 5);
    EXPECT_ERROR(guarded(full({}, -9, int32)).item<int>(), IndexError, "take", "-9");
}

TEST_P(ControlFlow, DoesNothingForPositionsOfABatchThatAreOff) {
    const Tensor links = tensor<int>({1, 2, 3});
    const auto look_up = [&](const Tensor& i) {
        return cond(
            i < 3, [&] { return take(links, i); }, [&] { return -i; });
    };
    const auto walk = [&](const Tensor& start) {
        return while_loop([](const Tensor& i) { return i < 3; },
                          [&](const Tensor& i) { return take(links, i); }, start);
    };
    // From 0 this loop would never end.
    const auto guarded = [](const Tensor& n) {
        return cond(
            n > 0, [&] { return collatz_steps(n); }, [&] { return n; });
    };
    EXPECT_THAT(vmap(look_up)(tensor<int>({1, 3})).to_vector<int>(), ElementsAre(2, -3));
    EXPECT_THAT(vmap(walk)(tensor<int>({0, 2, 7})).to_vector<int>(), ElementsAre(3, 3, 7));
    EXPECT_THAT(vmap(guarded)(tensor<int>({0, 6})).to_vector<int>(), ElementsAre(0, 8));
    EXPECT_THAT(vmap(guarded)(tensor<int>({0, 0})).to_vector<int>(), ElementsAre(0, 0));
}

TEST_P(ControlFlow, MapsAndScansOverSplitKeys) {
    const random::Keys keys = random::split(random::key(1), 3);
    const auto draw = [](const Tensor& key) { return random::bits(key, {}); };
    std::vector<std::uint32_t> expected;
    for (const Tensor& key : keys) expected.push_back(draw(key).item<std::uint32_t>());
    EXPECT_EQ(vmap(draw)(keys).to_vector<std::uint32_t>(), expected);
    const auto step = [&](const Tensor& state, const Tensor& key) {
        return std::pair(state, draw(key));
    };
    EXPECT_EQ(scan(step, zeros({}), keys).second.to_vector<std::uint32_t>(), expected);
}

TEST_P(ControlFlow, ScansEitherWayAndLeavesItsOperandsWhole) {
    const auto fibonacci = [](const TwoTensors& state, const Tensor& x) {
        return std::pair(TwoTensors(state.second, state.first + state.second), state.first * x);
    };
    const TwoTensors start(tensor<int>({1}), tensor<int>({2}));
    const auto [last, stacked] = scan(fibonacci, start, tensor<int>({1, 10, 100}));
    EXPECT_THAT(stacked.to_vector<int>(), ElementsAre(1, 20, 300));
    EXPECT_EQ(last.second.item<int>(), 8);
    EXPECT_THAT(
        scan(fibonacci, start, tensor<int>({1, 10}), {.reverse = true}).second.to_vector<int>(),
        ElementsAre(2, 10));
    EXPECT_EQ(scan(fibonacci, start, zeros({0}, int32)).second.shape(), (Shape{0, 1}));
    EXPECT_EQ(start.first.item<int>(), 1);
}

TEST_P(ControlFlow, DifferentiatesAScanUnderJit) {
    const auto power = [](const Tensor& x) {
        return scan([&](const Tensor& y, const Tensor& /*step*/) { return y * x; }, ones({}), 11,
                    {.checkpoint = true});
    };
    const auto slope = jit(grad(power));
    for (const float x : {2.0F, -2.0F, 2.0F, 2.0F})
        EXPECT_EQ(slope(full({}, x)).item<float>(), 11 * 1024);
}

FUSILE_TEST_ON_EVERY_DEVICE(ControlFlow);

std::int64_t peak_bytes_of(const Tensor& x) {
    reset_stats();
    const std::int64_t before = stats().live_bytes;
    eval(x);
    return stats().peak_bytes - before;
}

TEST(Scan, IsNeverUnrolled) {
    int traces = 0;
    const auto add = [&](const Tensor& total, const Tensor& step) {
        return ++traces, total + step;
    };
    const Tensor total = scan(add, zeros({}, int64), 100'000);
    EXPECT_LE(explain(total).kernels.size(), 4);
    EXPECT_EQ(total.item<std::int64_t>(), 4'999'950'000);
    EXPECT_EQ(traces, 1);
}

TEST(Scan, HoldsAboutTheRootOfItsStatesWithACheckpoint) {
    const Tensor state = tensor(std::vector<float>(1 << 12, 0.5));
    const auto gradient = [&](bool checkpoints) {
        return grad([&](const Tensor& x) {
            return sum(scan([](const Tensor& y, const Tensor& /*step*/) { return sin(y); }, x, 910,
                            {.checkpoint = checkpoints}));
        })(state);
    };
    const Tensor plain = gradient(false);
    const Tensor sparing = gradient(true);
    EXPECT_GE(peak_bytes_of(plain), 910 * state.nbytes());
    EXPECT_LE(peak_bytes_of(sparing), 85 * state.nbytes());
    EXPECT_EQ(sparing.to_bytes(), plain.to_bytes());
}

TEST(Checkpoint, KeepsOnlyItsArguments) {
    const Tensor weights = tensor(std::vector<float>(256, 0.0625), {16, 16});
    const Tensor x = tensor(std::vector<float>(1 << 16, 0.5), {1 << 12, 16});
    const auto block = [&](Tensor y) {
        for (int layer = 0; layer < 8; ++layer) y = sin(matmul(y, weights));
        return y;
    };
    const auto gradient = [&](const auto& f) {
        return grad([&](const Tensor& y) { return sum(f(f(f(f(y))))); })(x);
    };
    const Tensor plain = gradient(block);
    const Tensor sparing = gradient(checkpoint(block));
    EXPECT_GE(peak_bytes_of(plain), 32 * x.nbytes());
    EXPECT_LE(peak_bytes_of(sparing), 18 * x.nbytes());
    EXPECT_EQ(sparing.to_bytes(), plain.to_bytes());
}

TEST(ControlFlowErrors, NameTheCauseAndTheRemedy) {
    const Tensor x = ones({3});
    const auto same = [](const Tensor& y) { return y; };
    const auto total = [](const Tensor& y) { return sum(y); };
    const auto is_small = [](const Tensor& y) { return sum(y) < 9; };
    EXPECT_ERROR(cond(x > 0, same, same, x), ShapeError, "cond", "(3,)", "where");
    EXPECT_ERROR(cond(sum(x), same, total, x), ShapeError, "branches", "(3,)", "()");
    EXPECT_ERROR(while_loop(
                     is_small, [](const Tensor& y) { return y.astype(float64); }, x),
                 TypeError, "state", "float64");
    EXPECT_ERROR(grad([&](const Tensor& y) {
                     return sum(while_loop(
                         is_small, [](const Tensor& z) { return z * 2; }, y));
                 })(x),
                 TypeError, "while_loop at control_flow_test.cpp", "scan");
    EXPECT_ERROR(
        scan([](const Tensor& y, const TwoTensors&) { return y; }, x, TwoTensors(x, ones({4}))),
        ShapeError, "(3,)", "(4,)");
    EXPECT_ERROR(
        scan([](std::pair<Tensor, int> state, const Tensor&) { return ++state.second, state; },
             std::pair(x, 0), 3),
        ValueError, "plain value");
}

}  // namespace
}  // namespace fusile::testing
