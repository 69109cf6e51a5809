// Every variant of the attention kernels, forward and backward, with heads of 64 and 128 features.
// Each case first shows that its shapes reach the variant.
#include <limits>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "compile/device_context.hpp"
#include "support/devices.hpp"
#include "support/reference_attention.hpp"

namespace fusile::testing {
namespace {

class AttentionVariants : public OnEveryDevice {
protected:
    enum class Masking : std::uint8_t { none, causal, by_bools, by_offsets };

    struct Case {
        DType dtype;
        Masking masking;
        std::int64_t features;
        std::int64_t value_features = features;
        std::int64_t heads = 2;  // two query heads share one key head
        std::int64_t queries = 37;
        std::int64_t keys = 45;
        bool is_aligned = true;
    };

    /// The schedules of the forward kernel and of the two backward ones.
    struct Schedules {
        std::string forward;
        std::string for_queries;
        std::string for_keys;
    };

    // Filling an H100 takes hundreds of heads, which are too many for the interpreter.
    void SetUp() override {
        set_default_device(
            Device(GetParam() + (GetParam().starts_with("check:cuda") ? ":small" : "")));
    }

    static const Target& target() { return context_of(default_device()).target(); }

    /// Checks the output and the three gradients.
    Schedules run(const Case& given, bool is_on_tensor_cores = false) {
        SCOPED_TRACE(fmt::format("{}, masking {}, {} and {} features", to_string(given.dtype),
                                 static_cast<int>(given.masking), given.features,
                                 given.value_features));
        reference::AttentionProblem problem = draw(given);
        problem.narrows_backward = is_on_tensor_cores;
        nn::AttentionOptions options{.is_causal = given.masking == Masking::causal,
                                     .scale = static_cast<double>(problem.scale)};
        if (given.masking == Masking::by_offsets) options.mask = reference::upload(problem.offsets);
        if (given.masking == Masking::by_bools)
            options.mask = reference::upload(reference::unary("logical_not", problem.offsets));

        const auto operand = [&](const reference::Array& x) {
            if (given.is_aligned) return reference::upload(x);
            const Tensor wider = reference::upload(reference::pad(x, 2, {1, 0}, PadMode::constant));
            return narrow(wider, 2, 1, x.shape[2]);
        };
        const auto [output, pull_back] =
            vjp([&](const Tensor& q, const Tensor& k,
                    const Tensor& v) { return nn::attention(q, k, v, options); },
                operand(problem.queries), operand(problem.keys), operand(problem.values));
        std::vector<Tensor> found = tree::leaves(pull_back(operand(problem.cotangent)));
        found.push_back(output);
        Schedules schedules = schedules_of(explain(found));
        eval(found);

        const reference::AttentionResults wanted = reference::attention(problem);
        const auto matches = [](const Tensor& x, const reference::Bounded& expected) {
            return reference::matches(x, expected.array, expected.bounds);
        };
        EXPECT_TRUE(matches(found[0], wanted.query_gradient));
        EXPECT_TRUE(matches(found[1], wanted.key_gradient));
        EXPECT_TRUE(matches(found[2], wanted.value_gradient));
        EXPECT_TRUE(matches(found[3], wanted.output));
        return schedules;
    }

    /// Where there are subgroup shuffles, this many threads of a GPU should share a row.
    void expect_in_rows(const Case& given, int threads) {
        using ::testing::MatchesRegex;
        if (!supports(device(), given.dtype, true)) return;
        const bool can_share =
            target().processor == Processor::gpu && target().features.subgroup_ops;
        threads = can_share ? std::min(threads, target().subgroup_size / 2) : 1;
        const auto is_the_variant =
            MatchesRegex("scores in blocks of [0-9]+ x [0-9]+" +
                         (threads > 1 ? fmt::format(", {} threads to a row", threads) : ""));
        const Schedules schedules = run(given);
        EXPECT_THAT(schedules.forward, is_the_variant);
        EXPECT_THAT(schedules.for_queries, is_the_variant);
        EXPECT_THAT(schedules.for_keys, is_the_variant);
    }

    void expect_on_tensor_cores(const Case& given, std::string_view blocks) {
        const Schedules schedules = run(given, true);
        EXPECT_EQ(schedules.forward,
                  fmt::format("scores in blocks of {}, on tensor cores", blocks));
        EXPECT_THAT(schedules.for_queries, ::testing::EndsWith("on tensor cores"));
        EXPECT_THAT(schedules.for_keys, ::testing::EndsWith("on tensor cores"));
    }

    static Schedules schedules_of(const Explanation& explanation) {
        Schedules schedules;
        for (const KernelReport& kernel : explanation.kernels) {
            if (kernel.name == "attention") schedules.forward = kernel.schedule;
            if (kernel.name == "attention_queries") schedules.for_queries = kernel.schedule;
            if (kernel.name == "attention_keys") schedules.for_keys = kernel.schedule;
        }
        return schedules;
    }

    reference::Real draw_number() {
        return std::ldexp(static_cast<reference::Real>(generator_()), -30) - 2;
    }

    // The first query sees no key through a mask.
    reference::Real draw_offset(const Case& given, std::int64_t query, std::int64_t key) {
        constexpr reference::Real hidden = -std::numeric_limits<reference::Real>::infinity();
        switch (given.masking) {
        case Masking::none: return 0;
        case Masking::causal: return key - query > given.keys - given.queries ? hidden : 0;
        case Masking::by_bools: return query == 0 || draw_number() > 1 ? hidden : 0;
        case Masking::by_offsets: return reference::convert(draw_number(), float64, float32);
        }
        return 0;
    }

