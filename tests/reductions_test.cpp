#include <cmath>
#include <limits>
#include <set>

#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/ops.hpp"
#include "support/reference.hpp"

namespace fusile::testing {
namespace {

namespace ref = reference;
using ::testing::ElementsAre;
using ::testing::PrintToString;

struct ReductionCase {
    Shape shape;
    std::vector<int> axes;
};

// Together these cases reach every schedule of every device, with ragged ends.
std::vector<ReductionCase> reduction_cases(bool are_small) {
    std::vector<ReductionCase> cases = {
        {{37, 3}, {1}},        {{37, 10}, {1}},  {{9, 128}, {1}},    {{5, 333}, {1}},
        {{2, 5003}, {1}},      {{20011}, {0}},   {{3, 37}, {0}},     {{70, 132}, {0}},
        {{2100, 3}, {0}},      {{601, 20}, {0}}, {{5, 41, 18}, {1}}, {{7, 5, 36}, {0, 2}},
        {{6, 7, 5}, {0, 1, 2}}};
    if (are_small) return cases;
    cases.insert(cases.end(), {{{1200007}, {0}},
                               {{3, 70001}, {1}},
                               {{300, 4096}, {1}},
                               {{3001, 260}, {0}},
                               {{200003, 5}, {0}},
                               {{9, 9001}, {0}},
                               {{40, 30, 500}, {0, 2}}});
    return cases;
}

using Reductions = OnEveryDevice;

TEST_P(Reductions, AgreeWithTheReferenceInEverySchedule) {
    std::mt19937 random(1);
    for (const auto& [shape, axes] : reduction_cases(is_interpreted())) {
        const ref::Array values = ref::random_integers(random, float32, shape, -9, 9);
        const Tensor x = ref::upload(values);
        for (const ReduceOp& op : reduce_ops) {
            if (op.name.ends_with("min")) continue;  // the next test has them
            EXPECT_TRUE(
                ref::matches(op.function(x, axes, {}), ref::reduce(op.name, values, axes, false)))
                << op.name << PrintToString(shape) << PrintToString(axes);
        }
        EXPECT_TRUE(ref::matches(softmax(x, axes), ref::softmax(values, axes), 1e-6))
            << PrintToString(shape);
    }
}

TEST_P(Reductions, TakeEveryDtype) {
    std::mt19937 random(2);
    for (const DType dtype : dtypes_on(device())) {
        const ref::Array values =
            ref::random_integers(random, dtype, {3, 45}, dtype == uint64 ? 0 : -100, 100);
        const Tensor x = ref::upload(values);
        std::vector<Tensor> results = {mean(x, 1)};
        for (const ReduceOp& op : reduce_ops) results.push_back(op.function(x, -1, keepdims));
        eval(results);
        EXPECT_TRUE(ref::matches(results[0], ref::reduce("mean", values, {1}, false), 1e-6));
        for (std::size_t i = 0; i < reduce_ops.size(); ++i) {
            EXPECT_TRUE(
                ref::matches(results[i + 1], ref::reduce(reduce_ops[i].name, values, {1}, true)))
                << reduce_ops[i].name << dtype;
        }
    }
}

TEST_P(Reductions, HalvesAccumulateInFloat32) {
    const Tensor x = tensor(std::vector<float>(15000, 1), {5000, 3}).astype(float16);
    eval(x);
    EXPECT_THAT(sum(x, 0).to_vector<float>(), ElementsAre(5000, 5000, 5000));
    EXPECT_EQ(mean(x.astype(bfloat16)).item<float>(), 1);
}

TEST_P(Reductions, TheFirstWinnerOrNanWins) {
    constexpr float nan = std::numeric_limits<float>::quiet_NaN();
    const Tensor x = tensor<float>({2, nan, 9, nan});
    EXPECT_EQ(argmax(x).item<int>(), 1);
    EXPECT_EQ(argmin(x).item<int>(), 1);
    EXPECT_TRUE(std::isnan(max(x).item<float>()));
    EXPECT_TRUE(std::isnan(min(x).item<float>()));

    std::vector<float> sparse(3000);
    sparse[17] = sparse[2900] = 5;
    EXPECT_EQ(argmax(tensor(sparse)).item<int>(), 17);
    EXPECT_EQ(argmax(flip(tensor(sparse))).item<int>(), 99);
    EXPECT_EQ(argmax(tensor(sparse) - std::numeric_limits<float>::infinity()).item<int>(), 0);
    sparse[2000] = nan;
    EXPECT_TRUE(std::isnan(max(tensor(sparse)).item<float>()));
}

TEST_P(Reductions, LongSumsHavePairwiseErrorAndRepeat) {
    const std::int64_t length = is_interpreted() ? 30'000 : 20'000'000;
    const Tensor tenths = full({length}, 0.1F);
    eval(tenths);
    for (const std::int64_t columns : {1, 2, 40}) {
        const auto totals = [&] {
            return sum(reshape(tenths, {-1, columns}), 0).to_vector<float>();
        };
        const double exact = static_cast<double>(length) / static_cast<double>(columns) * 0.1F;
        const std::vector<float> first = totals();
        EXPECT_NEAR(first.back(), exact, 3e-6 * exact) << columns;
        EXPECT_EQ(first, totals());
    }
}

TEST_P(Reductions, SoftmaxDoesNotOverflow) {
    constexpr float infinity = std::numeric_limits<float>::infinity();
    EXPECT_THAT(softmax(tensor<float>({1000, 1000, -1000, -infinity})).to_vector<float>(),
                ElementsAre(0.5, 0.5, 0, 0));
}

TEST_P(Reductions, OfNothingGiveTheIdentityOrThrow) {
    const Tensor x = zeros({2, 0});
    EXPECT_THAT(sum(x, 1).to_vector<float>(), ElementsAre(0, 0));
    EXPECT_TRUE(std::isnan(mean(x).item<float>()));
    EXPECT_EQ(max(x, 0).shape(), Shape{0});
    EXPECT_EQ(softmax(x).shape(), x.shape());
    EXPECT_ERROR(max(x, 1), ShapeError, "max", "(2, 0)", "empty");
    EXPECT_ERROR(argmin(x), ShapeError, "argmin", "(2, 0)");
    EXPECT_EQ(sum(full({}, 3)).item<int>(), 3);
}

FUSILE_TEST_ON_EVERY_DEVICE(Reductions);

TEST(ReductionCases, ReachEverySchedule) {
    for (const char* name : {"cpu", "check", "check:cuda"}) {
        std::set<std::string> schedules;
        for (const auto& [shape, axes] : reduction_cases(std::string_view(name) == "check")) {
            const Tensor x = tensor(std::vector<float>(ref::size_of(shape)), shape, Device(name));
            for (const KernelReport& kernel : explain(sum(x, axes)).kernels)
                schedules.insert(kernel.schedule);
        }
        EXPECT_THAT(schedules, ::testing::IsSupersetOf({"row held on chip", "looped row", "column",
                                                        "split looped row", "split column"}))
            << name;
    }
}

TEST(ReductionErrors, NameTheAxis) {
    EXPECT_ERROR(sum(zeros({2, 3}), 2), ShapeError, "sum", "axis 2", "(2, 3)");
    EXPECT_ERROR(softmax(zeros({2, 3}), -3), ShapeError, "softmax", "axis -3");
    EXPECT_ERROR(mean(zeros({2, 3}), {1, -1}), ShapeError, "mean", "axis 1", "twice");
    EXPECT_ERROR(max(zeros({}), 0), ShapeError, "max", "axis 0", "()");
}

}  // namespace
}  // namespace fusile::testing
