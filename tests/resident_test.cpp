// Loops of small kernels, which become one resident kernel on a GPU.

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

bool is_resident(const Tensor& x, std::string_view kind = "resident") {
    return std::ranges::any_of(explain(x).kernels,
                               [&](const KernelReport& k) { return k.schedule.starts_with(kind); });
}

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

TEST_P(Resident, GivesEachPassTheWholeOfTheLast) {
    std::mt19937 random(1);
    const auto until = jit(mix_until);
    for (const std::size_t length : {3, 100, 1000, 6001}) {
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

FUSILE_TEST_ON_EVERY_DEVICE(Resident);

}  // namespace
}  // namespace fusile::testing
