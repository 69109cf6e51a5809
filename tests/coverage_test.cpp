// The variants that a compiled graph gets, and the bounds on its sizes.
#include "aot/coverage.hpp"

#include <gmock/gmock.h>

#include "base/sizes/size_program.hpp"
#include "support/errors.hpp"

namespace fusile::testing {
namespace {

using aot::SizeBox;

// `ask` stands for a planner: it asks questions of the sizes, whose answers become guards.
std::vector<sizes::SizeProgram> variants_for(const Dims& symbols,
                                             const std::function<void(const Dims&)>& ask) {
    std::vector<sizes::SizeProgram> variants;
    cover(SizeBox(symbols), [&](const SizeBox& box, const Shape& example) {
        const sizes::Assumptions assumptions(sizes::Fit::general);
        ask(box.narrowing(example)(symbols));
        sizes::SizeProgram& guards = variants.emplace_back(symbols);
        for (const sizes::Guard& guard : box.guards()) guards.require(guard);
        for (const sizes::Guard& guard : assumptions.guards()) guards.require(guard);
        return assumptions.guards();
    });
    return variants;
}

bool is_served(const std::vector<sizes::SizeProgram>& variants, const Shape& point) {
    Shape registers;
    return std::ranges::any_of(variants, [&](const auto& x) { return x.run(point, registers); });
}

TEST(Coverage, TakesFewVariantsWhereNothingIsAssumed) {
    const auto nothing = [](const Dims&) {};
    const Dim batch("batch", {.max = 64});
    const Dim length("length", {.max = 512});
    EXPECT_EQ(variants_for({}, nothing).size(), 1);
    EXPECT_EQ(variants_for({batch}, nothing).size(), 3);
    EXPECT_EQ(variants_for({batch, length}, nothing).size(), 9);
    EXPECT_LE(
        variants_for({batch, length, Dim("a", {.max = 1 << 30}), Dim("b", {.max = 9})}, nothing)
            .size(),
        9);
}

TEST(Coverage, ReachesEveryPointThatAGuardLeavesOut) {
    const auto variants =
        variants_for({Dim("m", {.min = 0, .max = 70}), Dim("n", {.max = 300})}, [](const Dims& x) {
            std::ignore = x[0] * x[1] == 4000;
            std::ignore = x[1] % 2 == 0;
        });
    for (std::int64_t m = 0; m <= 70; ++m) {
        for (std::int64_t n = 1; n <= 300; ++n) ASSERT_TRUE(is_served(variants, {m, n}));
    }
    EXPECT_FALSE(is_served(variants, {71, 1}));
}

TEST(Coverage, FindsOnePointAmongBillions) {
    const auto variants = variants_for({Dim("n", {.max = std::int64_t{1} << 36})},
                                       [](const Dims& x) { std::ignore = x[0] == 12'345'678'901; });
    for (const std::int64_t n : {12'345'678'900, 12'345'678'901, 12'345'678'902})
        EXPECT_TRUE(is_served(variants, {n}));
}

TEST(Coverage, NamesTheOpThatNeedsAPlanForEachSize) {
    const auto specialise = [](const Dims& x) {
        const Origin origin{"tricky", CallSite::current()};
        const Origin* outer = std::exchange(current_origin, &origin);
        x[0].value();
        current_origin = outer;
    };
    EXPECT_EQ(variants_for({Dim("n", {.max = 12})}, specialise).size(), 12);
    EXPECT_ERROR(variants_for({Dim("n", {.max = 500})}, specialise), ShapeError, "tricky at",
                 "coverage_test.cpp", "more than 32 plans");
}

TEST(SizeBoxes, BoundASizeThatDoesNotOnlyGrow) {
    const Dim n("n", {.max = 5000});
    std::int64_t most = 0;
    for (std::int64_t i = 1; i <= 5000; ++i) most = std::max(most, i * ((4096 + i - 1) / i));
    EXPECT_EQ(SizeBox({n}).upper_bound(n * ceil_div(4096, n)), most);
    EXPECT_EQ(SizeBox({n}).upper_bound(3 * n * n + 1), 75'000'001);
}

}  // namespace
}  // namespace fusile::testing
