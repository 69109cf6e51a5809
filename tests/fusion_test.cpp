// Which ops share a kernel, and what `explain` says of it.
#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/reference.hpp"
#include "support/workloads.hpp"

namespace fusile::testing {
namespace {

namespace ref = reference;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(KernelCounts, AreOneForEachWorkloadOrTwoWhereASumIsSplit) {
    for (const char* name : {"cpu", "check:cuda"}) {
        for (const Workload& workload : workloads(Device(name))) {
            EXPECT_EQ(explain(workload.results).kernels.size(),
                      Device(name) == Device("cpu") ? workload.cpu_kernels : workload.gpu_kernels)
                << workload.name << " on " << name;
        }
    }
}

TEST(KernelCounts, OfCompositesAreFew) {
    for (const char* name : {"cpu", "check:cuda"}) {
        const Device device(name);
        const auto stored = [&](const Shape& shape) {
            return tensor(std::vector<float>(ref::size_of(shape)), shape, device);
        };
        const auto kernels = [](const Tensor& result) { return explain(result).kernels.size(); };
        const Tensor matrices = stored({10'000, 3, 3});
        const Tensor rows = stored({2000, 500});
        const Tensor key = random::split(random::key(1, device))[0];
        EXPECT_EQ(kernels(solve(matrices, stored({10'000, 3, 1}))), 1) << name;
        EXPECT_EQ(kernels(inv(matrices)), 1) << name;
        EXPECT_EQ(kernels(cholesky(matrices)), 1) << name;
        EXPECT_EQ(kernels(tanh(matmul(rows, stored({500})))), 1) << name;
        EXPECT_EQ(kernels(matmul(transpose(stored({500, 2000})), transpose(rows))), 1) << name;
        EXPECT_EQ(kernels(det(matrices)), 1) << name;
        EXPECT_EQ(kernels(std(rows, 1)), 1) << name;
        EXPECT_EQ(kernels(vector_norm(rows, 1)), 1) << name;
        EXPECT_EQ(kernels(nn::layer_norm(rows)), 1) << name;
        EXPECT_EQ(kernels(log_softmax(rows)), 1) << name;
        EXPECT_EQ(kernels(pad(rows, {{2, 2}}, {PadMode::reflect}) * 2), 1) << name;
        EXPECT_LE(kernels(sum(rows * random::normal(key, rows.shape()), 1)), 2) << name;
    }
}

TEST(KernelCounts, OfAMaskedLossAndItsGradientReadTheLogitsOnce) {
    for (const char* name : {"cpu", "check:cuda"}) {
        const Tensor logits = tensor(std::vector<float>(1 << 20), {256, 4096}, Device(name));
        const Tensor labels = tensor(std::vector<int>(256), {256}, Device(name));
        const auto both =
            value_and_grad([&](const Tensor& x) { return nn::cross_entropy(x, labels); })(logits);
        const auto reads_logits = [&](const KernelReport& kernel) {
            return kernel.bytes_read >= logits.nbytes();
        };
        EXPECT_EQ(std::ranges::count_if(explain(tree::leaves(both)).kernels, reads_logits), 1)
            << name;
    }
}

using Fusion = OnEveryDevice;

TEST_P(Fusion, NearestNeighboursNeverStoreTheDifferences) {
    std::mt19937 random(1);
    const ref::Array points = ref::random_integers(random, float32, {150, 1, 37}, 0, 20);
    const ref::Array centres = ref::random_integers(random, float32, {7, 37}, 0, 20);
    const Tensor x = ref::upload(points);
    const Tensor c = ref::upload(centres);
    reset_stats();
    const std::int64_t before = stats().live_bytes;
    eval(argmin(sum(square(x - c), -1), 1));
    EXPECT_EQ(stats().launches, 1);
    EXPECT_EQ(stats().peak_bytes - before, 150 * 8);

    const ref::Array distances = ref::reduce(
        "sum", ref::unary("square", ref::binary("subtract", points, centres)), {2}, false);
    EXPECT_TRUE(ref::matches(argmin(sum(square(x - c), -1), 1),
                             ref::reduce("argmin", distances, {1}, false)));
}

TEST_P(Fusion, TheAxesOfAForceShareTheirDistance) {
    std::mt19937 random(2);
    const ref::Array targets = ref::random_integers(random, float32, {259, 1, 3}, -4, 5);
    const ref::Array sources = ref::random_integers(random, float32, {45, 3}, -4, 5);
    const Tensor offsets = ref::upload(sources) - ref::upload(targets);
    const Tensor forces = sum(offsets * sum(square(offsets), -1, keepdims), 1);
    EXPECT_THAT(explain(forces).kernels.at(0).layout, HasSubstr("259 in parallel"));

    const ref::Array apart = ref::binary("subtract", sources, targets);
    const ref::Array distances = ref::reduce("sum", ref::unary("square", apart), {2}, true);
    EXPECT_TRUE(ref::matches(
        forces, ref::reduce("sum", ref::binary("multiply", apart, distances), {1}, false)));
}

TEST_P(Fusion, SiblingAndDependentReductionsShareAKernel) {
    const Tensor x = tensor<float>({1, 2, 3, 4, 5, 9, 4, 4, 2, 2, 2, 2, 2, 2, 2, 2}, {2, 8});
    const Tensor centred = x - mean(x, 1, keepdims);
    const Tensor spread = sum(square(centred), 1);
    const Tensor largest = max(x, 1);
    reset_stats();
    eval(centred, spread, largest);
    EXPECT_EQ(stats().launches, 1);
    EXPECT_THAT(spread.to_vector<float>(), ElementsAre(40, 0));
    EXPECT_THAT(largest.to_vector<float>(), ElementsAre(9, 2));
}

TEST_P(Fusion, ResultsOfOneBroadcastShareAKernel) {
    const Tensor row = tensor(std::vector<float>(100));
    const Tensor column = expand_dims(row, 1);
    EXPECT_EQ(explain(row + column, row * column, row < column).kernels.size(), 1);
}

TEST_P(Fusion, OffGivesAKernelForEachOp) {
    const OptionsScope scope({.fuse = false});
    const Tensor x = tensor<float>({1, 2});
    reset_stats();
    EXPECT_EQ(sum(flip(x) * x + 1).item<float>(), 6);
    EXPECT_EQ(stats().launches, 3);
}

TEST_P(Fusion, SplitsAtTheLimitOnBuffers) {
    for (const int count : {40, 600}) {
        Tensor total = zeros({3});
        for (int i = 1; i <= count; ++i) total += tensor(std::vector<float>(3, i));
        EXPECT_THAT(total.to_vector<float>(), Each(count * (count + 1) / 2));
    }
}

TEST_P(Fusion, RepeatedStencilsDoNotGrowExponentially) {
    Tensor x = tensor(std::vector<float>(100, 1));
    for (int step = 0; step < 40; ++step) x = slice(x, {{0, -2}}) + slice(x, {{2}});
    EXPECT_THAT(x.to_vector<float>(), AllOf(::testing::SizeIs(20), Each(0x1p40F)));
}

FUSILE_TEST_ON_EVERY_DEVICE(Fusion);

TEST(Explain, SaysWhyAKernelEndsAndRunsNothing) {
    const Tensor x = tensor(std::vector<float>(300 * 200), {300, 200});
    const Tensor y = x - sum(x, 0) - sum(x, 1, keepdims);
    reset_stats();
    const Explanation explanation = explain(y);
    EXPECT_EQ(stats().compiles + stats().launches, 0);
    ASSERT_GE(explanation.kernels.size(), 2);
    EXPECT_THAT(to_string(explanation),
                AllOf(HasSubstr("sum (200,) float32 at fusion_test.cpp:"), HasSubstr("because")));
    EXPECT_EQ(explanation.kernels.front().bytes_read, x.nbytes());
    EXPECT_EQ(explanation.kernels.back().bytes_written, y.nbytes());
    eval(y);
    EXPECT_EQ(stats().launches, explanation.kernels.size());
    EXPECT_THAT(explain(y).kernels, ::testing::IsEmpty());
}

TEST(Explain, ShowsExplicitVectorsOnTheCpu) {
    const Explanation explanation = explain(sin(tensor(std::vector<float>(1000))));
    EXPECT_THAT(explanation.kernels.at(0).source,
                ::testing::ContainsRegex("load <[0-9]+ x float>"));
    EXPECT_THAT(to_string(explanation, {.source = true}), HasSubstr(explanation.kernels[0].source));
}

}  // namespace
}  // namespace fusile::testing
