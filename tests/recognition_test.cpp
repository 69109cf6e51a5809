// Ops that are written out get the plan of the library's own, and keep their meaning.
#include <cmath>
#include <limits>
#include <numbers>

#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/plans.hpp"

namespace fusile::testing {
namespace {

namespace ref = reference;

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

bool is_found(const Tensor& x, const std::string& op) {
    return std::ranges::any_of(explain(x).kernels, [&](const KernelReport& kernel) {
        return kernel.name == "fused_" + op || std::ranges::count(kernel.ops, op) != 0;
    });
}

class Recognition : public OnEveryDevice {
protected:
    /// Without fusion no reduction or product is recognised, so each op runs as it is written.
    static ref::Array op_by_op(const Function& f, const Inputs& inputs) {
        const OptionsScope scope({.fuse = false});
        return ref::download(f(inputs));
    }

    static void expect_same_meaning(const Function& written, const Inputs& inputs) {
        const Tensor found = written(inputs);
        EXPECT_TRUE(
            ref::matches(found, op_by_op(written, inputs), found.dtype() == float16 ? 2e-2 : 2e-5));
    }

    static void expect_plan_of(const Function& library, const std::vector<Function>& spellings,
                               const Inputs& inputs) {
        for (int number = 0; const Function& written : spellings) {
            SCOPED_TRACE("spelling " + std::to_string(number++));
            EXPECT_EQ(plan_of(written(inputs)), plan_of(library(inputs)));
            expect_same_meaning(written, inputs);
        }
    }

