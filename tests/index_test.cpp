// The index algebra, against plain arithmetic at every point.
#include "graph/shapes/index.hpp"

#include <random>

#include <gtest/gtest.h>

namespace fusile::testing {
namespace {

std::int64_t value_at(const graph::Index& index, const Shape& variables) {
    std::int64_t sum = index.offset().value();
    for (const auto& [digit, scale] : index.terms()) {
        const std::int64_t source =
            digit.nested ? value_at(*digit.nested, variables) : variables[digit.variable];
        sum += (source / digit.divisor % digit.extent * scale).value();
    }
    return sum;
}

TEST(IndexAlgebra, KeepsItsValueThroughRandomSteps) {
    std::mt19937 random(1);
    const auto below = [&](int limit) { return static_cast<std::int64_t>(random() % limit); };
    for (int trial = 0; trial < 400; ++trial) {
        const Shape extents = {1 + below(24), 1 + below(12)};
        std::vector<std::int64_t> expected(extents[0] * extents[1]);
        graph::Index index;
        for (int step = 0; step < 5; ++step) {
            const int variable = static_cast<int>(below(2));
            const std::int64_t scale = below(19) - 6;
            const std::int64_t offset =
                below(3) + (scale < 0 ? -scale * (extents[variable] - 1) : 0);
            const std::int64_t divisor = 1 + below(12);
            const bool takes_quotient = below(2) == 0;
            const auto parts =
                (index * 2 + graph::Index::variable(variable, extents[variable]) * scale +
                 graph::Index(offset))
                    .divide(divisor);
            index = takes_quotient ? parts.first : parts.second;
            for (std::int64_t i = 0; i < std::ssize(expected); ++i) {
                const Shape point = {i / extents[1], i % extents[1]};
                const std::int64_t sum = expected[i] * 2 + point[variable] * scale + offset;
                expected[i] = takes_quotient ? sum / divisor : sum % divisor;
                ASSERT_EQ(value_at(index, point), expected[i]) << "trial " << trial;
            }
        }
        const graph::Index mirrored = index.substitute(
            0, graph::Index::variable(0, extents[0]) * -1 + graph::Index(extents[0] - 1));
        for (std::int64_t i = 0; i < std::ssize(expected); ++i) {
            ASSERT_EQ(value_at(mirrored, {extents[0] - 1 - i / extents[1], i % extents[1]}),
                      expected[i]);
        }
    }
}

TEST(IndexAlgebra, CancelsATransposeAndItsInverse) {
    const graph::Index position = graph::Index::variable(0, 35);
    const graph::Index transposed = graph::Layout{{7, 5}, {1, 7}}.locate(position);
    EXPECT_NE(transposed, position);
    EXPECT_EQ((graph::Layout{{5, 7}, {1, 5}}.locate(transposed)), position);
}

}  // namespace
}  // namespace fusile::testing