    reference::AttentionProblem draw(const Case& given) {
        const auto array = [&](const Shape& shape) {
            return reference::generate(given.dtype, shape, [&](const Shape&) {
                return reference::convert(draw_number(), float64, given.dtype);
            });
        };
        return {array({given.heads, given.queries, given.features}),
                array({given.heads / 2, given.keys, given.features}),
                array({given.heads / 2, given.keys, given.value_features}),
                array({given.heads, given.queries, given.value_features}),
                0.09375,
                reference::generate(float32, {given.queries, given.keys}, [&](const Shape& place) {
                    return draw_offset(given, place[0], place[1]);
                })};
    }

private:
    std::mt19937 generator_{5};
};

TEST_P(AttentionVariants, OfWholeHeads) {
    expect_in_rows({.dtype = float32, .masking = Masking::none, .features = 64}, 4);
    expect_in_rows({.dtype = float32, .masking = Masking::causal, .features = 128}, 4);
}

TEST_P(AttentionVariants, OfNarrowerValues) {
    expect_in_rows({float32, Masking::by_offsets, 64, 24}, 2);
    expect_in_rows({bfloat16, Masking::none, 128, 24}, 2);
}

TEST_P(AttentionVariants, OfOddValues) {
    expect_in_rows({.dtype = float16,
                    .masking = Masking::causal,
                    .features = 64,
                    .value_features = 5,
                    .queries = 45,
                    .keys = 37},
                   1);
    expect_in_rows({float32, Masking::by_bools, 128, 5}, 1);
}

TEST_P(AttentionVariants, OfUnalignedRows) {
    expect_in_rows(
        {.dtype = bfloat16, .masking = Masking::by_bools, .features = 64, .is_aligned = false}, 4);
    expect_in_rows(
        {.dtype = float16, .masking = Masking::by_offsets, .features = 128, .is_aligned = false},
        4);
}

TEST_P(AttentionVariants, OfDoubles) {
    expect_in_rows({.dtype = float64, .masking = Masking::causal, .features = 64}, 4);
    expect_in_rows({.dtype = float64, .masking = Masking::by_bools, .features = 128}, 4);
}

FUSILE_TEST_ON_EVERY_DEVICE(AttentionVariants);

// A block of keys with nothing masked takes a separate path, so each case has more than one block.
using TensorCoreAttention = AttentionVariants;

TEST_P(TensorCoreAttention, WithOneBlockOfKeysAtATime) {
    for (const std::int64_t features : {64, 128}) {
        expect_on_tensor_cores({float16, Masking::none, features, features, 2, 19, 70}, "64 x 64");
        expect_on_tensor_cores({bfloat16, Masking::by_bools, features, features, 2, 67, 70},
                               "64 x 64");
    }
}

TEST_P(TensorCoreAttention, WithTheKeysSplitForFewQueries) {
    for (const std::int64_t features : {64, 128}) {
        // A GPU with 99 KiB of shared memory for a group has no room for the larger.
        const bool has_room = features == 64 || target().max_user_shared_bytes > 180'000;
        const char* blocks = has_room ? "64 x 128" : "64 x 64";
        expect_on_tensor_cores({bfloat16, Masking::causal, features, features, 2, 19, 270}, blocks);
        expect_on_tensor_cores({float16, Masking::by_offsets, features, features, 2, 19, 140},
                               blocks);
    }
}

TEST_P(TensorCoreAttention, WithLargerBlocksForManyWideHeads) {
    const std::int64_t heads = 2 * target().compute_units;
    const char* widest = target().features.warpgroup_products ? "128 x 128" : "64 x 64";
    expect_on_tensor_cores({float16, Masking::causal, 128, 128, heads, 66, 130}, widest);
    expect_on_tensor_cores({float16, Masking::none, 128, 128, heads, 17, 20}, "64 x 64");
}

TEST_P(TensorCoreAttention, WithHeadsThatFillPartOfATile) {
    for (const std::int64_t features : {16, 48, 80})
        expect_on_tensor_cores({bfloat16, Masking::causal, features, features, 2, 70, 66},
                               "64 x 64");
}

TEST_P(TensorCoreAttention, OfOneQueryInEachOfManyHeads) {
    for (const Masking masking : {Masking::causal, Masking::by_offsets}) {
        const Case given{bfloat16, masking, 64, 64, 2 * target().compute_units, 1, 300};
        const reference::AttentionProblem problem = draw(given);
        nn::AttentionOptions options{.is_causal = masking == Masking::causal,
                                     .scale = static_cast<double>(problem.scale)};
        if (!options.is_causal) options.mask = reference::upload(problem.offsets);
        const Tensor output =
            nn::attention(reference::upload(problem.queries), reference::upload(problem.keys),
                          reference::upload(problem.values), options);
        EXPECT_THAT(schedules_of(explain(output)).forward, ::testing::EndsWith("on tensor cores"));
        const reference::Bounded wanted = reference::attention(problem).output;
        EXPECT_TRUE(reference::matches(output, wanted.array, wanted.bounds));
    }
}

std::vector<std::string> names_with_tensor_cores() {
    std::vector<std::string> names = device_names();
    std::erase_if(names, [](const std::string& name) {
        return name.find("cuda") == std::string::npos ||
               !context_of(Device(name)).target().features.tensor_cores;
    });
    // Before Hopper, each warp multiplies by itself.
    if (std::ranges::count(names, "check:cuda") != 0) names.emplace_back("check:cuda:sm_80");
    return names;
}

FUSILE_TEST_ON(TensorCoreAttention, names_with_tensor_cores());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(TensorCoreAttention);

}  // namespace
}  // namespace fusile::testing
