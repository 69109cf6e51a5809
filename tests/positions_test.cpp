// Positions whose values come only when an op runs.

#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/errors.hpp"

namespace fusile::testing {
namespace {

using ::testing::ElementsAre;

std::vector<float> floats_of(const Tensor& x) { return x.to_vector<float>(); }
Tensor position_at(std::int64_t value, DType dtype = int32) { return full({}, value, dtype); }
Tensor six_floats() { return tensor({0.F, 1.F, 2.F, 3.F, 4.F, 5.F}); }

class Positions : public OnEveryDevice {};
FUSILE_TEST_ON_EVERY_DEVICE(Positions);

TEST_P(Positions, NarrowReadsFromATensorsPosition) {
    EXPECT_THAT(floats_of(narrow(six_floats(), 0, position_at(2), 3)), ElementsAre(2, 3, 4));
    EXPECT_THAT(floats_of(narrow(six_floats(), 0, position_at(-2, int8), 2)), ElementsAre(4, 5));
    EXPECT_THAT(floats_of(narrow(reshape(six_floats(), {2, 3}), 1, position_at(1, uint64), 2)),
                ElementsAre(1, 2, 4, 5));
}

TEST_P(Positions, AnOverrunIsReported) {
    for (const std::int64_t start : {4L, -2L, -7L, (1L << 32) + 1}) {
        const Tensor at = position_at(start, int64);
        EXPECT_ERROR(floats_of(narrow(six_floats(), 0, at, 3)), IndexError, "narrow", "extent 6");
        EXPECT_ERROR(floats_of(slice_scatter(six_floats(), ones({3}), 0, at)), IndexError,
                     "slice_scatter", "extent 6");
    }
    EXPECT_ERROR(narrow(six_floats(), 0, position_at(0), 7), IndexError, "7 positions");
    EXPECT_ERROR(narrow(six_floats(), 0, ones({}), 1), TypeError, "must be an integer");
    EXPECT_ERROR(narrow(six_floats(), 0, arange(2), 1), ShapeError, "(2,)");
}

TEST_P(Positions, AJitFunctionIsTracedOnceForAll) {
    int traces = 0;
    const auto write = jit([&](const Tensor& cache, const Tensor& at) {
        ++traces;
        return slice_scatter(cache, narrow(roll(six_floats(), at), 0, 0, 2), 0, at);
    });
    const Tensor cache = write(write(zeros({6}), position_at(1)), position_at(-2));
    EXPECT_THAT(floats_of(cache), ElementsAre(0, 5, 0, 0, 2, 3));
    EXPECT_EQ(traces, 1);
}

TEST_P(Positions, ABadNumberStopsACallBeforeItsUpdate) {
    const auto write = jit([](const Tensor& cache, const Tensor& at) {
        return slice_scatter(cache, ones({2}), 0, at);
    });
    EXPECT_THAT(floats_of(write(zeros({4}), -3)), ElementsAre(0, 1, 1, 0));
    EXPECT_ERROR(write(zeros({4}), 3), IndexError, "index 4");
    EXPECT_ERROR(write(zeros({4}), -5), IndexError, "index -5");
}

TEST_P(Positions, AnUpdateIsInPlace) {
    Tensor cache = zeros({64, 4096});
    const Tensor row = ones({1, 4096});
    eval(cache, row);
    reset_stats();
    const std::int64_t before = stats().live_bytes;
    cache = slice_scatter(cache, row, 0, position_at(5));
    eval(cache);
    EXPECT_LT(stats().peak_bytes - before, cache.nbytes() / 2);
    EXPECT_EQ(sum(cache).item<float>(), 4096);
}

TEST_P(Positions, SlicesTakeBoundsAFixedDistanceApart) {
    const Tensor matrix = reshape(arange(12, float32), {3, 4});
    const auto read = jit([](const Tensor& x, const Tensor& i) {
        return slice(x, {{1}, {i, i + 3, 2}});
    });
    EXPECT_THAT(floats_of(read(matrix, position_at(1))), ElementsAre(5, 7, 9, 11));
    EXPECT_THAT(floats_of(read(matrix, -4)), ElementsAre(4, 6, 8, 10));
    // NumPy would give fewer elements for these.
    EXPECT_ERROR(floats_of(read(matrix, position_at(2))), IndexError, "slice");
    EXPECT_ERROR(floats_of(read(matrix, position_at(-3))), IndexError, "slice");

    const auto write = jit([](const Tensor& x, const Tensor& i) {
        return set_subscript(x, {1, Slice{2 * i, 2 * (i + 1)}}, -1);
    });
    EXPECT_THAT(floats_of(write(matrix, position_at(1))),
                ElementsAre(0, 1, 2, 3, 4, 5, -1, -1, 8, 9, 10, 11));

    EXPECT_ERROR(floats_of(jit([](const Tensor& x, const Tensor& i) {
                     return slice(x, {{i, i + 4}});
                 })(six_floats(), -4)),
                 IndexError, "slice");

    const auto open = jit([](const Tensor& x, const Tensor& i) { return slice(x, {{i}}); });
    EXPECT_ERROR(open(matrix, position_at(1)), ValueError, "length of the slice", "narrow");
    EXPECT_THAT(floats_of(slice(six_floats(), {{position_at(4), 100}})), ElementsAre(4, 5));
}

TEST_P(Positions, HaveDerivativesAndBatches) {
    const auto loss = [](const Tensor& x, const Tensor& at) {
        return sum(square(narrow(x, 0, at, 2))) + sum(slice_scatter(x, zeros({1}), 0, at));
    };
    EXPECT_THAT(floats_of(grad(loss)(six_floats(), position_at(3))), ElementsAre(1, 1, 1, 6, 9, 1));

    const auto window = [](const Tensor& at) { return narrow(six_floats(), 0, at, 2); };
    EXPECT_THAT(floats_of(vmap(window)(tensor({4, 0}))), ElementsAre(4, 5, 0, 1));
    const auto marked = [](const Tensor& at) {
        return slice_scatter(zeros({3}), ones({1}), 0, at);
    };
    EXPECT_THAT(floats_of(vmap(marked)(tensor({2, 0}))), ElementsAre(0, 0, 1, 1, 0, 0));
}

TEST_P(Positions, LinspaceTakesTensors) {
    EXPECT_THAT(floats_of(linspace(tensor({-1.F, 0.F}), tensor({1.F, 8.F}), 5)),
                ElementsAre(-1, 0, -0.5, 2, 0, 4, 0.5, 6, 1, 8));
    const auto total = [](const Tensor& stop) {
        return sum(linspace(0, stop, 4, {.endpoint = false}));
    };
    EXPECT_EQ(grad(total)(ones({})).item<float>(), 1.5);
}

TEST_P(Positions, ForiLoopCounts) {
    const auto add_window = [](const Tensor& x) {
        return [x](const Tensor& i, const Tensor& total) { return total + narrow(x, 0, i, 2); };
    };
    EXPECT_THAT(floats_of(fori_loop(1, 4, add_window(six_floats()), zeros({2}))),
                ElementsAre(6, 9));
    EXPECT_THAT(floats_of(fori_loop(4, 1, add_window(six_floats()), ones({2}))), ElementsAre(1, 1));
    EXPECT_THAT(floats_of(fori_loop(1, position_at(3), add_window(six_floats()), zeros({2}))),
                ElementsAre(3, 5));

    const auto total = [&](const Tensor& x) {
        return sum(fori_loop(1, 4, add_window(x), zeros({2})));
    };
    EXPECT_THAT(floats_of(grad(total)(six_floats())), ElementsAre(0, 1, 2, 2, 1, 0));
}

}  // namespace
}  // namespace fusile::testing
