// The algebra of symbolic sizes, against plain arithmetic at every point of a small box.
#include <functional>
#include <random>

#include <gtest/gtest.h>

#include "base/sizes/estimate.hpp"
#include "base/sizes/size_program.hpp"
#include "base/sizes/substitution.hpp"
#include "graph/shapes/generalisation.hpp"
#include "graph/shapes/index.hpp"
#include "graph/shapes/size_classes.hpp"
#include "support/errors.hpp"

namespace fusile::testing {
namespace {

/// A size, and the same formula on integers.
struct Formula {
    Dim size;
    std::function<std::int64_t(const Shape&)> at;
};

class SizeAlgebra : public ::testing::Test {
protected:
    std::int64_t below(int limit) { return static_cast<std::int64_t>(random_() % limit); }

    Formula any_formula(int depth) {
        if (depth == 0) {
            const std::int64_t choice = below(3);
            const std::int64_t number = below(12) - 3;
            if (choice == 2) return {number, [=](const Shape&) { return number; }};
            return {symbols[choice], [=](const Shape& point) { return point[choice]; }};
        }
        const Formula a = any_formula(depth - 1);
        const Formula b = any_formula(static_cast<int>(below(depth)));
        const auto both = [&](const auto& op) {
            return Formula{op(a.size, b.size),
                           [=](const Shape& x) { return op(Dim(a.at(x)), Dim(b.at(x))).value(); }};
        };
        switch (below(8)) {
        case 0: return both(std::plus());
        case 1: return both(std::minus());
        case 2: return both([](const Dim& x, const Dim& y) { return x / Dim::max(y, 1); });
        case 3: return both([](const Dim& x, const Dim& y) { return x % Dim::max(y, 1); });
        case 4: return both([](const Dim& x, const Dim& y) { return Dim::min(x, y); });
        case 5: return both([](const Dim& x, const Dim& y) { return Dim::max(x, y); });
        default: return both(std::multiplies());
        }
    }

    static std::vector<Shape> points() {
        std::vector<Shape> all;
        for (std::int64_t n = 0; n <= 9; ++n) {
            for (std::int64_t m = 2; m <= 13; ++m) all.push_back({n, m});
        }
        return all;
    }

