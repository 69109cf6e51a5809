// Against the updates as PyTorch's documentation states them, in host arithmetic.
#include <fusile/optimizers.hpp>

#include <cmath>

#include "support/devices.hpp"
#include "support/errors.hpp"

namespace fusile::testing {
namespace {

using Optimizers = OnEveryDevice;

constexpr std::array slopes = {0.5, -2.0, 0.25, 1.0};

TEST_P(Optimizers, AdamWCorrectsItsMomentsAndDecaysApart) {
    const auto step =
        jit([](const nn::AdamWState<Tensor>& state, const Tensor& gradient, const Tensor& rate) {
            return nn::adamw_step(state, gradient, rate, {.beta1 = 0.8, .weight_decay = 0.5});
        });
    auto state = nn::adamw_init(tensor<float>({2}));
    double parameter = 2;
    double first = 0;
    double second = 0;
    for (int t = 1; const double slope : slopes) {
        const double rate = 0.1 / t;
        state = step(std::move(state), full({1}, slope), rate);
        parameter -= rate * 0.5 * parameter;
        first = 0.8 * first + 0.2 * slope;
        second = 0.999 * second + 0.001 * slope * slope;
        parameter -= rate * first / (1 - std::pow(0.8, t)) /
                     (std::sqrt(second / (1 - std::pow(0.999, t))) + 1e-8);
        EXPECT_NEAR(state.parameters.item<float>(), parameter, 1e-6) << "step " << t;
        ++t;
    }
}

FUSILE_TEST_ON_EVERY_DEVICE(Optimizers);

TEST(Sgd, HasMomentumInBothForms) {
    for (const bool nesterov : {false, true}) {
        auto state = nn::sgd_init(full({}, 2, float64));
        double parameter = 2;
        double velocity = 0;
        for (const double slope : slopes) {
            state = nn::sgd_step(state, full({}, slope, float64), 0.1, {0.9, 0.01, nesterov});
            const double direction = slope + 0.01 * parameter;
            velocity = 0.9 * velocity + direction;
            parameter -= 0.1 * (nesterov ? direction + 0.9 * velocity : velocity);
            EXPECT_DOUBLE_EQ(state.parameters.item<double>(), parameter);
        }
    }
}

TEST(OptimizerStates, KeepNarrowParametersAndWideMoments) {
    const auto state = nn::adamw_step(nn::adamw_init(ones({2}, bfloat16)), ones({2}, bfloat16), 0.5,
                                      {.weight_decay = 0});
    EXPECT_EQ(state.parameters.dtype(), bfloat16);
    EXPECT_EQ(state.first_moment.dtype(), float32);
    EXPECT_EQ(state.parameters.to_vector<float>(), std::vector<float>(2, 0.5));
    EXPECT_ERROR(nn::adamw_step(state, ones({1}, bfloat16), 0.5), ShapeError, "gradients", "(2,)",
                 "(1,)");
}

}  // namespace
}  // namespace fusile::testing
