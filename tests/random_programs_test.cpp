// FUSILE_TEST_SEEDS="first count" runs other programs, or more of them.

#include <cmath>
#include <optional>
#include <random>
#include <set>
#include <sstream>

#include "support/devices.hpp"
#include "support/random_program.hpp"
#include "support/saved_graphs.hpp"
#include "support/seeds.hpp"
#include "support/sized_program.hpp"

namespace fusile::testing {
namespace {

class RandomPrograms : public OnEveryDevice {
protected:
    static void for_each_program(unsigned first, unsigned count,
                                 const std::function<void(const RandomProgram&)>& check,
                                 Variety variety = Variety::every_dtype) {
        for_each_seed(device(), first, count, [&, on = device()](unsigned seed) {
            const RandomProgram program = random_program(seed, on, variety);
            SCOPED_TRACE("seed " + std::to_string(seed) + '\n' + program.text);
            EXPECT_NO_THROW(check(program));
        });
    }

    static void for_each_sized_program(
        unsigned first, unsigned count,
        const std::function<void(const SizedProgram&, std::mt19937&)>& check) {
        for_each_seed(device(), first, count, [&](unsigned seed) {
            const SizedProgram program(seed);
            std::mt19937 random(seed);
            SCOPED_TRACE("seed " + std::to_string(seed) + '\n' + program.text());
            EXPECT_NO_THROW(check(program, random));
        });
    }
};

void expect_outputs(const RandomProgram& program, const Tensors& results) {
    eval(results);
    auto next = results.begin();
    for (const RandomProgram::Output& output : program.outputs)
        EXPECT_TRUE(reference::matches(*next++, output.expected, output.bounds()))
            << 'v' << output.step;
}

// Stacks `x` between reversed copies of itself, which are also valid wherever `x` holds indices.
Tensor among_others(const Tensor& x, int axis) { return stack({flip(x), x, flip(x)}, axis); }

Tensors middles(const Tensors& batches) {
    return tree::map([](const Tensor& batch) { return take(batch, 1, 0); }, batches);
}

TEST_P(RandomPrograms, AgreeWithTheReferenceFused) {
    for_each_program(0, 300,
                     [](const auto& program) { expect_outputs(program, program.tensors()); });
}

TEST_P(RandomPrograms, AgreeWithTheReferenceOpByOp) {
    for_each_program(0, 200, [](const RandomProgram& program) {
        const OptionsScope scope({.fuse = false});
        expect_outputs(program, program.tensors());
    });
}

TEST_P(RandomPrograms, AgreeUnderJit) {
    for_each_program(300, 30, [](const RandomProgram& program) {
        const auto replayed = jit(program);
        const Tensors kept = program.arguments();
        expect_outputs(program, replayed(kept));
        expect_outputs(program, replayed(kept));
        expect_outputs(program, replayed(program.arguments()));
    });
}

TEST_P(RandomPrograms, AgreeUnderVmap) {
    for_each_program(400, 40, [](const RandomProgram& program) {
        const Tensors arguments = program.arguments();
        std::minstd_rand random(program.text.size());
        const int axis = random() % 2 == 0 ? 0 : -1;
        std::vector<std::size_t> mapped = {random() % arguments.size()};
        for (std::size_t i = 0; i < arguments.size(); ++i) {
            if (i != mapped[0] && random() % 2 == 0) mapped.push_back(i);
        }
        Tensors batches;
        for (const std::size_t i : mapped) batches.push_back(among_others(arguments[i], axis));
        const auto of_mapped = [&](const Tensors& given) {
            Tensors all = arguments;
            for (std::size_t i = 0; i < mapped.size(); ++i) all[mapped[i]] = given[i];
            return program(all);
        };
        expect_outputs(program, middles(vmap(of_mapped, axis)(batches)));
    });
}

TEST_P(RandomPrograms, AgreeInsideALoopAndABranch) {
    for_each_program(500, 30, [](const RandomProgram& program) {
        const auto nothing = [&](const Tensors& given) {
            return tree::map([](const Tensor& y) { return zeros_like(y); }, program(given));
        };
        const auto step = [&](const Tensor& count, const Tensors& given) {
            return std::pair(count + 1, cond(count > 0, checkpoint(program), nothing, given));
        };
        const Tensors steps =
            tree::map([](const Tensor& x) { return among_others(x, 0); }, program.arguments());
        expect_outputs(program,
                       middles(scan(step, zeros({}, int32, program.device), steps).second));
    });
}

Tensors directions(const Tensors& models, std::mt19937& random) {
    const auto draw = [&](const Tensor& x) {
        return reference::upload(reference::random_integers(random, x.dtype(), x.shape(), -2, 2),
                                 x.device());
    };
    return tree::map(draw, models);
}

/// Returns the sum of the products, and the sum of their magnitudes.
std::pair<reference::Real, reference::Real> inner_product(const Tensors& a, const Tensors& b) {
    reference::Real total = 0;
    reference::Real magnitude = 0;
    for (std::size_t i = 0; i < a.size(); ++i) {
        const reference::Array first = reference::download(a[i]);
        const reference::Array second = reference::download(b[i]);
        for (std::size_t j = 0; j < first.values.size(); ++j) {
            total += first.values[j] * second.values[j];
            magnitude += std::abs(first.values[j] * second.values[j]);
        }
    }
    return {total, magnitude};
}

Tensors reals_among(Tensors all) {
    std::erase_if(all, [](const Tensor& x) { return !reference::is_real(x.dtype()); });
    return all;
}

/// The program's real results, as a function of its real arguments.
auto of_reals(const RandomProgram& program) {
    return [&program, arguments = program.arguments()](const Tensors& reals) {
        Tensors all = arguments;
        auto next = reals.begin();
        for (Tensor& x : all) {
            if (reference::is_real(x.dtype())) x = *next++;
        }
        return reals_among(program(all));
    };
}

// A softmax cancels what a row's tangents share, but not their rounding errors. So the error of a
// last function is relative to the tangent that enters it, and not to the one that leaves.
reference::Real error_of_endings(RandomProgram program, const Tensors& reals, const Tensors& v) {
    std::erase_if(program.outputs, [](const auto& output) { return output.tolerance == 0; });
    for (auto& output : program.outputs) output.step = program.steps[output.step].operands[0];
    reference::Real error = 0;
    auto output = program.outputs.begin();
    for (const Tensor& tangent : jvp(of_reals(program), reals, v).second) {
        reference::Real largest = 0;
        for (const reference::Real x : reference::download(tangent).values)
            largest = std::max(largest, std::abs(x));
        error += output++->tolerance * largest;
    }
    return error;
}

// u . (J v) is (u J) . v for any directions.
TEST_P(RandomPrograms, HaveForwardAndReverseDerivativesThatAgree) {
    const auto check = [](const RandomProgram& program) {
        std::mt19937 random(program.text.size());
        const auto function = of_reals(program);
        const Tensors reals = reals_among(program.arguments());
        const Tensors v = directions(reals, random);
        const auto [results, pull_back] = vjp(function, reals);
        const Tensors u = directions(results, random);
        const auto [forward, scale] = inner_product(u, jvp(function, reals, v).second);
        const auto [reverse, other_scale] = inner_product(pull_back(u), v);
        if (std::isfinite(scale + other_scale)) {
            EXPECT_NEAR(forward, reverse,
                        1e-5 * (1 + scale + other_scale) + error_of_endings(program, reals, v));
        }
    };
    for_each_program(600, 50, check, Variety::float32_only);
}

// Nothing, if the function refuses these sizes, as `take` refuses an empty axis.
std::optional<Tensors> results_of(const auto& function, const Tensors& arguments) {
    try {
        const Tensors results = function(arguments);
        eval(results);
        return results;
    } catch (const IndexError&) {
    } catch (const ShapeError&) {
    }
    return std::nullopt;
}

TEST_P(RandomPrograms, EqualTheirTracesWhenSavedWithSymbolicSizes) {
    const Shape sizes = {1, 2, 3, 4, 5, 7, 12, 16, 17, 20, 33, 64, 65, 80, 97};
    for_each_sized_program(
        700, 30, [&, on = device()](const SizedProgram& program, std::mt19937& random) {
            const Graph graph =
                reloaded(export_graph(program, program.specs(Dim("n", {.max = 100}), Dim("m"))));
            for (int trial = 0; trial < 4; ++trial) {
                const std::int64_t n = sizes[random() % sizes.size()];
                const std::int64_t m = sizes[random() % (n > 33 ? 10 : sizes.size())];
                SCOPED_TRACE(::testing::PrintToString(Shape{n, m}));
                const Tensors arguments = program.arguments(n, m, on);
                const auto expected = results_of(program, program.arguments(n, m, Device("cpu")));
                if (!expected) {
                    EXPECT_FALSE(results_of(graph, arguments));
                    continue;
                }
                const Tensors results = graph(arguments);
                for (std::size_t i = 0; i < results.size(); ++i) {
                    const bool is_rounded = program.is_inexact() && i + 1 == results.size();
                    EXPECT_TRUE(reference::matches(results[i], reference::download((*expected)[i]),
                                                   is_rounded ? 2e-5 : 0));
                }
            }
        });
}

// `explain` plans afresh for plain sizes, and a profile shows the plan that ran.
TEST_P(RandomPrograms, ShareOnlyThePlansThatTheirSizesWouldGetAlone) {
    for_each_sized_program(
        800, 20, [on = device()](const SizedProgram& program, std::mt19937& random) {
            std::int64_t n = 6 + random() % 50;
            std::int64_t m = 6 + random() % 20;
            for (int trial = 0; trial < 8; ++trial) {
                (random() % 3 == 0 ? m : n) += 1 + random() % 3;
                SCOPED_TRACE(::testing::PrintToString(Shape{n, m}));
                const Tensors results = program(program.arguments(n, m, on));
                std::vector<std::string> alone;
                for (const KernelReport& kernel : explain(results).kernels)
                    alone.push_back(kernel.name + ": " + kernel.layout);
                std::vector<std::string> ran;
                for (const KernelTiming& launch : profile([&] { eval(results); }).launches)
                    ran.push_back(launch.name + ": " + launch.layout);
                // A loop's launches repeat.
                EXPECT_EQ(std::set(ran.begin(), ran.end()), std::set(alone.begin(), alone.end()));
            }
        });
}

FUSILE_TEST_ON_EVERY_DEVICE(RandomPrograms);

}  // namespace
}  // namespace fusile::testing
