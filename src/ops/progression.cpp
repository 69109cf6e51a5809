// The numbers are counted from the one nearest to zero, so that nothing cancels and a zero is
// exact. That one and the step are each the sum of two floats.

#include "ops/progression.hpp"

#include <algorithm>
#include <cmath>

#include <fusile/elementwise.hpp>

namespace fusile {
namespace {

struct TwoFloats {
    TwoFloats(long double value, DType dtype)
        : high(Number::from(static_cast<double>(value), dtype).as_double()),
          low(std::isfinite(high) ? static_cast<double>(value - high) : 0) {}

    double high;
    double low;
};

}  // namespace

Tensor progression(const Call& call, const std::function<long double(std::int64_t)>& exact,
                   long double step, std::int64_t count, DType dtype, Device device) {
    const long double crossing = std::round(-exact(0) / step);
    const auto nearest = static_cast<std::int64_t>(
        crossing > 0 ? std::min<long double>(crossing, std::max<std::int64_t>(count - 1, 0)) : 0);
    const TwoFloats origin(exact(nearest), dtype);
    const TwoFloats stride(count > 1 ? step : 0, dtype);
    const Tensor steps =
        call.cast(call.iota(position_dtype(count), {count}, device) - nearest, dtype);
    if (origin.low == 0 && stride.low == 0) return fma(steps, stride.high, origin.high);

    // Knuth's two-sum gives what the sum lost in rounding, and `fma` what the product did.
    const Tensor product = steps * stride.high;
    const Tensor rounded = product + origin.high;
    const Tensor kept = rounded - product;
    const Tensor lost = (product - (rounded - kept)) + (origin.high - kept);
    const Tensor rest =
        lost + fma(steps, stride.high, -product) + fma(steps, stride.low, origin.low);
    return where(isfinite(rounded), rounded + rest, rounded);
}

}  // namespace fusile
