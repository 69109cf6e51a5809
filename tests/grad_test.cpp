// The derivatives' interface and their awkward points. transform_rules_test.cpp has the rules.
#include <cmath>
#include <numbers>

#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/errors.hpp"

namespace fusile::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::Pointwise;
using Floats = std::vector<float>;
using Gradients = OnEveryDevice;

template <class F>
Floats gradient_of_sum(const F& f, const Floats& at) {
    return grad([&](const Tensor& x) { return sum(f(x)); })(tensor(at)).template to_vector<float>();
}

TEST(NormGradients, AreThoseOfTheFormulaToTheSecondOrder) {
    const auto by_formula = [](const Tensor& x) {
        return (x - mean(x)) / sqrt(mean(square(x - mean(x))) + 1e-5);
    };
    const auto by_rule = [](const Tensor& x) { return nn::layer_norm(x); };
    const auto derivatives = [](const auto& norm) {
        const auto loss = [&](const Tensor& x) { return sum(exp(norm(x)) * x); };
        const Tensor rows = tensor<float>({1, -2, 0.5, 4, 3, 3.5, -1, 2}, {2, 4});
        const Tensor row = take(rows, 0, 0);
        return concat({vmap(grad(loss))(rows), hessian(loss)(row),
                       jacobian(grad(loss), {DerivativeMode::reverse})(row),
                       jacobian(norm, {DerivativeMode::forward})(row)})
            .template to_vector<float>();
    };
    EXPECT_THAT(derivatives(by_rule), Pointwise(FloatNear(1e-4), derivatives(by_formula)));
}

TEST_P(Gradients, AreNotPoisonedByTheBranchThatIsNotChosen) {
    const auto f = [](const Tensor& x) { return sum(where(x > 0, sqrt(x), 2 * x)); };
    const Tensor x = tensor<float>({-9, 4});
    EXPECT_THAT(grad(f)(x).to_vector<float>(), Pointwise(FloatNear(1e-6), Floats{2, 0.25}));
    const Floats second = {0, 0, 0, -0.03125};
    EXPECT_THAT(hessian(f)(x).to_vector<float>(), Pointwise(FloatNear(1e-6), second));
    EXPECT_THAT(jacobian(grad(f), {DerivativeMode::reverse})(x).to_vector<float>(),
                Pointwise(FloatNear(1e-6), second));
}

TEST_P(Gradients, NeverDivideAProductAndShareTies) {
    EXPECT_THAT(gradient_of_sum([](const Tensor& x) { return prod(x); }, {5, 0, 2}),
                ElementsAre(0, 10, 0));
    EXPECT_THAT(gradient_of_sum([](const Tensor& x) { return max(x); }, {6, 1, 6}),
                ElementsAre(0.5, 0, 0.5));
    EXPECT_THAT(gradient_of_sum([](const Tensor& x) { return maximum(x, 1); }, {0, 1, 2}),
                ElementsAre(0, 0.5, 1));
}

TEST_P(Gradients, AreZeroAtKinks) {
    const auto kinked = [](const Tensor& x) {
        return abs(x) + relu(x) + vector_norm(x) + hypot(x, x) + fu::std(x) + square(sqrt(x)) +
               pow(x, 0) + pow(0, x);
    };
    EXPECT_THAT(gradient_of_sum(kinked, {0, 0}), ElementsAre(0, 0));
}

TEST_P(Gradients, KeepEachDtype) {
    const auto f = [](const Tensor& narrow, const Tensor& wide) {
        return sum(square(narrow) * wide);
    };
    const auto [of_narrow, of_wide] =
        grad<0, 1>(f)(tensor<float>({1.5, -2}).astype(bfloat16), tensor<float>({3, 0.5}));
    EXPECT_EQ(of_narrow.dtype(), bfloat16);
    EXPECT_THAT(of_narrow.to_vector<float>(), ElementsAre(9, -2));
    EXPECT_THAT(of_wide.to_vector<float>(), ElementsAre(2.25, 4));
}

TEST_P(Gradients, FuseWithTheForwardPass) {
    const Tensor x = tensor(Floats(64, 0.5));
    reset_stats();
    const Floats found =
        grad([](const Tensor& y) { return sum(sin(y * 2 + 4) * y + 1); })(x).to_vector<float>();
    EXPECT_EQ(stats().launches, 1);
    EXPECT_NEAR(found[63], std::cos(5.0) + std::sin(5.0), 1e-6);
}

FUSILE_TEST_ON_EVERY_DEVICE(Gradients);

