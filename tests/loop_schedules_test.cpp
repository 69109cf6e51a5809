// Every legal schedule of a loop inside a kernel gives the right result.
#include <algorithm>
#include <numeric>

#include <fusile/control_flow.hpp>

#include "support/random_scheduler.hpp"
#include "support/seeds.hpp"

namespace fusile::testing {
namespace {

using Floats = std::vector<float>;

// A recurrence on rows of digits, so that any order of summing is exact.
struct DigitLoop {
    explicit DigitLoop(unsigned seed) : random(seed) {
        for (Floats* digits : {&start, &inputs, &weights})
            std::ranges::generate(*digits, [&] { return static_cast<float>(random() % 10); });
    }

    std::int64_t one_of(std::initializer_list<int> all) {
        return all.begin()[random() % all.size()];
    }

    // The last axis is the row.
    Tensor step(const Tensor& h, const Tensor& added) const {
        const Tensor w = reshape(tensor(weights), {width, width});
        const Tensor mixed = multiplies ? matmul(h, w) : roll(h, 1, -1);
        return fmod(mixed + max(h, -1, keepdims) + added, 7);
    }

    void step(float* h, const float* x, float added) const {
        const Floats old(h, h + width);
        for (int j = 0; j < width; ++j) {
            float mixed = multiplies ? 0 : old[(j + width - 1) % width];
            for (int k = 0; multiplies && k < width; ++k) mixed += old[k] * weights[k * width + j];
            h[j] = std::fmod(mixed + std::ranges::max(old) + x[j] + added, 7.0F);
        }
    }

    std::mt19937 random;
    std::int64_t rows = one_of({1, 2, 7, 19});
    std::int64_t width = one_of({1, 3, 5, 18, 35});
    std::int64_t passes = one_of({2, 7, 12});
    bool multiplies = random() % 2 == 0;
    Floats start = Floats(rows * width);
    Floats inputs = Floats(passes * rows * width);
    Floats weights = Floats(width * width);
};

using LoopSchedules = OnEveryDevice;

TEST_P(LoopSchedules, OfScansAgreeWithPlainLoops) {
    for_each_seed(device(), 0, 20, [on = device()](unsigned seed) {
        const DefaultsScope scope({.device = on});
        const DigitLoop loop(seed);
        using State = std::pair<Tensor, Tensor>;
        const auto pass = [&](const State& state, const Tensor& x) {
            const State next(loop.step(state.first, x + state.second), state.second + 1);
            return std::pair(next, next);
        };
        const State first(reshape(tensor(loop.start), {loop.rows, loop.width}), zeros({}));
        const auto [last, all] =
            scan(pass, first, reshape(tensor(loop.inputs), {loop.passes, loop.rows, loop.width}));
        RandomScheduler scheduler(seed);
        EXPECT_NO_THROW(scheduler.evaluate({last.first, last.second, all.first, all.second}))
            << "seed " << seed << '\n'
            << scheduler.log();

        Floats state = loop.start;
        Floats states;
        Floats clock;
        for (const float* x = loop.inputs.data(); std::ssize(clock) < loop.passes;) {
            const auto now = static_cast<float>(clock.size());
            for (std::int64_t row = 0; row < loop.rows; ++row, x += loop.width)
                loop.step(&state[row * loop.width], x, now);
            states.insert(states.end(), state.begin(), state.end());
            clock.push_back(now + 1);
        }
        SCOPED_TRACE(fmt::format("seed {}\n{}", seed, scheduler.log()));
        EXPECT_EQ(last.first.to_vector<float>(), state);
        EXPECT_EQ(last.second.item<float>(), clock.back());
        EXPECT_EQ(all.first.to_vector<float>(), states);
        EXPECT_EQ(all.second.to_vector<float>(), clock);
    });
}

TEST_P(LoopSchedules, OfBatchedWhileLoopsAgreeWithPlainLoops) {
    for_each_seed(device(), 100, 10, [on = device()](unsigned seed) {
        const DefaultsScope scope({.device = on});
        const DigitLoop loop(seed);
        using State = std::pair<Tensor, Tensor>;
        const auto count_down = [&](const Tensor& h) {
            const auto pass = [&](const State& x) {
                return State(loop.step(x.first, x.second), x.second - 1);
            };
            return while_loop([](const State& x) { return x.second > 0; }, pass,
                              State(h, subscript(h, {0})))
                .first;
        };
        const Tensor result =
            vmap(count_down)(reshape(tensor(loop.start), {loop.rows, loop.width}));
        RandomScheduler scheduler(seed);
        EXPECT_NO_THROW(scheduler.evaluate({result})) << "seed " << seed << '\n' << scheduler.log();

        Floats state = loop.start;
        const Floats nothing(loop.width);
        for (std::int64_t row = 0; row < loop.rows; ++row) {
            for (auto left = static_cast<int>(state[row * loop.width]); left > 0; --left)
                loop.step(&state[row * loop.width], nothing.data(), static_cast<float>(left));
        }
        EXPECT_EQ(result.to_vector<float>(), state) << "seed " << seed << '\n' << scheduler.log();
    });
}

FUSILE_TEST_ON_EVERY_DEVICE(LoopSchedules);

}  // namespace
}  // namespace fusile::testing
