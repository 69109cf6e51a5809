// What the invocations of a user's kernel do together.
#include <algorithm>
#include <numeric>
#include <random>

#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/errors.hpp"

namespace fusile::testing {
namespace {

std::vector<int> random_integers(int count, int low, int high) {
    std::mt19937 generator(count);
    std::vector<int> values(count);
    std::ranges::generate(values,
                          [&] { return std::uniform_int_distribution(low, high)(generator); });
    return values;
}

using Collectives = OnEveryDevice;

TEST_P(Collectives, BarriersMayBeInLoopsAndBranches) {
    const auto scan = kernel("scan", [](InOut<int> x) {
        const Index i = local_id();
        const Shared<int> sums(group_size());
        const Local<int> history(8);
        const Index own = x[global_id()];
        sums[i] = own;
        Index gap = 1;
        Index rounds = 0;
        loop_while([&] { return gap < group_size(); },
                   [&] {
                       barrier();
                       Index earlier = 0;
                       when(i >= gap, [&] { earlier = sums[i - gap]; });
                       barrier();
                       sums[i] += earlier;
                       history[rounds] = earlier;
                       gap *= 2;
                       ++rounds;
                   });
        Index result = own;
        loop(rounds, [&](Index round) {
            when(round == 5, break_loop);
            barrier();
            result += history[round];
        });
        loop(5, rounds, [&](Index round) { result += history[round]; });
        when(group_id() == 1, [&] {
            x[global_id()] = result;
            barrier();
            result = x[global_id() - i + (group_size() - 1 - i)];
            barrier();
        });
        x[global_id()] = result;
    });
    for (const int group : {100, 128}) {
        std::vector<int> values = random_integers(3 * group, -9, 9);
        Tensor x = tensor(values);
        scan.launch(groups(3, {.group = group}), x);
        for (auto first = values.begin(); first != values.end(); first += group)
            std::partial_sum(first, first + group, first);
        std::reverse(values.begin() + group, values.end() - group);
        EXPECT_EQ(x.to_vector<int>(), values);
    }
}

TEST_P(Collectives, SubgroupsCombineAndShuffle) {
    constexpr int count = 128;
    constexpr int results = 18;
    const auto all_ops = kernel("subgroups", []<Numeric T>(In<T> values, Out<std::int64_t> out) {
        const Value<T> x = values[global_id()];
        const Value<T> sign = where(x < 0, Value<T>(-1), 1);
        int row = 0;
        const auto put = [&](const auto&... each) {
            ((out(row++, global_id()) = cast<std::int64_t>(each)), ...);
        };
        put(subgroup_sum(x), subgroup_prod(sign), subgroup_min(x), subgroup_max(x),
            subgroup_inclusive_sum(x), subgroup_exclusive_sum(x), subgroup_inclusive_prod(sign),
            subgroup_exclusive_prod(sign), subgroup_shuffle(x, lane_id() * 3),
            subgroup_broadcast(x, 2), subgroup_shuffle_xor(x, 3), subgroup_shuffle_up(x, 1),
            subgroup_shuffle_down(x < 0, 2), subgroup_ballot(x < 0), subgroup_all(x > -20),
            subgroup_any(x == 20), subgroup_elect(), subgroup_id());
    });
    const std::vector<int> values = random_integers(count, -20, 20);
    const int lanes = capabilities(device()).subgroup_size;
    std::vector<std::int64_t> expected(results * count);
    for (int i = 0; i < count; ++i) {
        const int lane = i % lanes;
        const std::span x = std::span(values).subspan(i - lane, lanes);
        const auto sum_of = [&](int n) { return std::accumulate(x.begin(), x.begin() + n, 0); };
        const auto sign_of = [&](int n) {
            return std::count_if(x.begin(), x.begin() + n, [](int v) { return v < 0; }) % 2 * -2 +
                   1;
        };
        const auto from = [&](int other) { return x[other >= 0 && other < lanes ? other : lane]; };
        std::int64_t ballot = 0;
        for (int other = 0; other < lanes; ++other) ballot |= std::int64_t{x[other] < 0} << other;
        const std::array<std::int64_t, results> column = {sum_of(lanes),
                                                          sign_of(lanes),
                                                          std::ranges::min(x),
                                                          std::ranges::max(x),
                                                          sum_of(lane + 1),
                                                          sum_of(lane),
                                                          sign_of(lane + 1),
                                                          sign_of(lane),
                                                          from(lane * 3),
                                                          x[2],
                                                          x[lane ^ 3],
                                                          from(lane - 1),
                                                          from(lane + 2) < 0,
                                                          ballot,
                                                          std::ranges::min(x) > -20,
                                                          std::ranges::max(x) == 20,
                                                          lane == 0,
                                                          i % 64 / lanes};
        for (int row = 0; row < results; ++row) expected[row * count + i] = column[row];
    }
    const auto expect_right = [&]<class T>(T /*type*/) {
        Tensor out = zeros({results, count}, int64);
        all_ops.launch<T>(threads(count, {.group = 64}),
                          tensor(values).astype(detail::dtype_for<T>), out);
        EXPECT_EQ(out.to_vector<std::int64_t>(), expected) << detail::dtype_for<T>;
    };
    expect_right(std::int64_t());
    expect_right(Float16());
}

template <Int T>
void expect_atomics_right() {
    constexpr int count = 200;
    const auto apply_all = [](const auto& cells, const Value<T>& x) {
        atomic_add(cells[0], x);
        atomic_sub(cells[1], x);
        atomic_min(cells[2], x);
        atomic_max(cells[3], x);
        atomic_and(cells[4], x | 5);
        atomic_or(cells[5], x & 10);
        atomic_xor(cells[6], x);
        atomic_add(cells[7], atomic_exchange(cells[8], x));
        Value<T> seen = atomic_load(cells[9]);
        Value<bool> is_done = false;
        loop_while([&] { return !is_done; },
                   [&] {
                       const Value<T> found = atomic_compare_exchange(cells[9], seen, seen + 3);
                       is_done = found == seen;
                       seen = found;
                   });
        atomic_store(cells[10], 42);
    };
    const std::vector<int> values = random_integers(count, -1000, 1000);
    Tensor cells = full({2, 11}, 7, dtype_of<T>);
    kernel("atomics", [&](In<int> x, InOut<T> out) {
        apply_all(out, cast<T>(x[global_id()]));
        const Shared<T> shared(11);
        when(local_id() < 11, [&] { shared[local_id()] = 7; });
        barrier();
        loop(local_id(), count, group_size(), [&](Index i) { apply_all(shared, cast<T>(x[i])); });
        barrier();
        when(global_id() < 11, [&] { out(1, local_id()) = shared[local_id()]; });
    }).launch(threads(count, {.group = 40}), tensor(values), cells);

    std::vector<T> expected(11, 7);
    for (const T x : values) {
        expected = {expected[0] + x,
                    expected[1] - x,
                    std::min(expected[2], x),
                    std::max(expected[3], x),
                    expected[4] & (x | 5),
                    expected[5] | (x & 10),
                    expected[6] ^ x,
                    expected[7] + expected[8],
                    x,
                    expected[9] + 3,
                    42};
    }
    for (const Tensor& row : split(cells, 2)) {
        std::vector<T> actual = row.to_vector<T>();
        // Which exchange came last is not known, but no value is lost.
        actual[7] += std::exchange(actual[8], expected[8]) - expected[8];
        EXPECT_EQ(actual, expected) << dtype_of<T>;
    }
}

TEST_P(Collectives, IntegersHaveEveryAtomic) {
    expect_atomics_right<std::int32_t>();
    expect_atomics_right<std::uint32_t>();
    if (capabilities(device()).has_64_bit_atomics) {
        expect_atomics_right<std::int64_t>();
    } else {
        EXPECT_ERROR(expect_atomics_right<std::int64_t>(), TypeError, "none of 64 bits");
    }
}

TEST_P(Collectives, AtomicSumsOfFloatsGiveTheOldValue) {
    Tensor total = zeros({1});
    Tensor tickets = zeros({192});
    kernel("tickets", [](InOut<float> sum, Out<float> taken) {
        const Shared<float> own(1);
        when(local_id() == 0, [&] { own[0] = 64; });
        barrier();
        atomic_sub(own[0], 0.5);
        barrier();
        taken[global_id()] = atomic_add(sum[0], own[0] / 64);
    }).launch(threads(192, {.group = 64}), total, tickets);
    EXPECT_EQ(total.item<float>(), 96);
    EXPECT_EQ(sort(tickets * 2).to_vector<float>(), arange(192).to_vector<float>());
}

template <Numeric Factor, Numeric Sum>
void expect_matrices_right(bool through_shared, MatrixOrder order) {
    constexpr int pitch = 24;
    constexpr int second = 16 * pitch;
    const std::vector<int> values = random_integers(2 * second, -9, 9);
    Tensor sums = tensor(values).astype(detail::dtype_for<Sum>);
    kernel("matrices",
           [&](In<Factor> factors, InOut<Sum> out) {
               const Index first = subgroup_id() * second + 8;
               SumMatrix<Sum> sum(out, first, pitch, order);
               barrier();
               const auto multiply = [&](const auto& array) {
                   loop(2, [&] {
                       sum.add_product(LeftMatrix<Factor>(array, first, pitch, order),
                                       RightMatrix<Factor>(array, 0, pitch, order));
                   });
               };
               if (through_shared) {
                   const Shared<Factor> shared(2 * second);
                   loop(local_id() * 8, shared.size(), group_size() * 8,
                        [&](Index i) { copy_async(shared, i, factors, i, 8); });
                   commit_copies();
                   wait_for_copies();
                   barrier();
                   multiply(shared);
               } else {
                   multiply(factors);
               }
               sum.map([](auto x) { return x - 1; }).store(out, first, pitch, order);
           })
        .launch(groups(1, {.group = 2 * capabilities(default_device()).subgroup_size}),
                tensor(values).astype(detail::dtype_for<Factor>), sums);

    const auto place = [&](int first, int row, int column) {
        return first +
               (order == MatrixOrder::row_major ? row * pitch + column : column * pitch + row);
    };
    std::vector<int> expected = values;
    for (const int first : {8, second + 8}) {
        for (int i = 0; i < 256; ++i) {
            int& sum = --expected[place(first, i / 16, i % 16)];
            for (int k = 0; k < 16; ++k)
                sum += 2 * values[place(first, i / 16, k)] * values[place(0, k, i % 16)];
        }
    }
    EXPECT_EQ(sums.to_vector<int>(), expected);
}

TEST_P(Collectives, SubgroupsMultiplyMatrices) {
    expect_matrices_right<BFloat16, float>(true, MatrixOrder::row_major);
    expect_matrices_right<std::int8_t, int>(false, MatrixOrder::column_major);
    if (!capabilities(device()).has_tensor_cores) return;  // the rest differ from these only there
    expect_matrices_right<Float16, float>(true, MatrixOrder::column_major);
    expect_matrices_right<Float16, float>(false, MatrixOrder::row_major);
    expect_matrices_right<BFloat16, float>(false, MatrixOrder::column_major);
    expect_matrices_right<float, float>(true, MatrixOrder::row_major);
}

FUSILE_TEST_ON_EVERY_DEVICE(Collectives);

}  // namespace
}  // namespace fusile::testing