TEST(Grad, GoesToAnyOrder) {
    const auto f = [](const Tensor& x) { return exp(2 * x) * x; };
    // The nth derivative is 2^(n - 1) (2x + n) exp(2x).
    EXPECT_NEAR(grad(grad(grad(grad(f))))(full({}, 0.5, float64)).item<double>(),
                40 * std::numbers::e, 1e-12);
}

TEST(Grad, KeepsNestedPerturbationsApart) {
    const auto outer = [](const Tensor& x) {
        return x * grad([&](const Tensor& y) { return x + y; })(x);
    };
    EXPECT_EQ(grad(outer)(full({}, 3.0)).item<float>(), 1);
}

TEST(Grad, TakesTreesArgnumsAndAux) {
    using Named = std::map<std::string, Tensor>;
    const auto f = [](int power, const Named& named, const Tensor& unused) {
        return std::pair(sum(powi(named.at("a"), power) * named.at("b")),
                         std::vector{argmax(named.at("a")), unused});
    };
    const Named named = {{"a", tensor<double>({1, 2})}, {"b", full({}, 5, float64)}};
    const auto [result, gradients] = value_and_grad<2, 1>(f, has_aux)(3, named, ones({3}));
    EXPECT_DOUBLE_EQ(result.first.item<double>(), 45);
    EXPECT_EQ(result.second[0].item<int>(), 1);
    EXPECT_THAT(std::get<0>(gradients).to_vector<float>(), ElementsAre(0, 0, 0));
    EXPECT_THAT(std::get<1>(gradients).at("a").to_vector<double>(), ElementsAre(15, 60));
    EXPECT_DOUBLE_EQ(grad<1>(f, has_aux)(3, named, ones({3})).first.at("b").item<double>(), 9);
}

TEST(Grad, LetsTheFunctionReadItsValues) {
    const auto f = [](const Tensor& x) {
        return sum(x).item<float>() > 0 ? sum(square(masked_select(x, x > 1))) : sum(x);
    };
    EXPECT_THAT(grad(f)(tensor<float>({1, 2, 3})).to_vector<float>(), ElementsAre(0, 4, 6));
    EXPECT_THAT(grad(f)(tensor<float>({-1, -2})).to_vector<float>(), ElementsAre(1, 1));
}

TEST(Grad, LetsTheFunctionReadWhatALoopOrANormGives) {
    double seen = 0;
    const auto f = [&](const Tensor& x) {
        const Tensor total =
            scan([](const Tensor& s, const Tensor& y) { return s + y; }, zeros({}), x);
        Tensor y = total + max(nn::layer_norm(x));
        seen = y.item<double>();
        return y;
    };
    grad(f)(tensor<float>({1, 3}));
    EXPECT_NEAR(seen, 5, 1e-4);
}

struct Contract {
    Tensor spot;
    double vol = 0.2;
    int steps = 3;
    FUSILE_TREE(spot, vol, steps)
};

TEST(Grad, GivesNanForAFloatThatIsNoTensor) {
    const auto price = [](const Contract& c) { return c.spot * c.vol; };
    const auto same = [](const Contract& c) { return c; };
    const Contract contract{ones({})};
    for (const Contract& derivatives :
         {grad(price)(contract), vjp(price, contract).second(ones({})), jacobian(price)(contract),
          jvp(same, contract, contract).second}) {
        EXPECT_TRUE(std::isnan(derivatives.vol));
        EXPECT_EQ(derivatives.steps, 3);
    }
    EXPECT_FLOAT_EQ(grad(price)(contract).spot.item<float>(), 0.2F);
}

TEST(Grad, StopsAtDetachAndPassesEmptyTensors) {
    EXPECT_THAT(gradient_of_sum([](const Tensor& x) { return x * detach(x); }, {2, 3}),
                ElementsAre(2, 3));
    EXPECT_EQ(grad([](const Tensor& x) { return sum(exp(x)); })(zeros({0, 3})).shape(),
              (Shape{0, 3}));
}

TEST(Jacobian, PutsTheResultsAxesFirst) {
    const auto f = [](const Tensor& x) {
        return reshape(outer(x, tensor<float>({1, 10, 100})), {6});
    };
    for (const DerivativeMode mode : {DerivativeMode::forward, DerivativeMode::reverse}) {
        const Tensor found = jacobian(f, {mode})(ones({2, 1}));
        EXPECT_EQ(found.shape(), (Shape{6, 2, 1}));
        EXPECT_THAT(found.to_vector<float>(),
                    ElementsAre(1, 0, 10, 0, 100, 0, 0, 1, 0, 10, 0, 100));
    }
}

