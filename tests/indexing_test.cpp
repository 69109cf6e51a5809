#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/reference.hpp"

namespace fusile::testing {
namespace {

namespace ref = reference;
using ::testing::ElementsAre;

using Indexing = OnEveryDevice;

TEST_P(Indexing, AgreesWithTheReferenceOnEveryAxisAndDtype) {
    std::mt19937 random(1);
    int axis = 0;
    for (const DType dtype : dtypes_on(device())) {
        axis = (axis + 1) % 3;
        const ref::Array x = ref::random_integers(random, dtype, {5, 6, 20}, 0, 9);
        const ref::Array indices = ref::random_integers(random, int64, {2, 9}, -5, 4);
        const ref::Array taken = ref::take(x, indices, axis);
        EXPECT_TRUE(ref::matches(take(ref::upload(x), ref::upload(indices), axis), taken));
        EXPECT_TRUE(
            ref::matches(index_add(ref::upload(x), ref::upload(indices), ref::upload(taken), axis),
                         ref::index_add(x, indices, taken, axis)));
    }
}

TEST_P(Indexing, TakesHostIntegersAndFlattens) {
    const Tensor x = tensor<int>({1, 2, 3, 4, 5, 6}, {2, 3});
    EXPECT_THAT(take(x, -1, 1).to_vector<int>(), ElementsAre(3, 6));
    EXPECT_THAT(take(x, tensor<int>({5, 0})).to_vector<int>(), ElementsAre(6, 1));
    EXPECT_THAT(index_add(x, 1, 10).to_vector<int>(), ElementsAre(1, 2, 3, 14, 15, 16));
    EXPECT_EQ(take(x, zeros({0}, int64), 0).shape(), (Shape{0, 3}));
    EXPECT_ERROR(take(x, 2, 0), IndexError, "take", "index 2", "extent 2");
    EXPECT_ERROR(take(zeros({0}), tensor<int>({0})), IndexError, "empty");
}

TEST_P(Indexing, RepeatedIndicesAccumulate) {
    for (const bool deterministic : {false, true}) {
        const OptionsScope scope({.deterministic = deterministic});
        const std::int64_t count = is_interpreted() ? 1000 : 100'000;
        EXPECT_THAT(index_add(zeros({2}), ones({count}, int32), 1).to_vector<float>(),
                    ElementsAre(0, count));
    }
}

TEST_P(Indexing, WideSumsCarry) {
    const std::int64_t step = 0xffffffff;
    const Tensor slots = arange(2000, int32) % 2;
    EXPECT_THAT(index_add(zeros({2}, int64), slots, where(slots == 0, step, -step))
                    .to_vector<std::int64_t>(),
                ElementsAre(1000 * step, -1000 * step));
}

TEST_P(Indexing, DeterministicSumsGoInOrder) {
    const OptionsScope scope({.deterministic = true});
    std::mt19937 random(2);
    std::vector<float> updates(2000);
    float expected = 0;
    for (float& update : updates) expected += update = static_cast<float>(random()) / 7;
    EXPECT_EQ(index_add(zeros({1}), zeros({2000}, int32), tensor(updates)).item<float>(), expected);
}

TEST_P(Indexing, ABadIndexThrowsWhenTheResultIsRead) {
    const Tensor x = tensor<float>({1, 2, 3});
    const Tensor bad = take(x, tensor<int>({0, 3}));
    const Tensor good = take(x, tensor<int>({0, -3}));
    async_eval(bad, good);
    EXPECT_THAT(good.to_vector<float>(), ElementsAre(1, 1));
    EXPECT_ERROR(bad.to_vector<float>(), IndexError, "take at indexing_test.cpp", "index 3",
                 "extent 3");
    EXPECT_ERROR(eval(bad), IndexError, "index 3");
    EXPECT_ERROR(sum(bad * 2).item<float>(), IndexError, "index 3");

    EXPECT_ERROR(eval(index_add(x, tensor<int>({-4}), 1)), IndexError, "index_add", "index -4");
    EXPECT_ERROR(eval(take(x, tensor<std::int64_t>({1LL << 32}))), IndexError, "or beyond");
    EXPECT_ERROR(eval(take(x, tensor<std::uint64_t>({~0ULL}))), IndexError, "or beyond");
    EXPECT_ERROR(eval(take(zeros({3}), tensor<int>({7}))), IndexError, "index 7");
    EXPECT_THAT(x.to_vector<float>(), ElementsAre(1, 2, 3));
}

TEST_P(Indexing, ABadIndexOutlastsManyLaterSteps) {
    Tensor x = take(tensor<int>({1, 0}), tensor<int>({0, 9}));
    const Tensor swap = tensor<int>({1, 0});
    for (int step = 0; step < 200; ++step) async_eval(x = take(x, swap));
    EXPECT_ERROR(eval(x), IndexError, "index 9");
}

TEST_P(Indexing, UpdatesInPlaceOnlyWhatNobodyHolds) {
    Tensor x = tensor<float>({1, 2, 3, 4});
    const Tensor first = tensor<int>({0});
    Tensor alias = reshape(x, {2, 2});
    eval(alias);  // shares the buffer
    x = index_add(x, first, 10);
    EXPECT_THAT(x.to_vector<float>(), ElementsAre(11, 2, 3, 4));
    EXPECT_THAT(alias.to_vector<float>(), ElementsAre(1, 2, 3, 4));

    x = index_add(x, first, 10);
    x = index_add(x, first, 10);
    EXPECT_EQ(explain(x).kernels.size(), 2);  // and no copy
    EXPECT_EQ(sum(x).item<float>(), 40);
    EXPECT_THAT(x.to_vector<float>(), ElementsAre(31, 2, 3, 4));

    x = slice_scatter(x, 0, {{1, 3}});
    x = index_set(x, -1, 9);
    EXPECT_EQ(explain(x).kernels.size(), 2);
    EXPECT_THAT(x.to_vector<float>(), ElementsAre(31, 0, 0, 9));
}

TEST_P(Indexing, AnUpdateReadsTheOldValues) {
    for (const std::int64_t size : {4, is_interpreted() ? 1000 : 4'000'000}) {
        Tensor x = arange(size, int32);
        eval(x);
        x = index_add(x, arange(1, size), slice(x, {{0, -1}}));
        EXPECT_EQ(sum(x != maximum(2 * arange(size) - 1, 0)).item<int>(), 0);

        eval(x = arange(size, int32));
        x = slice_scatter(x, slice(x, {{0, -1}}), 0, 1);
        EXPECT_EQ(sum(x != maximum(arange(size) - 1, 0)).item<int>(), 0);
    }
}

FUSILE_TEST_ON_EVERY_DEVICE(Indexing);

TEST(IndexingErrors, NameTheCause) {
    const Tensor x = zeros({2, 3}, int32);
    EXPECT_ERROR(take(x, zeros({1}), 0), TypeError, "take", "float32");
    EXPECT_ERROR(take(x, 0, 2), ShapeError, "take", "axis 2");
    EXPECT_ERROR(index_add(x, 0, 0.5), TypeError, "index_add", "float32", "int32");
    EXPECT_ERROR(index_add(x, 0, zeros({2}, int32)), ShapeError, "index_add", "(2,)", "(3,)");
}

}  // namespace
}  // namespace fusile::testing
