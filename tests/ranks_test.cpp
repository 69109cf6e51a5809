// These hold for any number of ranks. The suite runs them without a launcher, and under one. Every
// rank can make the others' data, and so finds what to expect with no collective.

#include <cmath>
#include <limits>

#include <gmock/gmock.h>

#include "base/types/dtype.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"

namespace fusile::testing {
namespace {

using dist::rank;
using dist::Reduction;
using ::testing::ElementsAre;

class Ranks : public OnEveryDevice {};
FUSILE_TEST_ON_EVERY_DEVICE(Ranks);

// Small whole numbers, which every dtype holds and sums exactly.
Tensor data_of(int whose, const Shape& shape, DType dtype = float32) {
    std::vector<std::int32_t> values(zeros(shape).size());
    for (int i = 0; i < std::ssize(values); ++i) values[i] = (i * 3 + whose * 5) % 7 - 2;
    const Tensor x = tensor<std::int32_t>(values, shape);
    return is_complex(dtype) ? astype(complex(x * 1.0, x * -2.0), dtype) : astype(x, dtype);
}

std::vector<Tensor> data_of_all(const Shape& shape, DType dtype = float32) {
    std::vector<Tensor> all;
    for (int whose = 0; whose < dist::size(); ++whose) all.push_back(data_of(whose, shape, dtype));
    return all;
}

Tensor sum_of_all(const Shape& shape, DType dtype = float32) {
    return astype(sum(stack(data_of_all(shape, dtype)), 0), dtype);
}

::testing::AssertionResult agree(const Tensor& actual, const Tensor& expected) {
    if (actual.dtype() == expected.dtype() && actual.shape() == expected.shape() &&
        all(is_float(actual.dtype()) ? abs(actual - expected) <= 1e-6 * abs(expected)
                                     : actual == expected)
            .item<bool>())
        return ::testing::AssertionSuccess();
    return ::testing::AssertionFailure() << to_string(actual) << " is not " << to_string(expected);
}

TEST_P(Ranks, KnowTheirPlaces) {
    const char* launched = std::getenv("OMPI_COMM_WORLD_SIZE");
    EXPECT_EQ(dist::size(), launched != nullptr ? std::stoi(launched) : 1);
    EXPECT_EQ(dist::local_rank(), rank());
    EXPECT_TRUE(
        agree(dist::all_gather(full({}, rank(), int32)), astype(arange(dist::size()), int32)));
    dist::barrier();
}

TEST_P(Ranks, ExchangeEveryDtype) {
    const int last = dist::size() - 1;
    const Shape shape{dist::size(), 3};
    std::vector<DType> dtypes = dtypes_on(device());
    dtypes.push_back(complex64);
    // Each new dtype costs the software drivers seconds of compiling, and takes no new path there.
    if (!device().name().starts_with("c")) dtypes = {bool_, int8, float32};
    for (const DType dtype : dtypes) {
        SCOPED_TRACE(to_string(dtype));
        const Tensor own = data_of(rank(), shape, dtype);
        EXPECT_TRUE(agree(dist::broadcast(own, last), data_of(last, shape, dtype)));
        EXPECT_TRUE(agree(dist::all_gather(own), concat(data_of_all(shape, dtype))));
        if (dtype == bool_) continue;
        EXPECT_TRUE(agree(dist::all_reduce(own), sum_of_all(shape, dtype)));
        EXPECT_TRUE(
            agree(dist::reduce_scatter(own), narrow(sum_of_all(shape, dtype), 0, rank(), 1)));
    }
}

TEST_P(Ranks, ReduceInEveryWayAndAlongAnyAxis) {
    const Shape shape{2, 2 * dist::size(), 3};
    const Tensor own = data_of(rank(), shape);
    const Tensor every = stack(data_of_all(shape));
    for (const auto& [reduction, expected] : {std::pair(Reduction::mean, mean(every, 0)),
                                              {Reduction::min, min(every, 0)},
                                              {Reduction::max, max(every, 0)},
                                              {Reduction::prod, prod(every, 0)}}) {
        EXPECT_TRUE(agree(dist::all_reduce(own, reduction), expected));
        EXPECT_TRUE(
            agree(dist::reduce_scatter(own, reduction, -2), narrow(expected, 1, 2 * rank(), 2)));
    }
    EXPECT_TRUE(agree(dist::all_gather(own, -1), concat(data_of_all(shape), -1)));
    EXPECT_TRUE(
        agree(dist::all_reduce(data_of(rank(), shape, int32), Reduction::mean), mean(every, 0)));
    EXPECT_EQ(dist::all_gather(zeros({2, 0})).shape(), (Shape{2 * dist::size(), 0}));
}

TEST_P(Ranks, KeepANaNAndAverageHalvesWithoutOverflow) {
    if (!is_ieee(device())) return;
    const Tensor odd = full({1}, rank() == 0 ? std::numeric_limits<double>::quiet_NaN() : 1.0);
    EXPECT_TRUE(std::isnan(dist::all_reduce(odd, Reduction::max).item<float>()));
    EXPECT_EQ(dist::all_reduce(full({1}, 60000, float16), Reduction::mean).item<float>(), 60000);
}

TEST_P(Ranks, SendATreeInBuckets) {
    const auto tree_of = [](const auto& leaf) {
        return std::tuple(leaf({4, 4}, float32), leaf({3}, int32), leaf({}, float32),
                          leaf({0}, float32), leaf({50}, float32), leaf({2}, float32));
    };
    const auto own = tree_of([](const Shape& s, DType d) { return data_of(rank(), s, d); });
    const auto expect_leaves = [](const auto& actual, const auto& expected) {
        for (std::size_t i = 0; const Tensor& leaf : tree::leaves(actual))
            EXPECT_TRUE(agree(leaf, tree::leaves(expected)[i++]));
    };
    for (const std::int64_t bytes : {0, 100, 1 << 20})
        expect_leaves(dist::all_reduce(own, Reduction::sum, {.bucket_bytes = bytes}),
                      tree_of(sum_of_all));
    expect_leaves(dist::broadcast(own),
                  tree_of([](const Shape& s, DType d) { return data_of(0, s, d); }));

    EXPECT_EQ(std::ranges::count(profile([&] { dist::all_reduce(own); }).launches, "all_reduce",
                                 &KernelTiming::name),
              dist::size() > 1 ? 2 : 0);
}

TEST_P(Ranks, ShardATreeAndPutItTogetherAgain) {
    const std::vector<Shape> shapes = {{5, 1}, {}, {0}, {dist::size(), 2}};
    std::vector<Tensor> own;
    for (const Shape& shape : shapes) own.push_back(data_of(rank(), shape));
    const auto round_trip = [](const std::vector<Tensor>& x) {
        const std::vector<Tensor> shards = dist::reduce_to_shards(x, Reduction::sum, {24});
        return std::pair(shards, dist::unshard(shards, x, {24}));
    };
    const auto [shards, whole] = jit(round_trip)(own);
    for (std::size_t i = 0; i < shapes.size(); ++i) {
        const Tensor total = sum_of_all(shapes[i]);
        std::vector<float> padded = total.to_vector<float>();
        const std::int64_t length = (total.size() + dist::size() - 1) / dist::size();
        padded.resize(length * dist::size());
        const std::vector expected(padded.begin() + rank() * length,
                                   padded.begin() + (rank() + 1) * length);
        EXPECT_EQ(shards[i].to_vector<float>(), expected);
        EXPECT_EQ(dist::shard(total).to_vector<float>(), expected);
        EXPECT_TRUE(agree(whole[i], total));
    }
}

TEST_P(Ranks, NeedNotReadTheSameResults) {
    const Tensor first = dist::all_reduce(data_of(rank(), {2}));
    const Tensor second = dist::all_reduce(data_of(rank(), {3}));
    EXPECT_TRUE(rank() == 0 ? agree(first, sum_of_all({2})) : agree(second, sum_of_all({3})));

    const auto either = jit([](const Tensor& x, const Tensor& y) {
        const Tensor a = dist::all_reduce(x);
        dist::barrier();
        const Tensor b = dist::all_reduce(y);
        return rank() == 0 ? b : a;
    });
    for (int run = 0; run < 2; ++run)
        EXPECT_TRUE(agree(either(data_of(rank(), {2}), data_of(rank(), {3})),
                          sum_of_all({rank() == 0 ? 3 : 2})));
}

TEST_P(Ranks, CommunicateInLoopsAndBranches) {
    const auto doubled_until = [](const Tensor& start) {
        const auto is_small = [](const Tensor& x) {
            return dist::all_reduce(x, Reduction::max) < 100;
        };
        const Tensor large = while_loop(
            is_small, [](const Tensor& x) { return x * 2; }, start);
        return cond(
            large > 0, [&] { return dist::broadcast(large); }, [&] { return Tensor(large); });
    };
    const float growth = std::exp2(std::ceil(std::log2(100.0F / static_cast<float>(dist::size()))));
    EXPECT_EQ(doubled_until(full({}, rank() + 1.0)).item<float>(), growth);
    EXPECT_EQ(jit(doubled_until)(full({}, rank() + 1.0)).item<float>(), growth);
}

TEST_P(Ranks, OverlapInEveryPassOfALoop) {
    const auto step = [](const Tensor& x, const auto& total) {
        const Tensor early = total(x + 1);
        const Tensor late = total(sort(x * -2, -1));
        return astype(remainder(x + early + cumulative_sum(late, -1), 7), int32);
    };
    const auto shared = jit([&](const Tensor& start) {
        const auto total = [](const Tensor& x) { return dist::all_reduce(x); };
        return fori_loop(
            0, 5, [&](const Tensor&, const Tensor& x) { return step(x, total); }, start);
    });
    Tensor own = data_of(rank(), {6}, int32);
    Tensor every = stack(data_of_all({6}, int32));
    for (int call = 0; call < 4; ++call) {
        own = shared(own);
        for (int pass = 0; pass < 5; ++pass)
            every = step(every, [](const Tensor& all) { return astype(sum(all, 0), int32); });
        EXPECT_TRUE(agree(own, take(every, rank(), 0)));
    }
}

// One process that holds every rank's data gives the reference, by the ordinary ops' derivatives.
TEST_P(Ranks, DifferentiateTheSumOfEveryRanksLoss) {
    const int last = dist::size() - 1;
    const Shape shape{dist::size(), 2};
    struct Case {
        std::function<Tensor(const Tensor&)> shared;
        std::function<Tensor(const Tensor&, int)> alone;  // of the stacked data, for one rank
    };
    const std::vector<Case> cases{
        {[](const Tensor& x) { return dist::all_reduce(x); },
         [](const Tensor& all, int) { return sum(all, 0); }},
        {[](const Tensor& x) { return dist::all_reduce(x, Reduction::max); },
         [](const Tensor& all, int) { return max(all, 0); }},
        {[](const Tensor& x) { return dist::all_gather(x, 1); },
         [](const Tensor& all, int) { return concat(unstack(all), 1); }},
        {[](const Tensor& x) { return dist::reduce_scatter(x); },
         [](const Tensor& all, int whose) { return narrow(sum(all, 0), 0, whose, 1); }},
        {[&](const Tensor& x) { return dist::broadcast(dist::all_reduce(x) * x, last); },
         [&](const Tensor& all, int) { return sum(all, 0) * take(all, last, 0); }}};
    const auto loss_of = [](const Tensor& y, int whose) {
        return sum(square(y) * data_of(whose + 1, y.shape()));
    };
    const Tensor own = data_of(rank(), shape);
    const Tensor every = stack(data_of_all(shape));
    for (const Case& each : cases) {
        const auto own_loss = [&](const Tensor& x) { return loss_of(each.shared(x), rank()); };
        const auto total = [&](const Tensor& all) {
            Tensor loss = zeros({});
            for (int whose = 0; whose <= last; ++whose)
                loss += loss_of(each.alone(all, whose), whose);
            return loss;
        };
        const Tensor expected = take(grad(total)(every), rank(), 0);
        EXPECT_TRUE(agree(grad(own_loss)(own), expected));
        if (!device().name().starts_with("c")) continue;
        EXPECT_TRUE(agree(jit(grad(checkpoint(own_loss)))(own), expected));

        const auto alone = [&](const Tensor& all) { return each.alone(all, rank()); };
        EXPECT_TRUE(agree(std::get<1>(jvp(each.shared, own, own + 1)),
                          std::get<1>(jvp(alone, every, every + 1))));
        EXPECT_TRUE(agree(vmap(each.shared)(stack({own, own * 2, own - 1})),
                          stack({alone(every), alone(every * 2), alone(every - 1)})));
    }
}

TEST_P(Ranks, RefuseBadArguments) {
    EXPECT_ERROR(dist::broadcast(zeros({2}), dist::size()), ValueError, "the root is");
    EXPECT_ERROR(dist::all_reduce(zeros({2}, bool_)), TypeError, "use max");
    EXPECT_ERROR(dist::all_gather(zeros({2}), 1), ShapeError, "all_gather", "axis");
    EXPECT_ERROR(dist::init({.timeout_seconds = 0}), ValueError, "timeout_seconds");
    if (dist::size() == 1) return;
    EXPECT_ERROR(dist::reduce_scatter(zeros({dist::size() + 1})), ShapeError, "does not divide");
    EXPECT_ERROR(dist::all_reduce(zeros({std::int64_t(1) << 31}, float32, Device("cpu"))),
                 ValueError, "2^31");
    const auto reads = [](const Tensor& x) { return x * dist::all_reduce(ones({})).item<float>(); };
    EXPECT_ERROR(jit(reads)(ones({})), ValueError, "all_reduce", "only tracing");
}

TEST_P(Ranks, AllThrowWhenTheyDisagreeAndThenGoOn) {
    if (dist::size() > 1) {
        const bool is_odd_one = rank() == 1;
        EXPECT_ERROR(dist::all_reduce(zeros(is_odd_one ? Shape{3, 2} : Shape{2, 3})),
                     CollectiveError, "rank 1 called all_reduce (sum) of (3, 2) float32", "(2, 3)");
        EXPECT_ERROR(dist::all_reduce(zeros({is_odd_one ? 0 : 1})), CollectiveError, "(0,)");
        EXPECT_ERROR(dist::all_gather(zeros({2}, is_odd_one ? int32 : float32)), CollectiveError,
                     "int32");
        EXPECT_ERROR(dist::broadcast(zeros({2}), is_odd_one ? 1 : 0), CollectiveError,
                     "from rank 1");
        EXPECT_ERROR(is_odd_one ? dist::barrier() : void(dist::all_reduce(zeros({}, int32))),
                     CollectiveError, "barrier");
    }
    EXPECT_THAT(dist::all_reduce(ones({1})).to_vector<float>(), ElementsAre(dist::size()));
}

}  // namespace
}  // namespace fusile::testing
