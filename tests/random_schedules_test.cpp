// Every legal schedule gives the right result. FUSILE_TEST_SEEDS="first count" draws others.
#include <random>

#include "support/devices.hpp"
#include "support/random_program.hpp"
#include "support/random_scheduler.hpp"
#include "support/seeds.hpp"

namespace fusile::testing {
namespace {

// A program with the reference's results, which are exact since its numbers are small integers.
struct ExactProgram {
    Tensors results;
    std::vector<reference::Array> expected;
    std::string text;
};

// Random programs are too small to have a row of several steps, so these are longer.
ExactProgram draw_reductions(unsigned seed) {
    namespace ref = reference;
    std::mt19937 random(seed);
    const auto one_of = [&]<class T>(std::initializer_list<T> all) {
        return all.begin()[random() % all.size()];
    };
    const std::int64_t length = one_of({3, 8, 13, 24, 64, 100, 257, 1024, 1500});
    const std::int64_t rows =
        std::min<std::int64_t>(one_of({1, 5, 32, 67, 130, 900}), 20'000 / length);
    const DType dtype = one_of({float32, float32, int32});
    const auto draw = [&](const Shape& shape) {
        return ref::random_integers(random, dtype, shape, -9, 9);
    };
    const auto total = [&](const ref::Array& x, int axis) {
        return ref::astype(ref::reduce("sum", x, {axis}, false), dtype);
    };
    const auto add_up = [&](const Tensor& x, int axis) { return sum(x, axis).astype(dtype); };
    const ref::Array a = draw({rows, length});
    const Tensor x = ref::upload(a);
    const ref::Array lowered = ref::binary("subtract", a, ref::reduce("max", a, {1}, true));
    const Tensor shifted = x - max(x, 1, keepdims);
    const auto form = random() % 7;
    const std::string text =
        fmt::format("form {} of ({}, {}) {}", form, rows, length, to_string(dtype));
    switch (form) {
    case 0:
        return {{add_up(x, 1), min(x, 1)}, {total(a, 1), ref::reduce("min", a, {1}, false)}, text};
    case 1: return {{add_up(x, 0)}, {total(a, 0)}, text};
    case 2:
        return {{shifted, add_up(shifted * x, 1)},
                {lowered, total(ref::binary("multiply", lowered, a), 1)},
                text};
    case 3: return {{shifted, add_up(shifted, 0)}, {lowered, total(lowered, 0)}, text};
    case 4:
        return {{x - max(x, 0, keepdims)},
                {ref::binary("subtract", a, ref::reduce("max", a, {0}, true))},
                text};
    case 5: {
        const ref::Array b = draw({length, rows});
        return {{x + permute_dims(ref::upload(b), {1, 0})},
                {ref::binary("add", a, ref::permute_dims(b, {1, 0}))},
                text};
    }
    default: {
        const ref::Array b = draw({7, 1, length});
        return {{min(add_up(x * ref::upload(b), 2), 0)},
                {ref::reduce("min", total(ref::binary("multiply", a, b), 2), {0}, false)},
                text};
    }
    }
}

// Taps of a padded tensor, summed along one axis or none.
ExactProgram draw_padded_taps(unsigned seed) {
    namespace ref = reference;
    std::mt19937 random(seed);
    const auto below = [&](std::int64_t count) {
        return static_cast<std::int64_t>(random() % count);
    };
    const Shape shape = {1 + below(20), std::array{40, 64, 131, 256}[below(4)]};
    const std::vector<Padding> widths = {{below(2), below(2)}, {below(6), below(6)}};
    const auto mode = static_cast<PadMode>(below(4));
    const ref::Array a = ref::random_integers(random, float32, shape, -9, 9);
    const ref::Array wider = ref::pad(ref::pad(a, 0, widths[0], mode), 1, widths[1], mode);
    Tensor result = ref::upload(a);
    ref::Array expected = a;
    const Tensor padded = pad(result, widths, {mode});
    for (int tap = 0; tap < 4; ++tap) {
        const std::int64_t row = below(wider.shape[0] - shape[0] + 1);
        const std::int64_t column = below(wider.shape[1] - shape[1] + 1);
        result = narrow(narrow(padded, 0, row, shape[0]), 1, column, shape[1]) - result;
        expected = ref::binary(
            "subtract",
            ref::stride(ref::stride(wider, 0, row, 1, shape[0]), 1, column, 1, shape[1]), expected);
    }
    const auto axis = static_cast<int>(below(3));
    const std::string text = fmt::format("({}, {}), axis {}", shape[0], shape[1], axis);
    if (axis == 2) return {{result}, {expected}, text};
    return {{sum(result, axis)}, {ref::reduce("sum", expected, {axis}, false)}, text};
}

void expect_right_at_random(Device device, unsigned count, ExactProgram (*draw)(unsigned seed)) {
    for_each_seed(device, 0, count, [=](unsigned seed) {
        const DefaultsScope scope({.device = device});
        const ExactProgram program = draw(seed);
        RandomScheduler scheduler(seed);
        EXPECT_NO_THROW(scheduler.evaluate(program.results)) << "seed " << seed << '\n'
                                                             << scheduler.log();
        for (std::size_t i = 0; i < program.results.size(); ++i)
            EXPECT_TRUE(reference::matches(program.results[i], program.expected[i]))
                << "seed " << seed << ": " << program.text << '\n'
                << scheduler.log();
    });
}

class RandomSchedules : public OnEveryDevice {};

TEST_P(RandomSchedules, OfRandomProgramsAgreeWithTheReference) {
    for_each_seed(device(), 2000, 80, [on = device()](unsigned seed) {
        const RandomProgram program = random_program(seed, on);
        RandomScheduler scheduler(seed);
        const Tensors results = program.tensors();
        EXPECT_NO_THROW(scheduler.evaluate(results)) << "seed " << seed << '\n' << scheduler.log();
        auto next = results.begin();
        for (const RandomProgram::Output& output : program.outputs)
            EXPECT_TRUE(reference::matches(*next++, output.expected, output.bounds()))
                << "seed " << seed << '\n'
                << program.text << scheduler.log();
    });
}

TEST_P(RandomSchedules, OfLongRowsAndColumnsAgreeWithTheReference) {
    expect_right_at_random(device(), 80, draw_reductions);
}

TEST_P(RandomSchedules, OfStencilsWithBordersAgreeWithTheReference) {
    expect_right_at_random(device(), 60, draw_padded_taps);
}

TEST_P(RandomSchedules, OfScattersAgreeWithTheReference) {
    for_each_seed(device(), 0, 60, [on = device()](unsigned seed) {
        const DefaultsScope scope({.device = on});
        std::mt19937 random(seed);
        const auto one_of = [&]<class T>(std::initializer_list<T> all) {
            return all.begin()[random() % all.size()];
        };
        const int bins = one_of({1, 3, 40, 300});
        const Shape shape = {one_of({1, 1, 3}), bins, one_of({1, 1, 2, 4, 19})};
        const std::int64_t count = one_of({1, 7, 130, 1501}) / (shape[2] > 4 ? 4 : 1) + 1;
        const DType dtype = one_of({float32, float32, int32, int64});
        const auto merge = random() % 4;
        const reference::Array base = reference::random_integers(random, dtype, shape, -9, 9);
        const reference::Array values =
            reference::random_integers(random, dtype, {shape[0], count, shape[2]}, -20, 20);
        // Some are out of range, and are dropped.
        reference::Array indices = reference::random_integers(
            random, int32, {one_of({std::int64_t{1}, shape[0]}), count, 1}, -1, bins);
        if (random() % 2 == 0) std::ranges::sort(indices.values);

        reference::Array expected = base;
        for (std::int64_t i = 0; i < std::ssize(values.values); ++i) {
            const std::int64_t row = i / shape[2];
            const auto bin = static_cast<int>(indices.values[row % std::ssize(indices.values)]);
            if (bin == bins) continue;
            reference::Real& old =
                expected
                    .values[(row / count * bins + (bin + bins) % bins) * shape[2] + i % shape[2]];
            const reference::Real value = values.values[i];
            old = std::array{old + value, std::min(old, value), std::max(old, value), value}[merge];
        }
        const Tensor result = std::array{scatter_add, scatter_min, scatter_max, scatter}[merge](
            reference::upload(base), reference::upload(indices), reference::upload(values), 1,
            {IndexMode::fill});
        RandomScheduler scheduler(seed);
        EXPECT_NO_THROW(scheduler.evaluate({result})) << "seed " << seed << '\n' << scheduler.log();
        EXPECT_TRUE(reference::matches(result, expected)) << "seed " << seed << '\n'
                                                          << scheduler.log();
    });
}

TEST_P(RandomSchedules, OfPixelsAgreeWithTheReference) {
    for_each_seed(device(), 0, 30, [on = device()](unsigned seed) {
        namespace ref = reference;
        const DefaultsScope scope({.device = on});
        std::mt19937 random(seed);
        const std::int64_t width = 72 + 8 * (random() % 40) + random() % 2;
        const std::int64_t channels = 2 + random() % 3;
        const ref::Array image = ref::random_integers(random, seed % 3 == 0 ? float32 : uint8,
                                                      {2, width, channels}, 0, 100);
        const auto channel = [&](std::int64_t number) {
            return ref::stride(image, 2, number, 1, 1);
        };
        const Tensor x = ref::upload(image);
        const Tensors results = {
            concat({narrow(x, 2, 1, 1), narrow(x, 2, 0, 1) + narrow(x, 2, channels - 1, 1)}, 2),
            pad(reshape(x, {2, width * channels}), {{0, 0}, {2, 1}}, {PadMode::edge})};
        RandomScheduler scheduler(seed);
        EXPECT_NO_THROW(scheduler.evaluate(results)) << "seed " << seed << '\n' << scheduler.log();
        const ref::Array sums = ref::binary("add", channel(0), channel(channels - 1));
        const ref::Array rows{image.dtype, {2, width * channels}, image.values};
        EXPECT_TRUE(ref::matches(results[0], ref::concat({channel(1), sums}, 2)))
            << "seed " << seed << '\n'
            << scheduler.log();
        EXPECT_TRUE(ref::matches(results[1], ref::pad(rows, 1, {2, 1}, PadMode::edge)))
            << "seed " << seed << '\n'
            << scheduler.log();
    });
}

FUSILE_TEST_ON_EVERY_DEVICE(RandomSchedules);

}  // namespace
}  // namespace fusile::testing
