// Draws from distributions that have parameters, or that are made from uniform draws.

#include <fusile/creation.hpp>
#include <fusile/custom_rules.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/grad.hpp>
#include <fusile/random.hpp>
#include <fusile/special.hpp>

#include "api/tracing.hpp"
#include "base/types/error.hpp"
#include "kernel/special/samplers.hpp"
#include "ops/formulas.hpp"
#include "ops/table/op.hpp"

namespace fusile::random {
namespace {

using Exprs = std::span<const lang::Expr>;

lang::Expr gamma_draw(Exprs x) { return lang::special::draw_gamma(x[0], x[1]); }
lang::Expr poisson_draw(Exprs x) { return lang::special::draw_poisson(x[0], x[1]); }
lang::Expr binomial_draw(Exprs x) { return lang::special::draw_binomial(x[0], x[1], x[2]); }
lang::Expr truncated_draw(Exprs x) {
    return lang::special::draw_truncated_normal(x[0], x[1], x[2]);
}

// A draw moves with its shape so that its quantile stays the same (Figurnov and others, 2018).
Tensor slope_of_gamma_draw(const Tensor& shape, const Tensor& draw) {
    const auto by_shape = [&](const Tensor& a) { return gammainc(a, draw); };
    const auto by_draw = [&](const Tensor& x) { return gammainc(shape, x); };
    const Tensor one = ones_like(draw);
    return where(draw == 0, 0, -jvp(by_shape, shape, one).second / jvp(by_draw, draw, one).second);
}

Tensor gamma_in_steps(const Application& x) {
    if (!awaits_transform({&x[1], 1})) return by_formula<gamma_draw>(x);
    const auto draw = [](const Tensor& keys, const Tensor& shape) {
        return map_formula({"gamma", keys}, gamma_draw, std::array{keys, shape});
    };
    const auto rule = [](const Tensor& /*keys*/, const Tensor& shape, const Tensor& result,
                         const Tensor& /*dkeys*/, const Tensor& tangent) {
        return tangent * slope_of_gamma_draw(shape, result);
    };
    return custom_jvp(draw, rule)(x[0], x[1]);
}

graph::TensorType float_draws(const Application& x) { return type_of_formula(x, {uint64}); }

template <DType... leading>
graph::TensorType counts(const Application& x) {
    return {int64, type_of_formula(x, {leading...}).shape};
}

// The first operand of each has a key for each draw.
const auto& gamma_op = graph::define_composite({.name = "random.gamma",
                                                .least_operands = 2,
                                                .result_type = float_draws,
                                                .decompose = gamma_in_steps});
const auto& poisson_op = graph::define_composite({.name = "random.poisson",
                                                  .least_operands = 2,
                                                  .result_type = counts<uint64>,
                                                  .decompose = by_formula<poisson_draw>});
const auto& binomial_op = graph::define_composite({.name = "random.binomial",
                                                   .least_operands = 3,
                                                   .result_type = counts<uint64, int64>,
                                                   .decompose = by_formula<binomial_draw>});
const auto& truncated_op = graph::define_composite({.name = "random.truncated_normal",
                                                    .least_operands = 3,
                                                    .result_type = float_draws,
                                                    .decompose = by_formula<truncated_draw>});

/// The keys of some draws, and the dtype of their parameters.
class Draws {
public:
    Draws(const Call& call, const Operand& key, Operands parameters,
          const std::optional<Dims>& shape)
        : call_(call) {
        Dims common;
        for (const Operand* x : parameters) {
            if (!x->number())
                common = broadcast_shapes(call.op(), common, x->tensor(call.op()).dims());
        }
        keys = bits(key, shape.value_or(common), uint64);
        require_broadcasts_to(call, common, keys.dims());
        dtype = as_float(common_dtype(call, parameters));
        require_kind(call, ir::Domain::floats, dtype);
    }

    Tensor parameter(const Operand& x) const { return parameter(x, widened(dtype)); }
    Tensor parameter(const Operand& x, DType as) const {
        return conform(call_, x, as, {keys.device(), keys.dims()});
    }

    /// A parameter that is a number can be refused at once.
    void require(const Operand& x, bool (*is_valid)(double), const char* wanted) const {
        if (!x.number()) return;
        const double value = Number::from(*x.number(), float64).as_double();
        if (!is_valid(value)) fail<ValueError>("{}: {} is not {}", call_.op(), value, wanted);
    }

    Tensor keys;
    DType dtype = float32;

private:
    const Call& call_;
};

}  // namespace

Tensor exponential(const Operand& key, const Dims& shape, DType dtype) {
    const Call call("exponential", key);
    require_kind(call, ir::Domain::floats, dtype);
    return astype(-log1p(-uniform(key, shape, {.dtype = widened(dtype)})), dtype);
}

Tensor gamma(const Operand& key, const Operand& a, const std::optional<Dims>& shape) {
    const Call call("gamma", key);
    const Draws draws(call, key, {&a}, shape);
    draws.require(
        a, [](double x) { return x > 0; }, "a positive shape");
    return call.cast(add_composite(call, {&gamma_op}, std::array{draws.keys, draws.parameter(a)}),
                     draws.dtype);
}

Tensor poisson(const Operand& key, const Operand& rate, const std::optional<Dims>& shape) {
    const Call call("poisson", key);
    const Draws draws(call, key, {&rate}, shape);
    draws.require(
        rate, [](double x) { return x >= 0 && x < 0x1p62; }, "a rate from 0 up to 2^62");
    return add_composite(call, {&poisson_op}, std::array{draws.keys, draws.parameter(rate)});
}

Tensor binomial(const Operand& key, const Operand& trials, const Operand& chance,
                const std::optional<Dims>& shape) {
    const Call call("binomial", key);
    require_kind(call, ir::Domain::integers, common_dtype(call, {&trials}));
    const Draws draws(call, key, {&trials, &chance}, shape);
    draws.require(
        trials, [](double x) { return x >= 0; }, "a number of trials");
    draws.require(
        chance, [](double x) { return x >= 0 && x <= 1; }, "a chance from 0 to 1");
    return add_composite(
        call, {&binomial_op},
        std::array{draws.keys, draws.parameter(trials, int64), draws.parameter(chance)});
}

Tensor truncated_normal(const Operand& key, const Operand& lower, const Operand& upper,
                        const std::optional<Dims>& shape) {
    const Call call("truncated_normal", key);
    const Draws draws(call, key, {&lower, &upper}, shape);
    const std::array operands = {draws.keys, draws.parameter(lower), draws.parameter(upper)};
    return call.cast(add_composite(call, {&truncated_op}, operands), draws.dtype);
}

FUSILE_OP(random::exponential, "key, shape=(), dtype=None", "Exponential floats with mean 1.");
FUSILE_OP(random::gamma, "key, a, shape=None", "Gamma floats with mean and variance `a`.");
FUSILE_OP(random::poisson, "key, rate, shape=None", "Poisson counts with mean `rate`.");
FUSILE_OP(random::binomial, "key, trials, chance, shape=None",
          "The successes among so many trials.");
FUSILE_OP(random::truncated_normal, "key, lower, upper, shape=None",
          "Standard normal floats that lie between the bounds.");

}  // namespace fusile::random