    static void expect_found(const std::string& op, bool expected,
                             const std::vector<Function>& spellings, const Inputs& inputs) {
        for (int number = 0; const Function& written : spellings) {
            SCOPED_TRACE("spelling " + std::to_string(number++));
            EXPECT_EQ(is_found(written(inputs), op), expected);
            expect_same_meaning(written, inputs);
        }
    }
};

Tensor row_mean(const Tensor& x) { return mean(x, -1, keepdims); }

Tensor written_softmax(const Tensor& x) {
    const Tensor powers = exp(x - max(x, -1, keepdims));
    return powers / sum(powers, -1, keepdims);
}

Tensor written_gelu(const Tensor& x) { return 0.5 * x * (1 + erf(x / std::sqrt(2.0))); }

Tensor written_layer_norm(const Tensor& x, double epsilon = 1e-5) {
    const Tensor centred = x - row_mean(x);
    return centred / sqrt(row_mean(centred * centred) + epsilon);
}

Tensor scores_of(const Inputs& x) { return matmul(x[0], matrix_transpose(x[1])); }

// The features are 16, so the usual scale is a quarter.
Inputs attention_inputs(DType dtype = float32, std::int64_t queries = 18, std::int64_t keys = 18) {
    return {normal_values(1, {2, 2, queries, 16}, dtype), normal_values(2, {2, 2, keys, 16}, dtype),
            normal_values(3, {2, 2, keys, 16}, dtype)};
}

Function attention_on(const std::function<Tensor(const Tensor&)>& change_scores) {
    return [=](const Inputs& x) { return matmul(softmax(change_scores(scores_of(x) / 4)), x[2]); };
}

TEST_P(Recognition, Gelu) {
    const auto of = [](auto f) -> Function { return [=](const Inputs& x) { return f(x[0]); }; };
    using X = const Tensor&;
    const double slope = std::sqrt(2 / std::numbers::pi);
    const std::vector exact = {
        of(written_gelu), of([](X x) { return (erf(0.7071067811865476 * x) + 1) * x / 2; }),
        of([](X x) { return x * 0.5 + x * erf(x / sqrt(full({}, 2.0))) * 0.5; }),
        of([](X x) { return x * (0.5 + 0.5 * erf(x / 1.414214)); }),
        of([](X x) { return written_gelu(x.astype(float32)).astype(x.dtype()); })};
    const std::vector approximate = {
        of([=](X x) { return 0.5 * x * (1 + tanh(slope * (x + 0.044715 * pow(x, 3)))); }),
        of([](X x) { return x / 2 * (tanh(x * 0.7978845608 * (1 + 0.044715 * x * x)) + 1); }),
        of([](X x) { return x * sigmoid(x * (1.5957691216 + 0.0713548163 * square(x))); })};
    const Inputs inputs = {normal_values(1, {5, 40})};
    expect_plan_of(of([](X x) { return nn::gelu(x); }), exact, inputs);
    expect_plan_of(of([](X x) { return nn::gelu(x, {true}); }), approximate, inputs);
    expect_plan_of(of([](X x) { return nn::gelu(x); }), {exact[0], exact[4]},
                   {normal_values(1, {5, 40}, float16)});

    ref::Array wanted = ref::download(inputs[0]);
    for (ref::Real& x : wanted.values) x *= (1 + std::erf(x / std::sqrt(2.0L))) / 2;
    for (const Function& f : exact) {
        EXPECT_TRUE(ref::matches(f(inputs), wanted, 1e-5));
        if (is_ieee(device())) {
            EXPECT_TRUE(ref::matches(f(inputs), op_by_op(f, inputs)));
        }
    }
}

TEST_P(Recognition, WhatIsNearlyGeluKeepsItsOwnValues) {
    const Tensor x = normal_values(1, {200});
    const auto f = [&](double half, double one, double root) {
        return half * x * (one + erf(x / root));
    };
    const std::int64_t plans = stats().plans;
    for (const auto& [half, one, root] : {std::tuple(0.5, 1.0, std::sqrt(2.0)),
                                          {0.5, 1.0, 1.4142},
                                          {0.6, 1.0, std::sqrt(2.0)},
                                          {0.5, 1.0, std::sqrt(2.0)},
                                          {0.5, 2.0, std::sqrt(2.0)},
                                          {0.5, 1.0, 2.0}}) {
        const bool is_gelu = half == 0.5 && one == 1 && root == std::sqrt(2.0);
        EXPECT_EQ(is_found(f(half, one, root), "gelu"), is_gelu);
        ref::Array wanted = ref::download(x);
        for (ref::Real& y : wanted.values) y *= half * (one + std::erf(y / root));
        EXPECT_TRUE(ref::matches(f(half, one, root), wanted, 2e-6));
    }
    EXPECT_LE(stats().plans - plans, 2);

    const Tensor other = normal_values(2, {200});
    EXPECT_FALSE(is_found(0.5 * other * (1 + erf(x / std::sqrt(2.0))), "gelu"));
    const Tensor rounded = erf(x / std::sqrt(2.0)).astype(float16).astype(float32);
    EXPECT_FALSE(is_found(0.5 * x * (1 + rounded), "gelu"));
}

TEST_P(Recognition, LayerNorm) {
    const std::vector<Function> spellings = {
        [](const Inputs& x) { return written_layer_norm(x[0]) * x[1] + x[2]; },
        [](const Inputs& x) {
            const Tensor deviation = fu::std(x[0], -1, {.keepdims = true});
            return (x[0] - row_mean(x[0])) / sqrt(pow(deviation, 2) + 1e-5) * x[1] + x[2];
        },
        [](const Inputs& x) {
            return x[2] +
                   x[1] * (x[0] - row_mean(x[0])) / sqrt(var(x[0], -1, {.keepdims = true}) + 1e-5);
        },
        [](const Inputs& x) {
            const Tensor variance = mean(pow(x[0] - expand_dims(mean(x[0], -1), -1), 2), -1);
            return (x[0] - row_mean(x[0])) * (expand_dims(pow(1e-5 + variance, -0.5), -1) * x[1]) +
                   x[2];
        },
        [](const Inputs& x) {
            const Tensor centred = x[0] - sum(x[0], -1, keepdims) / 48;
            const Tensor variance = sum(square(centred), -1, keepdims) * (1.0 / 48);
            return centred * (1 / sqrt(variance + 1e-5)) * reshape(x[1], {1, 1, 48}) + x[2];
        },
        [](const Inputs& x) {
            const Tensor centre = row_mean(x[0]);
            const Tensor variance = maximum(0, row_mean(square(x[0])) - square(centre));
            return (x[0] - centre) * rsqrt(variance + 1e-5) * x[1] + x[2];
        }};
    const Function library = [](const Inputs& x) { return nn::layer_norm(x[0], x[1], x[2]); };
    const Inputs inputs = {normal_values(1, {2, 5, 48}), normal_values(2, {48}),
                           normal_values(3, {48})};
    expect_plan_of(library, spellings, inputs);
    expect_plan_of([](const Inputs& x) { return nn::layer_norm(x[0], {}, {}, {0.5}); },
                   {[](const Inputs& x) { return written_layer_norm(x[0], 0.5); }}, inputs);
    expect_plan_of(
        library, {[](const Inputs& x) {
            return (written_layer_norm(x[0].astype(float32)) * x[1] + x[2]).astype(float16);
        }},
        {normal_values(1, {2, 5, 48}, float16), normal_values(2, {48}, float16),
         normal_values(3, {48}, float16)});
    // Whatever varies by row stays outside.
    expect_found("layer_norm", true,
                 {[](const Inputs& x) { return written_layer_norm(x[0]) + x[0]; },
                  [](const Inputs& x) {
                      return sin(x[0]) * (x[0] - row_mean(x[0])) /
                             sqrt(var(x[0], -1, {.keepdims = true}));
                  }},
                 inputs);
}

TEST_P(Recognition, RmsNorm) {
    const Function library = [](const Inputs& x) { return nn::rms_norm(x[0], x[1], {1e-6}); };
    const Function widened = [](const Inputs& x) {
        const Tensor wide = x[0].astype(float32);
        return x[1] * (wide * rsqrt(row_mean(pow(wide, 2)) + 1e-6)).astype(x[0].dtype());
    };
    expect_plan_of(
        library,
        {widened, [](const Inputs& x) { return x[0] / sqrt(row_mean(x[0] * x[0]) + 1e-6) * x[1]; }},
        {normal_values(1, {7, 48}), normal_values(2, {48})});
    expect_plan_of(library, {widened},
                   {normal_values(1, {7, 48}, float16), normal_values(2, {48}, float16)});
}

TEST_P(Recognition, WhatIsNearlyANormStaysAsItIs) {
    const auto over = [](const Tensor& x, const Tensor& variance) {
        return (x - row_mean(x)) / sqrt(variance + 1e-5);
    };
    expect_found(
        "layer_norm", false,
        {[=](const Inputs& x) {
             return over(x[0], var(x[0], -1, {1, true}));
         },
         [=](const Inputs& x) { return over(x[0], var(x[1], -1, {.keepdims = true})); },
         [=](const Inputs& x) {
             return over(x[0], var(x[0], -1));
         },  // it is broadcast along the rows
         [=](const Inputs& x) { return over(x[0], var(x[0], 0, {.keepdims = true})); },
         [=](const Inputs& x) { return over(x[0], row_mean(square(x[0]))); },
         [=](const Inputs& x) {
             return over(x[0], sum(square(x[0] - row_mean(x[0])), -1, keepdims) / 11);
         },
         [](const Inputs& x) {
             return (x[0] - row_mean(x[0])) / (fu::std(x[0], -1, {.keepdims = true}) + 0.1);
         },
         [](const Inputs& x) {
             return (x[0] - row_mean(x[0])) * pow(var(x[0], -1, {.keepdims = true}), -0.25);
         },
         [](const Inputs& x) {
             const Tensor centre = row_mean(x[0]).astype(float16).astype(float32);
             return (x[0] - centre) / sqrt(row_mean(square(x[0] - centre)));
         }},
        {normal_values(1, {12, 12}), normal_values(2, {12, 12})});
}

TEST_P(Recognition, ANormWhoseSquaresOverflowIsStillZero) {
    if (!is_ieee(device())) GTEST_SKIP() << "the device promises nothing of an overflow";
    const Tensor x = ref::upload({float32, {1, 2}, {1e30L, -1e30L}});
    EXPECT_TRUE(is_found(written_layer_norm(x), "layer_norm"));
    EXPECT_TRUE(ref::matches(written_layer_norm(x), {float32, {1, 2}, {0, 0}}));
}

TEST_P(Recognition, Softmax) {
    const Inputs inputs = {normal_values(1, {9, 9})};
    expect_plan_of(
        [](const Inputs& x) { return softmax(x[0]); },
        {[](const Inputs& x) { return written_softmax(x[0]); },
         [](const Inputs& x) { return reciprocal(sum(exp(x[0]), -1, keepdims)) * exp(x[0]); },
         [](const Inputs& x) { return exp(x[0] - logsumexp(x[0], -1, keepdims)); },
         [](const Inputs& x) { return softmax(x[0] - max(x[0], -1, keepdims)); }},
        inputs);
    expect_plan_of([](const Inputs& x) { return softmax(x[0], 0); },
                   {[](const Inputs& x) { return exp(x[0]) / sum(exp(x[0]), 0); }}, inputs);
    expect_found("softmax", false,
                 {[](const Inputs& x) { return exp(x[0]) / sum(exp(x[0]), -1); },
                  [](const Inputs& x) { return exp(x[0]) / (1 + sum(exp(x[0]), -1, keepdims)); },
                  [](const Inputs& x) {
                      return exp(x[0] - max(x[0], -1, keepdims)) / sum(exp(x[0]), -1, keepdims);
                  }},
                 inputs);
}

TEST_P(Recognition, Attention) {
    const Function library = [](const Inputs& x) { return nn::attention(x[0], x[1], x[2]); };
    const std::vector<Function> spellings = {
        attention_on(std::identity()),
        [](const Inputs& x) {
            return matmul(exp(log_softmax(matrix_transpose(scores_of({x[1], x[0]})) / 4)), x[2]);
        },
        [](const Inputs& x) { return matmul(written_softmax(0.25 * scores_of(x)), x[2]); },
        [](const Inputs& x) {
            return matmul(softmax(matmul(x[0] * 0.5, matrix_transpose(x[1]) / 2).astype(float32))
                              .astype(x[2].dtype()),
                          x[2]);
        },
        [](const Inputs& x) {
            const Tensor scores = scores_of(x) / 4;
            const Tensor powers = exp(scores - max(scores, -1, keepdims));
            return matmul(powers, x[2]) / sum(powers, -1, keepdims);
        },
        [](const Inputs& x) {
            const Tensor scores = einsum("bhqd,bhkd->bhqk", {x[0] / 4, x[1]});
            return einsum("bhqk,bhkd->bhqd", {softmax(scores), x[2]});
        }};
    expect_plan_of(library, spellings, attention_inputs());
    expect_plan_of(library, spellings, attention_inputs(float16));
    // Too few queries for the kernel.
    for (const std::int64_t queries : {1, 12}) {
        const Inputs inputs = attention_inputs(float32, queries);
        for (const Function& written : spellings) {
            EXPECT_EQ(plan_of(written(inputs)).size(), plan_of(library(inputs)).size());
            expect_same_meaning(written, inputs);
        }
    }
}

TEST_P(Recognition, HeadsAreReadWhereTheyLie) {
    const auto heads = [](const Tensor& x) { return swapaxes(reshape(x, {2, 18, -1, 16}), 1, 2); };
    const auto merged = [](const Tensor& x) { return reshape(swapaxes(x, 1, 2), {2, 18, -1}); };
    const auto shared = [=](const Tensor& x) { return repeat(heads(x), 64 / x.shape(-1), 1); };
    const auto stacked = [=](const Tensor& x) { return reshape(shared(x), {8, 18, 16}); };
    const Function plain = attention_on(std::identity());
    for (const std::int64_t width : {64, 32, 16}) {
        expect_plan_of(
            [=](const Inputs& x) {
                return merged(nn::attention(heads(x[0]), heads(x[1]), heads(x[2])));
            },
            {[=](const Inputs& x) {
                 return merged(plain({heads(x[0]), shared(x[1]), shared(x[2])}));
             },
             [=](const Inputs& x) {
                 return merged(
                     reshape(plain({stacked(x[0]), stacked(x[1]), stacked(x[2])}), {2, 4, 18, 16}));
             }},
            {normal_values(1, {2, 18, 64}), normal_values(2, {2, 18, width}),
             normal_values(3, {2, 18, width})});
    }
    expect_found(
        "attention", true, {plain},
        {normal_values(1, {3, 18, 16}), normal_values(2, {20, 16}), normal_values(3, {20, 5})});
}

TEST_P(Recognition, CausalMasks) {
    using S = const Tensor&;
    const auto below = [](std::int64_t k = 2) { return tril(ones({18, 20}), k); };
    const Inputs inputs = attention_inputs(float32, 18, 20);
    expect_plan_of(
        [](const Inputs& x) { return nn::attention(x[0], x[1], x[2], {.is_causal = true}); },
        {attention_on([=](S s) { return where(below() == 0, minus_infinity, s); }),
         attention_on([=](S s) { return where(below(), s, -1e9); }),
         attention_on([=](S s) { return s + (1 - below()) * -1e10; }), attention_on([](S s) {
             return triu(full({18, 20}, minus_infinity), 3) + s;
         }),
         attention_on([](S s) {
             return where(expand_dims(arange(2, 20), 1) < arange(20), minus_infinity, s);
         })},
        inputs);
    expect_found("attention", true,
                 {attention_on([=](S s) { return where(below(0), s, minus_infinity); }),
                  attention_on([=](S s) { return where(below(), s, -3); }),
                  attention_on([=](S s) { return where(below(), -1e9, s); }),
                  attention_on([=](S s) { return s + (1 - below()) * -3; })},
                 inputs);
    // The first two queries see no key, and take the mean of the values.
    expect_found("attention", true, {attention_on([](S s) {
                     return where(tril(ones({20, 18}), -2), s, -1e9);
                 })},
                 attention_inputs(float32, 20, 18));
}

TEST_P(Recognition, GivenMasks) {
    using S = const Tensor&;
    const Tensor keep = stored(arange(18) < reshape(arange(9, 19, 9), {2, 1, 1, 1}));
    const Tensor bias = normal_values(4, {2, 18, 18});
    const auto library = [](const Tensor& mask) -> Function {
        return [=](const Inputs& x) { return nn::attention(x[0], x[1], x[2], {.mask = mask}); };
    };
    const Inputs inputs = attention_inputs();
    expect_plan_of(library(keep),
                   {attention_on([=](S s) { return where(keep, s, minus_infinity); }),
                    attention_on([=](S s) { return where(keep == 0, -1e4, s); }),
                    attention_on([=](S s) { return s + where(!keep, minus_infinity, 0.0); }),
                    [=](const Inputs& x) {
                        return matmul(softmax(where(keep, scores_of(x), -1e20) / 4), x[2]);
                    }},
                   inputs);
    expect_plan_of(library(bias), {attention_on([=](S s) { return bias + s; })}, inputs);
    expect_found(
        "attention", true,
        {attention_on([=](S s) { return where(keep, s - bias, minus_infinity); }),
         attention_on([=](S s) { return (s + bias) * 3 + (1 - keep.astype(float32)) * -1e9; }),
         attention_on([=](S s) {
             return where(tril(ones({18, 18})), s, minus_infinity) + bias;
         })},
        inputs);
}

TEST_P(Recognition, ARowThatIsWhollyMaskedKeepsItsMeaning) {
    const Tensor keep = stored(reshape(arange(18) != 5, {18, 1}) && arange(18) != 2);
    const Tensor bias = normal_values(4, {18, 18});
    std::vector<double> fills = {0, -1e4, -std::numeric_limits<float>::max()};
    if (is_ieee(device())) fills.push_back(minus_infinity);
    for (const double fill : fills) {
        const Function chosen = attention_on([=](const Tensor& s) { return where(keep, s, fill); });
        expect_found("attention", true, {chosen}, attention_inputs());
        if (fill != -std::numeric_limits<float>::max())
            expect_found("attention", true, {chosen}, attention_inputs(float16));
        EXPECT_EQ(any(isnan(chosen(attention_inputs()))).item<bool>(), std::isinf(fill));
        expect_same_meaning(
            attention_on([=](const Tensor& s) { return where(keep, s, fill) + bias; }),
            attention_inputs());
    }
    if (!is_ieee(device())) return;

    // The key that no query sees is NaN.
    Inputs inputs = attention_inputs();
    inputs[1] = stored(where(reshape(arange(18) == 2, {18, 1}), std::nan(""), inputs[1]));
    expect_found(
        "attention", true,
        {attention_on([=](const Tensor& s) { return where(keep, s + bias, minus_infinity); }),
         attention_on([=](const Tensor& s) { return s + where(keep, bias, minus_infinity); })},
        inputs);
}

TEST_P(Recognition, ANewTemperatureNeedsNoNewPlan) {
    const Inputs inputs = attention_inputs();
    const auto at = [](double t) { return attention_on([=](const Tensor& s) { return s / t; }); };
    expect_found("attention", true, {at(0.7)}, inputs);
    EXPECT_EQ(plan_of(at(0.7)(inputs)).size(), 1U);
    const std::int64_t plans = stats().plans;
    for (const double t : {0.8, 1.3, -2.0}) expect_same_meaning(at(t), inputs);
    EXPECT_EQ(stats().plans, plans);

    const auto jitted = jit([](const Inputs& x, const Tensor& t) {
        return attention_on([&](const Tensor& s) { return t * s; })(x);
    });
    for (const double t : {0.5, 2.0}) {
        EXPECT_EQ(count_launches([&] { return jitted(inputs, t); }), 1);
        EXPECT_TRUE(ref::matches(jitted(inputs, t), op_by_op(at(1 / t), inputs), 2e-5));
    }
    const Tensor learned = normal_values(5, {1});
    expect_found("attention", true, {attention_on([=](const Tensor& s) { return s * learned; })},
                 inputs);
}

TEST_P(Recognition, WhatIsNearlyAttentionStaysAsItIs) {
    using S = const Tensor&;
    expect_found(
        "attention", false,
        {[](const Inputs& x) { return matmul(softmax(scores_of(x), -2), x[2]); },
         [](const Inputs& x) { return matmul(matrix_transpose(softmax(scores_of(x))), x[2]); },
         [](const Inputs& x) {
             return matmul(softmax(scores_of(x)).astype(float16).astype(float32), x[2]);
         },
         [](const Inputs& x) {
             const Tensor weights = softmax(scores_of(x));
             return matmul(weights, x[2]) + max(weights, -1, keepdims);
         },
         [](const Inputs& x) {
             const Tensor weights = [&] {
                 const OptionsScope scope({.flush_subnormals = true});
                 return softmax(scores_of(x));
             }();
             return matmul(weights, x[2]);
         },
         attention_on([](S s) { return flip(s, -1); }),
         attention_on([](S s) { return s * flip(s, -1); })},
        attention_inputs());
}

TEST_P(Recognition, AnyElementwiseChangeOfTheScoresIsPartOfAttention) {
    using S = const Tensor&;
    expect_found(
        "attention", true,
        {attention_on([](S s) { return tanh(s); }), attention_on([](S s) { return 1 - s; }),
         attention_on([](S s) { return s * arange(18); }),
         attention_on([](S s) { return where(s > -1, s, -9); })},
        attention_inputs());
}

TEST_P(Recognition, ABlockRunsAsTheLibrarysUnderJitAndInAGraph) {
    const Tensor w = stored(normal_values(2, {32, 32}) / 6);
    const Tensor gain = normal_values(3, {32});
    const auto block = [=](bool is_written) {
        return [=](const Tensor& x) {
            const Tensor normal =
                is_written ? written_layer_norm(x) * gain : nn::layer_norm(x, gain);
            const Tensor h =
                swapaxes(reshape(matmul(normal, w), {x.dim(0), x.dim(1), 2, 16}), 1, 2);
            const auto causal = [&](const Tensor& s) {
                return where(tril(ones({x.dim(1), x.dim(1)}, bool_)), s, minus_infinity);
            };
            const Tensor mixed = is_written ? attention_on(causal)({h, h, h})
                                            : nn::attention(h, h, h, {.is_causal = true});
            const Tensor y = matmul(reshape(swapaxes(mixed, 1, 2), x.dims()), w);
            return is_written ? written_gelu(y) : nn::gelu(y);
        };
    };
    const Spec spec{{Dim("batch"), Dim("length"), 32}};
    const std::array graphs = {export_graph(block(false), spec), export_graph(block(true), spec)};
    for (const std::int64_t length : {17, 21, 22, 3}) {
        const Tensor x = normal_values(1, {2, length, 32});
        const ref::Array wanted = op_by_op([&](const Inputs&) { return block(true)(x); }, {});
        EXPECT_EQ(count_launches([&] { return jit(block(true))(x); }),
                  count_launches([&] { return jit(block(false))(x); }));
        EXPECT_EQ(count_launches([&] { return graphs[1]({x})[0]; }),
                  count_launches([&] { return graphs[0]({x})[0]; }));
        EXPECT_TRUE(ref::matches(jit(block(true))(x), wanted, 1e-4));
        EXPECT_TRUE(ref::matches(graphs[1]({x})[0], wanted, 1e-4));
        if (length > 16) {
            EXPECT_EQ(plan_of(block(true)(x)), plan_of(block(false)(x)));
        }
    }
}

TEST(RecognisedPlans, ServeAsManyLengthsAsTheLibrarys) {
    const Device device("check:cuda");
    const auto count_plans = [&](const std::function<Tensor(const Tensor&)>& f) {
        const std::int64_t before = stats().plans;
        for (std::int64_t length = 17; length < 28; ++length)
            eval(f(ref::upload({float32, {length, 4}, std::vector<ref::Real>(length * 4, 1)},
                               device)));
        return stats().plans - before;
    };
    const std::int64_t written = count_plans([](const Tensor& x) {
        const Tensor h = written_layer_norm(x);
        const Tensor scores = scores_of({h, h}) / 2;
        return written_gelu(
            matmul(written_softmax(where(tril(ones_like(scores)), scores, -1e9)), h));
    });
    const std::int64_t library = count_plans([](const Tensor& x) {
        const Tensor h = nn::layer_norm(x);
        return nn::gelu(nn::attention(h, h, h, {.is_causal = true}));
    });
    EXPECT_LE(written, library);
}

FUSILE_TEST_ON_EVERY_DEVICE(Recognition);

}  // namespace
}  // namespace fusile::testing
