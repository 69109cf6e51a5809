// Prices options by Monte Carlo, and gets their sensitivities by differentiating the simulation.
// FUSILE_DEVICE chooses where it runs. It fails unless the European call agrees with Black and
// Scholes.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <numbers>

#include <fmt/core.h>

#include <fusile/fusile.hpp>

namespace fu = fusile;

namespace {

constexpr double spot = 100;
constexpr double volatility = 0.25;
constexpr double rate = 0.03;
constexpr double strike = 105;
constexpr double years = 1;

constexpr int steps = 52;
constexpr int paths = 1 << 15;
// Independent estimates, whose spread gives the error of their mean.
constexpr int batches = 32;

struct Market {
    fu::Tensor spot, volatility, rate;
    FUSILE_TREE(spot, volatility, rate)
};

struct Paths {
    fu::Tensor price, sum_of_prices;
    FUSILE_TREE(price, sum_of_prices)
};

enum class Payoff : std::uint8_t {
    european,  // on the last price
    asian,     // on the mean of the weekly prices
};

fu::Tensor value_of_call(const Market& market, const fu::Tensor& key, Payoff payoff) {
    const double interval = years / steps;
    const fu::Tensor drift = (market.rate - 0.5 * fu::square(market.volatility)) * interval;
    const fu::Tensor spread = market.volatility * std::sqrt(interval);
    const auto advance = [&](const Paths& now, const fu::Tensor& step) {
        const fu::Tensor shock = fu::random::normal(fu::random::fold_in(key, step), {paths});
        const fu::Tensor price = now.price * fu::exp(drift + spread * shock);
        return Paths{price, now.sum_of_prices + price};
    };
    const Paths start{fu::broadcast_to(market.spot, {paths}), fu::zeros({paths})};
    const Paths end = fu::scan(advance, start, steps, {.checkpoint = true});
    const fu::Tensor underlying = payoff == Payoff::asian ? end.sum_of_prices / steps : end.price;
    return fu::exp(-years * market.rate) * fu::mean(fu::relu(underlying - strike));
}

/// The price, and its derivatives by the spot, the volatility and the rate.
using Figures = std::array<double, 4>;

struct Estimate {
    Figures mean = {};
    Figures error = {};
};

Estimate simulate(Payoff payoff) {
    static const auto price_and_sensitivities = fu::jit(fu::value_and_grad(value_of_call));
    const Market market{fu::full({}, spot), fu::full({}, volatility), fu::full({}, rate)};
    std::vector<fu::Tensor> samples;
    for (const fu::Tensor& key : fu::random::split(fu::random::key(1), batches))
        samples.push_back(
            fu::stack(fu::tree::leaves(price_and_sensitivities(market, key, payoff))));
    const fu::Tensor all = fu::stack(samples);
    Estimate estimate;
    std::ranges::copy(fu::mean(all, 0).to_vector<double>(), estimate.mean.begin());
    std::ranges::copy((fu::std(all, 0, {.correction = 1}) / std::sqrt(batches)).to_vector<double>(),
                      estimate.error.begin());
    return estimate;
}

Figures black_scholes() {
    const auto normal_cdf = [](double x) { return 0.5 * std::erfc(-x / std::numbers::sqrt2); };
    const double deviation = volatility * std::sqrt(years);
    const double d1 = (std::log(spot / strike) + rate * years) / deviation + deviation / 2;
    const double paid = strike * std::exp(-rate * years) * normal_cdf(d1 - deviation);
    const double density = std::exp(-d1 * d1 / 2) / std::sqrt(2 * std::numbers::pi);
    return {spot * normal_cdf(d1) - paid, normal_cdf(d1), spot * density * std::sqrt(years),
            years * paid};
}

}  // namespace

int main() try {
    fmt::print(
        "Calls struck at {} on a spot of {}: {} paths of {} steps on {}, with standard errors\n\n",
        strike, spot, batches * paths, steps, fu::default_device().name());
    const Estimate asian = simulate(Payoff::asian);
    const Estimate european = simulate(Payoff::european);
    const Figures exact = black_scholes();
    fmt::print("{:6}{:>20}{:>20}{:>14}\n", "", "Asian", "European", "closed form");
    bool agrees = true;
    for (int i = 0; const char* name : {"price", "delta", "vega", "rho"}) {
        fmt::print("{:6}{:11.4f} ± {:.4f}{:11.4f} ± {:.4f}{:14.4f}\n", name, asian.mean[i],
                   asian.error[i], european.mean[i], european.error[i], exact[i]);
        agrees = agrees && std::abs(european.mean[i] - exact[i]) < 4 * european.error[i];
        ++i;
    }
    fmt::print("\nThe European call {} within four standard errors of the closed form.\n",
               agrees ? "is" : "is NOT");
    return agrees ? 0 : 1;
} catch (const std::exception& error) {
    std::fprintf(stderr, "option_pricing: %s\n", error.what());
    return 1;
}
