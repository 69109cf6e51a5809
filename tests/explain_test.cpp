#include <gmock/gmock.h>

#include "support/errors.hpp"
#include "support/plans.hpp"

namespace fusile::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

std::vector<std::string> layouts_of(const auto& kernels) {
    std::vector<std::string> layouts;
    for (const auto& kernel : kernels) layouts.push_back(kernel.name + ": " + kernel.layout);
    return layouts;
}

std::int64_t flops_in(const Explanation& explanation) {
    std::int64_t flops = 0;
    for (const KernelReport& kernel : explanation.kernels) flops += kernel.flops;
    return flops;
}

TEST(Explain, GivesWhatAJitCallLaunchesAndRunsNothing) {
    int traces = 0;
    const auto f = jit([&](const Tensor& x, const Tensor& scale, int axis) {
        return ++traces, sort(sum(x * scale, axis), 0);
    });
    const Tensor x = normal_values(0, {30, 50});
    const Stats before = stats();
    const Explanation explanation = explain(f, x, 2.0, static_arg(1));
    EXPECT_EQ(stats().launches, before.launches);
    EXPECT_EQ(stats().compiles, before.compiles);
    EXPECT_EQ(explanation.kernels.at(0).shapes, "(30, 50) float32 -> (30,) float32");
    EXPECT_EQ(layouts_of(explanation.kernels),
              layouts_of(profile([&] { eval(f(x, 2.0, static_arg(1))); }).launches));
    EXPECT_EQ(traces, 1);
}

TEST(Explain, CountsAnRvalueAsDonatedButLeavesItsValue) {
    const auto bump_first = jit([](const Tensor& x) { return index_add(x, zeros({1}, int32), 1); });
    Tensor x = tensor<float>({1, 2, 3});
    EXPECT_EQ(explain(bump_first, x).kernels.size(), 2);
    EXPECT_EQ(explain(bump_first, std::move(x)).kernels.size(), 1);
    // NOLINTNEXTLINE(bugprone-use-after-move)
    EXPECT_EQ(x.to_vector<float>(), std::vector<float>({1, 2, 3}));
}

TEST(Explain, GivesWhatAGraphLaunchesAtEachSize) {
    const Graph graph = export_graph([](const Tensor& x) { return softmax(x * 2, 1); },
                                     Spec{{Dim("rows"), Dim("columns")}, float32});
    for (const Shape& shape : {Shape{1, 1}, Shape{37, 300}, Shape{41, 333}}) {
        const Tensor x = normal_values(0, shape);
        const Explanation explanation = explain(graph, {x});
        EXPECT_EQ(explanation.kernels.at(0).bytes_read, x.nbytes());
        EXPECT_EQ(layouts_of(explanation.kernels),
                  layouts_of(profile([&] { eval(graph({x})); }).launches));
    }
    EXPECT_ERROR(explain(graph, {zeros({3})}), ShapeError, "explain");
}

TEST(Explain, RefusesACallInsideATransform) {
    const auto inner = jit([](const Tensor& x) { return x * x; });
    const auto outer = [&](const Tensor& x) { return explain(inner, x), sum(x); };
    EXPECT_ERROR(grad(outer)(ones({2})), ValueError, "outermost");
}

// No kernel holds a sort and anything else, so these loops and branches stay on the host.
TEST(Explain, NestsLoopsAndBranches) {
    const auto f = jit([](const Tensor& x) {
        const auto step = [](const Tensor& y, const Tensor& /*step*/) {
            return cond(
                sum(y) > 0, [](const Tensor& z) { return sort(z, 0); },
                [](const Tensor& z) { return sort(-z, 0); }, y);
        };
        return sum(scan(step, x, 7));
    });
    const Explanation explanation = explain(f, normal_values(0, {100}));
    ASSERT_EQ(explanation.regions.size(), 3);
    const auto end = [&](int region) {
        return explanation.regions[region].first_kernel + explanation.regions[region].kernel_count;
    };
    EXPECT_EQ(end(1), explanation.regions[2].first_kernel);
    EXPECT_LE(end(2), end(0));
    EXPECT_EQ(end(0) + 1, explanation.kernels.size());
    EXPECT_THAT(to_string(explanation),
                ContainsRegex("repeat 7 times:\n.*\n    if the condition is true:\n        kernel"
                              ".*\n    if the condition is false:\n.*\nkernel .*sum"));
}

TEST(Explain, CountsTheFlopsOfTheOpsAsWritten) {
    const Tensor a = normal_values(0, {60, 70});
    const Tensor b = normal_values(1, {70, 80});
    EXPECT_EQ(flops_in(explain(sum(exp(a) * a))), 3 * 60 * 70);
    EXPECT_EQ(flops_in(explain(-narrow(a * a, 0, 0, 15))), 2 * 15 * 70);
    EXPECT_EQ(flops_in(explain(a.astype(int32) * 3)), 0);
    EXPECT_EQ(flops_in(explain(matmul(a, b))), 2 * 60 * 70 * 80);
    const OptionsScope own_kernels({.vendor_libraries = false});
    EXPECT_EQ(flops_in(explain(tanh(matmul(a, b)))), 2 * 60 * 70 * 80 + 60 * 80);
    EXPECT_EQ(
        flops_in(explain(conv2d(normal_values(2, {2, 3, 9, 9}), normal_values(3, {4, 3, 3, 3})))),
        2 * (2 * 4 * 7 * 7) * (3 * 3 * 3));
}

TEST(Explain, TheLaunchesOfALoopShareItsFlops) {
    constexpr int steps = 1100;
    const Tensor x = normal_values(0, {300, 300});
    for (const int shift : {0, 1}) {
        const auto step = [&](const Tensor& y, const Tensor& /*step*/) {
            return (y + roll(y, shift, 0)) * 0.5;
        };
        double flops = 0;
        for (const KernelTiming& launch : profile([&] { eval(scan(step, x, steps)); }).launches)
            flops += static_cast<double>(launch.flops);
        EXPECT_NEAR(flops / (2.0 * steps * 300 * 300), 1, 1e-6) << shift;
    }
}

TEST(Explain, AProfileNamesEachLineThatRunsOnePlan) {
    const Tensor x = normal_values(0, {10});
    const int line = __LINE__;
    const Profile found = profile([&] {
        eval(exp(x));
        eval(exp(x));
    });
    ASSERT_EQ(found.launches.size(), 2);
    EXPECT_EQ(found.launches[0].line, "explain_test.cpp:" + std::to_string(line + 2));
    EXPECT_EQ(found.launches[1].line, "explain_test.cpp:" + std::to_string(line + 3));
    EXPECT_EQ(found.launches[1].flops, 10);
    EXPECT_THAT(to_string(found), HasSubstr("(10,) float32 -> (10,) float32"));
}

}  // namespace
}  // namespace fusile::testing
