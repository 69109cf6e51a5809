#include "functions.hpp"

#include <array>
#include <cmath>
#include <numbers>

namespace accuracy {
namespace {

constexpr Exact pi = std::numbers::pi_v<Exact>;

// erf is concave, so Newton's method climbs from 0 without passing the root.
Exact inverse_erf(Exact x) {
    const Exact size = std::fabs(x);
    if (!(size < 1)) return size == 1 ? x * HUGE_VALL : std::nanl("");
    Exact y = 0;
    for (Exact step = 1; step > y * 0x1p-40L; y += step) {
        step = (size < 0.5L ? size - std::erf(y) : std::erfc(y) - (1 - size)) * std::exp(y * y) *
               std::sqrt(pi) / 2;
    }
    return std::copysign(y, x);
}

Exact log_add_exp(Exact a, Exact b) {
    return a == b ? a + std::numbers::ln2_v<Exact>
                  : std::fmax(a, b) + std::log1p(std::exp(-std::fabs(a - b)));
}

}  // namespace

std::span<const UnaryFunction> unary_functions() {
    static constexpr auto functions = std::to_array<UnaryFunction>({
        {"sqrt", fu::sqrt, std::sqrt},
        {"rsqrt", fu::rsqrt, [](Exact x) { return 1 / std::sqrt(x); }},
        {"cbrt", fu::cbrt, std::cbrt},
        {"exp", fu::exp, std::exp},
        {"exp2", fu::exp2, std::exp2},
        {"exp10", fu::exp10, [](Exact x) { return std::pow(Exact{10}, x); }},
        {"expm1", fu::expm1, std::expm1},
        {"log", fu::log, std::log},
        {"log2", fu::log2, std::log2},
        {"log10", fu::log10, std::log10},
        {"log1p", fu::log1p, std::log1p},
        {"sigmoid", fu::sigmoid, [](Exact x) { return 1 / (1 + std::exp(-x)); }},
        {"sin", fu::sin, std::sin},
        {"cos", fu::cos, std::cos},
        {"tan", fu::tan, std::tan},
        {"asin", fu::asin, std::asin},
        {"acos", fu::acos, std::acos},
        {"atan", fu::atan, std::atan},
        {"sinh", fu::sinh, std::sinh},
        {"cosh", fu::cosh, std::cosh},
        {"tanh", fu::tanh, std::tanh},
        {"asinh", fu::asinh, std::asinh},
        {"acosh", fu::acosh, std::acosh},
        {"atanh", fu::atanh, std::atanh},
        {"erf", fu::erf, std::erf},
        {"erfc", fu::erfc, std::erfc},
        {"erfinv", fu::erfinv, inverse_erf},
        {"degrees", fu::degrees, [](Exact x) { return x * 180 / pi; }},
        {"radians", fu::radians, [](Exact x) { return x * pi / 180; }},
    });
    return functions;
}

std::span<const BinaryFunction> binary_functions() {
    static constexpr auto functions = std::to_array<BinaryFunction>({
        {"pow", fu::pow, std::pow},
        {"atan2", fu::atan2, std::atan2},
        {"hypot", fu::hypot, std::hypot},
        {"rhypot", fu::rhypot, [](Exact a, Exact b) { return 1 / std::hypot(a, b); }},
        {"logaddexp", fu::logaddexp, log_add_exp,
         [](Exact a, Exact b) { return std::fmax(std::fabs(std::fmax(a, b)), 1.0L); }},
    });
    return functions;
}

}  // namespace accuracy
