// Loops of small kernels, which a GPU runs as one resident kernel, or several passes at a time.

#include <complex>
#include <numeric>
#include <random>

#include <gmock/gmock.h>

#include <fusile/control_flow.hpp>

#include "support/devices.hpp"
#include "support/errors.hpp"

namespace fusile::testing {
namespace {

using Resident = OnEveryDevice;
using Words = std::vector<std::uint32_t>;

Words random_words(std::size_t count, std::mt19937& random) {
    Words words(count);
    std::ranges::generate(words, std::ref(random));
    return words;
}

// Every element of the next state depends on a far one and on a sum of them all. The arithmetic
// wraps, so any order of summing is exact.
struct Mixing {
    static Tensor pass(const Tensor& x, const Tensor& salt) {
        const Tensor y = flip(x, {0}) * 3 + sum(x).astype(uint32) + salt;
        return y ^ (max(y) >> 3);
    }

    static Words pass(const Words& x, std::uint32_t salt) {
        const std::uint32_t total = std::accumulate(x.begin(), x.end(), 0U);
        Words y(x.rbegin(), x.rend());
        for (std::uint32_t& word : y) word = word * 3 + total + salt;
        const std::uint32_t greatest = std::ranges::max(y);
        for (std::uint32_t& word : y) word ^= greatest >> 3;
        return y;
    }
};

Tensor mix_rows(const Tensor& x, const Tensor& salts) {
    return scan([](const Tensor& state, const Tensor& salt) { return Mixing::pass(state, salt); },
                x, salts);
}

Tensor mix_until(const Tensor& x, const Tensor& passes) {
    using State = std::pair<Tensor, Tensor>;
    return while_loop([&](const State& state) { return state.second < passes; },
                      [](const State& state) {
                          return State(Mixing::pass(state.first, state.second), state.second + 1);
                      },
                      State(x, zeros({}, uint32)))
        .first;
}

Words mixed(Words x, std::uint32_t passes) {
    for (std::uint32_t salt = 0; salt < passes; ++salt) x = Mixing::pass(x, salt);
    return x;
}

// Each of the longer states all but fills the shared memory of some device.
TEST_P(Resident, GivesEachPassTheWholeOfTheLast) {
    std::mt19937 random(1);
    const auto until = jit(mix_until);
    for (const std::size_t length : {3, 1000, 2001, 4001, 6001}) {
        const Words x = random_words(length, random);
        for (const std::uint32_t passes : {0, 1, 4, 5}) {
            ASSERT_EQ(until(tensor(x), full({}, passes, uint32)).to_vector<std::uint32_t>(),
                      mixed(x, passes))
                << length << ", " << passes;
            if (passes < 4) continue;
            ASSERT_EQ(mix_rows(tensor(x), arange(passes).astype(uint32)).to_vector<std::uint32_t>(),
                      mixed(x, passes))
                << length << ", " << passes;
        }
    }
}

// On CUDA the inner loop is unrolled by two, and the outer one copies its state.
TEST_P(Resident, NestsWithOtherLoops) {
    std::mt19937 random(4);
    const Words x = random_words(40, random);
    const auto pass = [](const Tensor& i, const Tensor& y) {
        return mix_until(y, i.astype(uint32));
    };
    for (const bool fuse : {true, false}) {
        const OptionsScope scope({.fuse = fuse});
        EXPECT_EQ(fori_loop(0, full({}, 4, int32), pass, tensor(x)).to_vector<std::uint32_t>(),
                  mixed(mixed(mixed(x, 1), 2), 3));
    }
}

TEST_P(Resident, ServesSymbolicSizesAndStacksOutputs) {
    const auto pass = [](const Tensor& state, const Tensor& salt) {
        const Tensor next = Mixing::pass(state, salt);
        return std::pair(next, subscript(next, {0}));
    };
    const Graph graph = export_graph(
        [&](const Tensor& x, const Tensor& salts) { return scan(pass, x, salts).second; },
        Spec{{Dim("length", {.max = 8192})}, uint32}, Spec{{Dim("passes", {.max = 64})}, uint32});
    std::mt19937 random(3);
    for (const auto& [length, passes] : {std::pair(50, 9U), {5000, 5U}, {5321, 6U}}) {
        const Words x = random_words(length, random);
        Words expected;
        for (std::uint32_t count = 1; count <= passes; ++count)
            expected.push_back(mixed(x, count)[0]);
        ASSERT_EQ(graph({tensor(x), arange(passes).astype(uint32)})[0].to_vector<std::uint32_t>(),
                  expected)
            << length;
    }
}

// Each pass follows a link from every element, and the last pass finds one that is out of range.
TEST_P(Resident, ReportsABadIndexOnlyOfAPassThatRuns) {
    const int length = 5000;
    const Tensor links = tensor(arange(1, length + 1).astype(int32).to_vector<int>());
    const auto follow = [&](int passes) {
        const auto pass = [&](const Tensor& /*i*/, const Tensor& places) {
            return flip(take(links, places), {0});
        };
        return fori_loop(0, full({}, passes, int32), pass, arange(length - 2).astype(int32));
    };
    EXPECT_EQ(min(follow(3)).item<int>(), 3);
    EXPECT_ERROR(min(follow(4)).item<int>(), IndexError, "take", "5000");
}

// A small complex number, a half-precision vector, and rows that take larger groups than the rest.
TEST_P(Resident, MixesDtypesAndGroupSizes) {
    using State = std::tuple<Tensor, Tensor, Tensor>;
    const auto pass = [](const Tensor& /*i*/, const State& state) {
        const auto& [turn, halves, rows] = state;
        const Tensor means = mean(rows, {1});
        return State(turn * turn, flip(halves, {0}) + sum(means).astype(float16),
                     flip(rows, {0, 1}) + 1);
    };
    const std::int64_t length = 8192;
    const State first(tensor<std::complex<float>>({{0, 1}}), (arange(6000) % 2).astype(float16),
                      zeros({2, length}));
    const auto [turn, halves, rows] = fori_loop(0, 5, pass, first);
    EXPECT_EQ(turn.item<std::complex<float>>(), std::complex<float>(1));
    EXPECT_THAT(slice(halves, {{0, 2}}).astype(float32).to_vector<float>(),
                ::testing::ElementsAre(21, 20));
    EXPECT_THAT(rows.to_vector<float>(), ::testing::Each(5));
}

FUSILE_TEST_ON_EVERY_DEVICE(Resident);

// Only the smallest groups are quick enough to interpret so many passes.
using ResidentLaunches = OnEveryDevice;

TEST_P(ResidentLaunches, GoOnWhereTheLastOneStopped) {
    std::mt19937 random(2);
    const std::uint32_t passes = 701;
    for (const std::size_t length : {20, 270}) {
        const Words x = random_words(length, random);
        const Words expected = mixed(x, passes);
        EXPECT_EQ(mix_until(tensor(x), full({}, passes, uint32)).to_vector<std::uint32_t>(),
                  expected);
        EXPECT_EQ(mix_rows(tensor(x), arange(passes).astype(uint32)).to_vector<std::uint32_t>(),
                  expected);
    }
}

FUSILE_TEST_ON(ResidentLaunches, std::vector<std::string>{"check"});

std::string plan_of_mixing(const char* device, std::int64_t length) {
    const DefaultsScope scope({.device = Device(device)});
    const Tensor x = zeros({length}, uint32);
    return to_string(explain(mix_until(x, max(x))));
}

TEST(ResidentPlans, FollowFromTheSizeAndTheDevice) {
    using ::testing::HasSubstr;
    EXPECT_THAT(plan_of_mixing("check:cuda", 1 << 18),
                AllOf(HasSubstr("resident grid"), HasSubstr("in every group")));
    EXPECT_THAT(plan_of_mixing("check:cuda", 1 << 25), Not(HasSubstr("resident grid")));
    EXPECT_THAT(plan_of_mixing("check:opencl", 1 << 18), HasSubstr("repeat 8 times"));
}

}  // namespace
}  // namespace fusile::testing
