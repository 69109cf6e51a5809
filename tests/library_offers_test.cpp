// Which calls the planner offers to a GPU's libraries. No GPU is needed, since this only plans.
#include <gmock/gmock.h>

#include <fusile/fusile.hpp>

#include "api/evaluate.hpp"
#include "compile/backend.hpp"
#include "graph/passes/pipeline.hpp"
#include "schedule/planner.hpp"

namespace fusile::testing {
namespace {

using ::testing::ElementsAre;

Tensor stored_zeros(const Shape& shape, DType dtype = bfloat16) {
    Tensor x = zeros(shape, dtype, Device("cpu"));
    eval({x});
    return x;
}

std::string name_of(const runtime::BasicLibraryCall<Dim>& call) {
    if (const auto* x = std::get_if<runtime::BasicMatmulCall<Dim>>(&call))
        return std::string("product") + (x->has_bias ? " + bias" : "") +
               (x->has_addend ? " + addend" : "");
    if (const auto* x = std::get_if<runtime::BasicConvCall<Dim>>(&call))
        return x->gives_weights ? "weights" : "convolution";
    return std::array{"inference", "training", "backward"}.at(
        static_cast<int>(std::get<runtime::BasicAttentionCall<Dim>>(call).pass));
}

// With libraries that take every call.
std::vector<std::string> steps_of(const std::vector<Tensor>& tensors) {
    const Target target = compile::backend("cuda").typical_target();
    const graph::Program program =
        capture(nodes_by_device(tensors).front(), Keep::reductions).program;
    graph::ScalarGuards guards;
    const schedule::Draft draft =
        schedule::draft_plan(run_passes(program, target, {}, guards), target, {},
                             [](const auto& /*call*/) { return true; });
    std::vector<std::string> names;
    for (const runtime::Step& step : draft.plan.steps) {
        const auto* library = std::get_if<runtime::LibraryStep>(&step);
        names.push_back(library != nullptr ? name_of(library->call) : "kernel");
    }
    return names;
}

TEST(LibraryOffers, AProductTakesInTheSumsThatWouldNeedAKernel) {
    const Tensor x = stored_zeros({2, 256, 128});
    const Tensor w = stored_zeros({128, 128});
    const Tensor bias = stored_zeros({128});
    const auto steps = [](const Tensor& y) { return steps_of({y}); };
    const auto product = [&] { return matmul(x, w); };
    Tensor y = bias + product();
    EXPECT_THAT(steps(y), ElementsAre("product + bias"));
    y = x + (product() + bias);
    EXPECT_THAT(steps(y), ElementsAre("product + bias + addend"));
    y = matmul(product() + x, w);
    EXPECT_THAT(steps(y), ElementsAre("product + addend", "product"));
    y = exp(product() + bias);
    EXPECT_THAT(steps(y), ElementsAre("product", "kernel"));
    y = product() + stored_zeros({256, 1});
    EXPECT_THAT(steps(y), ElementsAre("product", "kernel"));
    const Tensor held = product();
    EXPECT_THAT(steps_of({held, held + bias}), ElementsAre("product", "kernel"));
    y = product();
    y = y + y;
    EXPECT_THAT(steps(y), ElementsAre("product", "kernel"));
}

TEST(LibraryOffers, TheGradientOfOverlappingWindowsIsOneCall) {
    const Tensor images = stored_zeros({4, 16, 12, 12}, float32);
    const Tensor slope = stored_zeros({4, 32, 10, 10}, float32);
    const Tensor gradient = grad([&](const Tensor& w) { return sum(conv2d(images, w) * slope); })(
        stored_zeros({32, 16, 3, 3}, float32));
    EXPECT_EQ(std::ranges::count(steps_of({gradient}), "weights"), 1);
}

TEST(LibraryOffers, AttentionGoesBothWaysUnlessItsBitsMustRepeat) {
    const Tensor x = stored_zeros({2, 4, 128, 64});
    const Tensor slope = stored_zeros(x.shape());
    const auto calls_of = [](const Tensor& y) {
        std::vector<std::string> steps = steps_of({y});
        std::erase(steps, "kernel");
        return steps;
    };
    const auto gradient = [&] {
        return grad([&](const Tensor& q) { return sum(nn::attention(q, x, x) * slope); })(x);
    };
    EXPECT_THAT(calls_of(nn::attention(x, x, x, {.is_causal = true})), ElementsAre("inference"));
    EXPECT_THAT(calls_of(nn::attention(x, x, x, {.mask = stored_zeros({128, 128})})),
                ElementsAre());
    const Tensor fast = gradient();
    EXPECT_THAT(calls_of(fast), ElementsAre("training", "backward"));
    const OptionsScope scope({.deterministic = true});
    const Tensor repeatable = gradient();
    EXPECT_THAT(calls_of(repeatable), ElementsAre("training"));
}

}  // namespace
}  // namespace fusile::testing