    const std::vector<Dim> symbols = {Dim("n", {0, 9}), Dim("m", {2, 13})};

private:
    std::mt19937 random_{1};
};

TEST_F(SizeAlgebra, KeepsEveryValueAndBound) {
    for (int trial = 0; trial < 400; ++trial) {
        const auto [size, at] = any_formula(4);
        sizes::SizeProgram program(symbols);
        const int result = program.add(size);
        for (const Shape& point : points()) {
            Shape registers;
            ASSERT_TRUE(program.run(point, registers)) << size;
            ASSERT_EQ(registers[result], at(point)) << size;
            ASSERT_LE(sizes::range_of(size).min, at(point)) << size;
            ASSERT_GE(sizes::range_of(size).max, at(point)) << size;
        }
        const Shape point = {below(10), 2 + below(12)};
        ASSERT_EQ(sizes::Substitution(symbols, Dims(point))(size), at(point)) << size;
    }
}

TEST_F(SizeAlgebra, ProvesOnlyWhatHolds) {
    int proofs = 0;
    for (int trial = 0; trial < 2000; ++trial) {
        const Formula a = any_formula(3);
        const Formula b = any_formula(2);
        const bool is_at_most = always_at_most(a.size, b.size);
        const bool is_multiple = always_at_most(1, b.size) && always_multiple(a.size, b.size);
        proofs += is_at_most ? 1 : 0;
        for (const Shape& point : points()) {
            ASSERT_TRUE(!is_at_most || a.at(point) <= b.at(point)) << a.size << " <= " << b.size;
            ASSERT_TRUE(!is_multiple || a.at(point) % b.at(point) == 0)
                << a.size << " % " << b.size;
        }
    }
    EXPECT_GT(proofs, 200);
}

TEST_F(SizeAlgebra, GuardsAdmitJustThePointsWithTheSameAnswers) {
    for (int trial = 0; trial < 300; ++trial) {
        const Formula a = any_formula(3);
        const Formula b = any_formula(2);
        const auto answers = [](const Dim& x, const Dim& y) {
            return std::array{x<y, known_equal(x, y + 1), Estimate(x) * 0.3> Estimate(y)};
        };
        const sizes::Assumptions assumptions(sizes::Fit::exact);
        const auto assumed = answers(a.size, b.size);
        sizes::SizeProgram guards(symbols);
        for (const sizes::Guard& guard : assumptions.guards()) guards.require(guard);
        for (const Shape& point : points()) {
            Shape registers;
            ASSERT_EQ(guards.run(point, registers), answers(a.at(point), b.at(point)) == assumed)
                << a.size << " and " << b.size;
        }
    }
}

TEST_F(SizeAlgebra, KeepsAnIndexRightOverAWholeBox) {
    const Dim n("n", {1, 6});
    const Dim m("m", {1, 5});
    const Dims extents = {n, m, 2, 3, n + 1, 2 * m};
    for (int trial = 0; trial < 150; ++trial) {
        const sizes::Assumptions assumptions(sizes::Fit::general);
        Dims shape;
        for (int axis = 0; axis < 3; ++axis) shape.push_back(extents[below(6)]);
        const Dim size = shape[0] * shape[1] * shape[2];
        std::vector<graph::Layout> views;
        graph::Index index = graph::Index::variable(0, size);
        for (int step = 0; step < 2; ++step) {
            std::swap(shape[below(3)], shape[below(3)]);
            graph::Layout& view =
                views.emplace_back(graph::Layout{shape, {shape[1] * shape[2], shape[2], 1}});
            const std::int64_t axis = below(2);
            std::swap(view.shape[axis], view.shape[2]);
            std::swap(view.strides[axis], view.strides[2]);
            index = view.locate(index);
        }
        ASSERT_TRUE(assumptions.guards().empty()) << to_string(assumptions.guards()[0]);

        sizes::Substitution sized(std::array{n, m}, Dims{1 + below(6), 1 + below(5)});
        const std::function<Dim(const graph::Index&, std::int64_t)> value_of =
            [&](const graph::Index& x, std::int64_t position) {
                Dim sum = sized(x.offset());
                for (const auto& [digit, scale] : x.terms()) {
                    const Dim high = (digit.nested ? value_of(*digit.nested, position) : position) /
                                     sized(digit.divisor);
                    sum += (digit.wraps() ? high % sized(digit.extent) : high) * sized(scale);
                }
                return sum;
            };
        for (std::int64_t position = 0; position < sized(size); ++position) {
            Dim expected = position;
            for (const graph::Layout& view : views) {
                const Dims e = sized(view.shape);
                const Dims s = sized(view.strides);
                expected = expected / (e[1] * e[2]) * s[0] + expected / e[2] % e[1] * s[1] +
                           expected % e[2] * s[2];
            }
            ASSERT_EQ(value_of(index, position), expected) << "trial " << trial;
        }
    }
}

TEST(Sizes, CancelWhatReshapesMultiply) {
    const Dim batch("batch");
    const Dim length("length", {.max = 512});
    EXPECT_EQ(to_string(batch * (length - 1) * 384 / (12 * (length - 1))), "32 * batch");
    EXPECT_EQ(to_string((4 * length + 3) / 4 - 2 * batch), "length - 2 * batch");
    EXPECT_EQ(Dim::min(length, 512), length);
    EXPECT_TRUE(batch * length <= 512 * batch);
    EXPECT_TRUE(length / 2 * 2 <= length);
}

TEST(Sizes, NeverWrapRound) {
    const Dim most = std::numeric_limits<std::int64_t>::max();
    EXPECT_THROW(most + 1, ShapeError);
    EXPECT_THROW(-most - 2, ShapeError);
    EXPECT_THROW(Dim(std::int64_t{1} << 32) * (std::int64_t{1} << 31), ShapeError);
    EXPECT_EQ((-most - 1 + most).value(), -1);
}

TEST(Sizes, AreNeverFixedInSilence) {
    const Dim length("length", {.max = 512});
    EXPECT_ERROR(length.value(), ShapeError, "sizes_test.cpp:" + std::to_string(__LINE__));
    EXPECT_ERROR(static_cast<void>(length == 3), ShapeError, "whether length == 3");
    EXPECT_ERROR(static_cast<void>(length > 100), ShapeError, "bounds that settle it");
    EXPECT_ERROR(Dim("a b"), ValueError, "is no name");
    EXPECT_ERROR(Dim("n", {5, 4}), ValueError, "from 5 to 4");
    EXPECT_ERROR(length / 0, ShapeError, "divided by zero");
}

TEST(Sizes, AreGuessedFromAFewTraces) {
    const auto trace = [](std::int64_t b, std::int64_t n) {
        return Shape{b, n, 64, b * n * 64, n - 1, b * (n - 1), 12 * n * n, 2 * n + 3, (n + 1) / 2};
    };
    const graph::Generalisation guess(std::array{trace(2, 10), trace(3, 17), trace(7, 100)});
    EXPECT_EQ(guess.symbols().size(), 3);
    EXPECT_TRUE(guess.explains(trace(40, 333)));
    Shape other = trace(40, 333);
    other[3] += 64;
    EXPECT_FALSE(guess.explains(other));
}

TEST(Sizes, FallIntoAFewClassesThatHoldThem) {
    const std::array length = {Dim("length", {.max = 512})};
    std::set<Shape> keys;
    for (std::int64_t value = 1; value <= 512; ++value) {
        const graph::SizeClass size_class(length, {value});
        keys.insert(size_class.key());
        Shape registers;
        EXPECT_TRUE(sizes::SizeProgram(size_class.symbols()).run(size_class.values(), registers));
        EXPECT_EQ(sizes::Substitution(size_class.symbols(),
                                      Dims(size_class.values()))(size_class.sizes()),
                  Dims{value});
    }
    EXPECT_EQ(keys.size(), 8);
}

}  // namespace
}  // namespace fusile::testing