TEST(Vmap, TakesAxesAndSharedArguments) {
    const Tensor columns = tensor<float>({1, 2, 3, 4, 5, 6}, {2, 3});
    const auto f = [](const Tensor& x, const Tensor& shared, int factor) {
        return std::pair(x * shared * factor, sum(shared));
    };
    const auto [each, once] =
        vmap(f, {1, unmapped, unmapped}, {-1, unmapped})(columns, tensor<float>({1, 10}), 2);
    EXPECT_THAT(each.to_vector<float>(), ElementsAre(2, 4, 6, 80, 100, 120));
    EXPECT_EQ(once.item<float>(), 11);
    EXPECT_EQ(vmap([](const Tensor& x) { return sort(x); })(zeros({0, 3})).shape(), (Shape{0, 3}));
}

TEST(Vmap, GivesEachExampleItsGradient) {
    const auto loss = [](const Tensor& w, const Tensor& x) { return square(vecdot(w, x)); };
    const auto each = jit(vmap(grad(loss), {unmapped, 0}));
    EXPECT_THAT(each(tensor<float>({1, 2}), tensor<float>({1, 0, 3, 4}, {2, 2})).to_vector<float>(),
                ElementsAre(2, 0, 66, 88));
}

TEST(CustomRules, ReplaceTheTrueDerivative) {
    const auto clipped = custom_vjp(
        [](const Tensor& x) { return x * 3; },
        [](const Tensor& /*x*/, const Tensor& /*y*/, const Tensor& g) { return clip(g, -1, 1); });
    EXPECT_THAT(
        gradient_of_sum([&](const Tensor& x) { return square(vmap(clipped)(x)); }, {0.125, 7}),
        ElementsAre(0.75, 1));
    const auto straight =
        custom_jvp([](const Tensor& x) { return round(x); },
                   [](const Tensor& /*x*/, const Tensor& /*y*/, const Tensor& t) { return t; });
    EXPECT_THAT(gradient_of_sum([&](const Tensor& x) { return square(straight(x)); }, {1.25}),
                ElementsAre(2));
    const auto marked =
        custom_vmap([](const Tensor& x) { return x; }, [](const Tensor& batch) { return -batch; });
    EXPECT_THAT(vmap(marked)(tensor<int>({1, 2})).to_vector<int>(), ElementsAre(-1, -2));
}

TEST(TransformErrors, NameTheCauseAndTheRemedy) {
    const Tensor x = ones({3});
    const auto twice = [](const Tensor& y) { return y * 2; };
    const auto total = [](const Tensor& y) { return sum(y); };
    EXPECT_ERROR(grad(twice)(x), ShapeError, "grad", "(3,)", "jacobian");
    EXPECT_ERROR(grad(total)(arange(3)), TypeError, "int64", "astype");
    EXPECT_ERROR(jvp(twice, x, ones({2})), ShapeError, "tangents", "(3,)", "(2,)");
    EXPECT_ERROR(vjp(twice, x).second(ones({3}, float64)), TypeError, "cotangents", "float64");
    EXPECT_ERROR(vmap([](const Tensor& a, const Tensor& b) { return a + b; })(x, ones({4})),
                 ShapeError, "3", "(4,)", "unmapped");
    EXPECT_ERROR(vmap(twice, {0, 0})(x), ValueError, "in_axes has 2");
    EXPECT_ERROR(vmap(twice, 0, unmapped)(x), ValueError, "out_axes");
    EXPECT_ERROR(vmap([](const Tensor& y) { return y * y.item<float>(); })(x), ValueError, "vmap",
                 "tracing", "fu::where");

    const auto launching = [](Tensor y) {
        kernel("nudge", [](InOut<float> z) { z[0] = 1; }).launch(threads(1), y);
        return sum(y);
    };
    EXPECT_ERROR(grad(launching)(x), TypeError, "nudge", "custom_vjp");
    const auto capturing = [&](const Tensor& y) {
        return sum(custom_vjp([&](const Tensor& z) { return z * y; },
                              [](auto, auto, const Tensor& g) { return g; })(x));
    };
    EXPECT_ERROR(grad(capturing)(x), ValueError, "captures", "argument");

    Tensor escaped;
    jit([&](const Tensor& y) { return escaped = y + 1; })(x);
    EXPECT_ERROR(escaped.to_vector<float>(), ValueError, "finished tracing");
}

}  // namespace
}  // namespace fusile::testing
