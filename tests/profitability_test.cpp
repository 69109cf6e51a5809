// The plans that the cost model chooses where fusing would lose. Nothing here is run.
#include <gmock/gmock.h>

#include "support/devices.hpp"

namespace fusile::testing {
namespace {

class Profitability : public ::testing::TestWithParam<const char*> {
protected:
    static Device device() { return Device(GetParam()); }

    static Tensor input(const Shape& shape, DType dtype = float32) {
        return from_bytes(std::vector<std::byte>(zeros(shape, dtype).nbytes()), dtype, shape,
                          device());
    }

    /// The schedule and the layout of each kernel that reads at least this many bytes.
    static std::vector<std::string> passes_over(std::int64_t bytes,
                                                const std::vector<Tensor>& results) {
        std::vector<std::string> schedules;
        for (const KernelReport& kernel : explain(results).kernels) {
            if (kernel.bytes_read >= bytes)
                schedules.push_back(kernel.schedule + ": " + kernel.layout);
        }
        return schedules;
    }
};

TEST_P(Profitability, SumsAlongBothAxesNeverGoDownTheColumns) {
    using ::testing::HasSubstr;
    const Tensor a = input({2000, 2000});
    const std::vector<std::string> passes =
        passes_over(a.nbytes(), {matmul(a, input({2000})), matmul(input({2000}), a)});
    // One pass along the rows may serve both, if it sums the columns on the side.
    if (passes.size() == 1) {
        EXPECT_THAT(passes[0], HasSubstr("columns summed over"));
    } else {
        EXPECT_THAT(passes, ::testing::UnorderedElementsAre(::testing::Not(HasSubstr("column:")),
                                                            HasSubstr("column:")));
    }
}

TEST_P(Profitability, LanesFollowTheMatricesAndNotTheVectorThatTheyShare) {
    const Tensor x = input({576});
    for (const DType dtype : {int8, bfloat16, float32}) {
        const Tensor gate = input({576, 1536}, dtype);
        const Tensor up = input({576, 1536}, dtype);
        EXPECT_THAT(passes_over(gate.nbytes(),
                                {matmul(x, gate.astype(float32)), matmul(x, up.astype(float32))}),
                    ::testing::ElementsAre(::testing::HasSubstr("column:")))
            << dtype;
    }
}

TEST_P(Profitability, LanesFollowTheRowsOfATableAndNotTheirIndices) {
    const Tensor table = input({5000, 256}, bfloat16);
    const Tensor bags = sum(take(table, input({512, 40}, int64), 0).astype(float32), 1);
    EXPECT_THAT(passes_over(table.nbytes(), {bags}),
                ::testing::ElementsAre(::testing::HasSubstr("column:")));
}

TEST_P(Profitability, SiblingsThatLieAlongDifferentAxesStayApart) {
    const Tensor scale = input({1500, 1});
    const Tensor a = input({1500, 1400});
    const Tensor transposed = transpose(input({1400, 1500}));
    const Tensor b = input({1500, 1400});
    EXPECT_EQ(passes_over(a.nbytes(), {max(a * scale, 1), max(transposed * scale, 1)}).size(), 2);
    EXPECT_EQ(passes_over(a.nbytes(), {max(a * scale, 1), max(b * scale, 1)}).size(), 1);
}

INSTANTIATE_TEST_SUITE_P(Targets, Profitability, ::testing::Values("cpu", "check:cuda"));

TEST(ProfitabilityOnAGpu, LeavesNoLongRowToOneGroup) {
    const auto step = [](std::int64_t length) {
        const Tensor p = tensor(std::vector<float>(length), {length}, Device("check:cuda"));
        const Tensor r = p - p / sum(p * p);
        return explain(r / sum(r * r)).kernels;
    };
    EXPECT_EQ(step(4096).size(), 1);
    for (const KernelReport& kernel : step(1 << 18)) {
        if (kernel.bytes_read < 1 << 20) continue;
        EXPECT_THAT(kernel.layout, ::testing::ContainsRegex("; [0-9][0-9]+ groups of"));
    }
}

TEST(ProfitabilityOnAGpu, LeavesNoLongColumnsToAFewGroups) {
    const Tensor a = tensor(std::vector<float>(16'000'000), {4000, 4000}, Device("check:cuda"));
    const Tensor largest = max(a, 0);
    EXPECT_EQ(explain(a - largest, a * largest).kernels.at(0).schedule, "split column");
}

// Such a kernel is too costly to unroll, so a step of its column is one element.
TEST(ProfitabilityOnAGpu, FactorsShortColumnsOfACostlyKernelIntoShorterOnes) {
    const Tensor a = tensor(std::vector<float>(4096), {16, 256}, Device("check:cuda"));
    Tensor total = sum(a, 0);
    for (int i = 0; i < 20; ++i) total = tanh(total);
    EXPECT_LE(explain(total).kernels.size(), 2);
}

TEST(ProfitabilityOnAGpu, ReadsTransposedOperandsOfASumInTiles) {
    const auto input = [](const Shape& shape) {
        return tensor(std::vector<float>(shape[0] * shape[1]), shape, Device("check:cuda"));
    };
    const Tensor a = input({2000, 3000});
    EXPECT_THAT(explain(sum(a * transpose(input({3000, 2000})))).kernels.at(0).layout,
                ::testing::HasSubstr("tiles of"));
    EXPECT_LT(explain(sum(a * input({2000, 3000}))).kernels.at(0).bytes_written, a.nbytes());
}

}  // namespace
}  // namespace fusile::testing
