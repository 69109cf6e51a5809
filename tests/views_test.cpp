#include <limits>

#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/reference.hpp"

namespace fusile::testing {
namespace {

namespace ref = reference;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

using Views = OnEveryDevice;

TEST_P(Views, SlicesFollowPython) {
    const Tensor x = tensor<int>({0, 1, 2, 3, 4, 5, 6});
    const auto part = [&](const Slice& range) { return slice(x, {range}).to_vector<int>(); };
    using Limits = std::numeric_limits<std::int64_t>;
    EXPECT_THAT(part({2, 5}), ElementsAre(2, 3, 4));
    EXPECT_THAT(part({-3}), ElementsAre(4, 5, 6));
    EXPECT_THAT(part({-100, 100, 3}), ElementsAre(0, 3, 6));
    EXPECT_THAT(part({.step = -2}), ElementsAre(6, 4, 2, 0));
    EXPECT_THAT(part({100, 3, -1}), ElementsAre(6, 5, 4));
    EXPECT_THAT(part({2, -100, -1}), ElementsAre(2, 1, 0));
    EXPECT_THAT(part({Limits::max(), Limits::min(), Limits::min()}), ElementsAre(6));
    EXPECT_THAT(part({1, Limits::max(), Limits::max()}), ElementsAre(1));
    EXPECT_THAT(part({5, 2}), IsEmpty());
    EXPECT_THAT(part({-100, {}, -1}), IsEmpty());
}

TEST_P(Views, NegativeStrides) {
    const Tensor x = tensor<float>({1, 2, 3, 4});
    EXPECT_THAT((3 * flip(x)).to_vector<float>(), ElementsAre(12, 9, 6, 3));
    EXPECT_THAT(flip(flip(x)).to_vector<float>(), ElementsAre(1, 2, 3, 4));
    EXPECT_THAT(flip(reshape(x, {2, 2}), -1).to_vector<float>(), ElementsAre(2, 1, 4, 3));
}

TEST_P(Views, TransposesOfAnySizeAreRight) {
    std::mt19937 random(1);
    for (const Shape& shape : {Shape{1, 5}, {3, 50}, {64, 64}, {67, 130}, {3, 40, 70}}) {
        for (const DType dtype : {uint8, float32, int64}) {
            std::vector<int> axes = shape.size() == 2 ? std::vector{1, 0} : std::vector{0, 2, 1};
            const ref::Array a = ref::random_integers(random, dtype, shape, 0, 99);
            const ref::Array transposed = ref::permute_dims(a, axes);
            const ref::Array b = ref::random_integers(random, dtype, transposed.shape, 0, 99);
            EXPECT_TRUE(ref::matches(permute_dims(ref::upload(a), axes) + ref::upload(b),
                                     ref::binary("add", transposed, b)));
        }
    }
}

TEST_P(Views, LargeTransposesAndShiftsAreRight) {
    for (const int columns : {2100, 2101}) {
        const int rows = is_interpreted() ? 23 : 2303;
        const Tensor x = reshape(arange(rows * columns, int32), {columns, rows});
        eval(x);
        const std::vector<int> transposed = transpose(x).to_vector<int>();
        const std::vector<int> shifted =
            slice(reshape(x, {rows, columns}), {{}, {1}}).to_vector<int>();
        int wrong = 0;
        for (int i = 0; i < rows * columns; ++i)
            wrong += transposed[i] != i % columns * rows + i / columns ? 1 : 0;
        for (int i = 0; i < std::ssize(shifted); ++i)
            wrong += shifted[i] != i + i / (columns - 1) + 1 ? 1 : 0;
        EXPECT_EQ(wrong, 0);
    }
}

TEST_P(Views, LongChainsOfReshapesAndTransposesAreRight) {
    std::mt19937 random(2);
    ref::Array expected = ref::random_integers(random, int32, {210}, 0, 999);
    Tensor x = ref::upload(expected);
    for (const std::int64_t rows : {6, 10, 14, 15, 21, 35, 2, 3, 5, 7, 30, 42}) {
        expected.shape = {rows, 210 / rows};
        expected = ref::permute_dims(expected, {1, 0});
        x = transpose(reshape(x, {rows, -1}));
    }
    EXPECT_TRUE(ref::matches(x, expected));
}

TEST_P(Views, ThirtyTwoAxesWork) {
    Shape shape(max_ndim, 1);
    shape.front() = 2;
    shape.back() = 3;
    EXPECT_THAT(transpose(reshape(arange(6), shape)).to_vector<int>(),
                ElementsAre(0, 3, 1, 4, 2, 5));
    EXPECT_ERROR(expand_dims(zeros(shape)), ShapeError, "expand_dims", "33", "32");
}

FUSILE_TEST_ON_EVERY_DEVICE(Views);

TEST(ViewShapes, FollowNumPy) {
    const Tensor x = zeros({2, 1, 3});
    EXPECT_EQ(reshape(x, {-1, 2}).shape(), (Shape{3, 2}));
    EXPECT_EQ(permute_dims(x, {-1, 0, 1}).shape(), (Shape{3, 2, 1}));
    EXPECT_EQ(expand_dims(x, {0, -1}).shape(), (Shape{1, 2, 1, 3, 1}));
    EXPECT_EQ(squeeze(x).shape(), (Shape{2, 3}));
    EXPECT_EQ(broadcast_to(x, {4, 2, 0, 3}).shape(), (Shape{4, 2, 0, 3}));
    EXPECT_EQ(reshape(zeros({0, 4}), {-1, 2}).shape(), (Shape{0, 2}));
}

TEST(ViewShapes, ReshapingAStoredTensorRunsNothing) {
    const Tensor x = tensor<float>({1, 2, 3, 4});
    reset_stats();
    EXPECT_THAT(reshape(x, {2, 2}).to_vector<float>(), ElementsAre(1, 2, 3, 4));
    EXPECT_EQ(stats().launches, 0);
}

TEST(ViewErrors, NameTheShapes) {
    const Tensor x = zeros({2, 3});
    EXPECT_ERROR(reshape(x, {4, 2}), ShapeError, "reshape", "(2, 3)", "(4, 2)");
    EXPECT_ERROR(reshape(x, {4, -1}), ShapeError, "(4, -1)", "(2, 3)");
    EXPECT_ERROR(reshape(x, {-1, -1}), ShapeError, "only one");
    EXPECT_ERROR(reshape(x, {-2, -3}), ShapeError, "negative");
    EXPECT_ERROR(permute_dims(x, {0}), ShapeError, "permute_dims", "(2, 3)");
    EXPECT_ERROR(permute_dims(x, {0, 0}), ShapeError, "twice");
    EXPECT_ERROR(broadcast_to(x, {3}), ShapeError, "broadcast_to", "(2, 3)", "(3,)");
    EXPECT_ERROR(broadcast_to(x, {1LL << 40, 1LL << 40, 2, 3}), ShapeError, "2^59");
    EXPECT_ERROR(expand_dims(x, 3), ShapeError, "expand_dims", "axis 3", "(2, 3)");
    EXPECT_ERROR(squeeze(x, 0), ShapeError, "squeeze", "axis 0");
    EXPECT_ERROR(slice(x, {{}, {}, {}}), ShapeError, "3 slices", "(2, 3)");
    EXPECT_ERROR(slice(x, {{.step = 0}}), ValueError, "step");
}

}  // namespace
}  // namespace fusile::testing
