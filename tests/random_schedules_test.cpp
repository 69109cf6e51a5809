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
    for_each_seed(device(), 0, 80, [on = device()](unsigned seed) {
        const DefaultsScope scope({.device = on});
        const ExactProgram program = draw_reductions(seed);
        RandomScheduler scheduler(seed);
        EXPECT_NO_THROW(scheduler.evaluate(program.results)) << "seed " << seed << '\n'
                                                             << scheduler.log();
        for (std::size_t i = 0; i < program.results.size(); ++i)
            EXPECT_TRUE(reference::matches(program.results[i], program.expected[i]))
                << "seed " << seed << ": " << program.text << '\n'
                << scheduler.log();
    });
}

FUSILE_TEST_ON_EVERY_DEVICE(RandomSchedules);

}  // namespace
}  // namespace fusile::testing
