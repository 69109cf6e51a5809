#include "measure.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "samples.hpp"

namespace accuracy {
namespace {

constexpr double wrong = std::numeric_limits<double>::infinity();

template <class T>
double error_in_ulps(T actual, Exact exact, Exact scale) {
    using Limits = std::numeric_limits<T>;
    if (std::isnan(exact) || std::isnan(actual))
        return std::isnan(exact) == std::isnan(actual) ? 0 : wrong;
    if (scale == exact && std::signbit(actual) != std::signbit(exact)) return wrong;
    if (std::isinf(exact) || scale == 0) return actual == exact ? 0 : wrong;
    // An overflow counts as the first number that is too large.
    const Exact limit = std::ldexp(Exact{1}, Limits::max_exponent);
    const int exponent =
        std::clamp(std::ilogb(scale), Limits::min_exponent - 1, Limits::max_exponent - 1);
    const Exact miss = std::clamp<Exact>(actual, -limit, limit) - std::clamp(exact, -limit, limit);
    return static_cast<double>(std::ldexp(std::fabs(miss), Limits::digits - 1 - exponent));
}

template <class T>
bool is_subnormal(Exact x) {
    return x != 0 && std::fabs(x) < std::numeric_limits<T>::min();
}

}  // namespace

template <class T>
Errors measure_sample(fu::Device device, int count, bool keeps_subnormals) {
    const auto on_device = [&](const std::vector<T>& values) {
        return fu::tensor(values, {std::ssize(values)}, device);
    };
    const std::vector<T> x = unary_sample<T>(count);
    const auto [a, b] = binary_sample<T>(count);
    const std::vector<fu::Tensor> arguments = {on_device(x), on_device(a), on_device(b)};
    std::vector<fu::Tensor> results;
    for (const UnaryFunction& function : unary_functions())
        results.push_back(function.on_device(arguments[0]));
    for (const BinaryFunction& function : binary_functions())
        results.push_back(function.on_device(arguments[1], arguments[2]));
    fu::eval(results);  // in few kernels

    Errors errors;
    const auto note = [&](Worst& worst, T first, T second, T actual, Exact exact, Exact scale) {
        if (!keeps_subnormals &&
            (is_subnormal<T>(first) || is_subnormal<T>(second) || is_subnormal<T>(exact)))
            return;
        if (const double ulps = error_in_ulps(actual, exact, scale); ulps > worst.ulps)
            worst = {ulps, first, second};
    };
    auto result = results.begin();
    for (const UnaryFunction& function : unary_functions()) {
        const std::vector<T> actual = result++->template to_vector<T>();
        for (std::size_t i = 0; i < x.size(); ++i) {
            const Exact exact = function.exact(x[i]);
            note(errors[function.name], x[i], 0, actual[i], exact, exact);
        }
    }
    for (const BinaryFunction& function : binary_functions()) {
        const std::vector<T> actual = result++->template to_vector<T>();
        for (std::size_t i = 0; i < a.size(); ++i) {
            const Exact exact = function.exact(a[i], b[i]);
            note(errors[function.name], a[i], b[i], actual[i], exact,
                 function.largest_term ? function.largest_term(a[i], b[i]) : exact);
        }
    }
    return errors;
}

template Errors measure_sample<float>(fu::Device, int, bool);
template Errors measure_sample<double>(fu::Device, int, bool);

// `error_in_ulps` again, as one fused reduction for each function.
Errors measure_every_float32(fu::Device device) {
    constexpr std::int64_t piece = 1 << 28;
    constexpr std::uint64_t exponent_field = 0x7ffULL << 52;
    Errors errors;
    for (const UnaryFunction& function : unary_functions()) {
        Worst& worst = errors[function.name];
        for (std::int64_t first = 0; first < 1LL << 32; first += piece) {
            const fu::Tensor x =
                fu::bitcast(fu::arange(first, first + piece, 1, fu::uint32, device), fu::float32);
            const fu::Tensor actual = function.on_device(x).astype(fu::float64);
            const fu::Tensor exact = function.on_device(x.astype(fu::float64));
            const fu::Tensor binade =
                fu::bitcast(fu::bitcast(exact, fu::uint64) & exponent_field, fu::float64);
            const fu::Tensor miss =
                fu::clip(actual, -0x1p128, 0x1p128) - fu::clip(exact, -0x1p128, 0x1p128);
            const fu::Tensor ulps = fu::abs(miss) * 0x1p23 / fu::clip(binade, 0x1p-126, 0x1p127);
            const fu::Tensor is_alike =
                fu::signbit(actual) == fu::signbit(exact) && !fu::isnan(actual);
            const fu::Tensor error =
                fu::where(fu::isnan(exact) && fu::isnan(actual), 0,
                          fu::where(is_alike && !fu::isnan(exact), ulps, wrong));
            const fu::Tensor largest = fu::max(error);
            const fu::Tensor place = fu::argmax(error);
            fu::eval(largest, place);
            if (largest.item<double>() <= worst.ulps) continue;
            worst = {largest.item<double>(), std::bit_cast<float>(static_cast<std::uint32_t>(
                                                 first + place.item<std::int64_t>()))};
        }
    }
    return errors;
}

}  // namespace accuracy
