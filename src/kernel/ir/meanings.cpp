#include "kernel/ir/meanings.hpp"

#include <cmath>
#include <limits>
#include <numbers>

namespace fusile::ir {

Wide wrapping_product(Wide a, Wide b) {
    __extension__ using Unsigned = unsigned __int128;
    return static_cast<Wide>(static_cast<Unsigned>(a) * static_cast<Unsigned>(b));
}

Wide integer_remainder(Wide a, Wide b) { return b == 0 ? 0 : (a % b + b) % b; }

Wide integer_power(Wide base, Wide exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    Wide power = 1;
    for (; exponent != 0; exponent /= 2, base = wrapping_product(base, base)) {
        if (exponent % 2 != 0) power = wrapping_product(power, base);
    }
    return power;
}

// Newton's method on the logarithm of erfc, which is concave, so it converges from any start.
double inverse_erf(double x) {
    using Limits = std::numeric_limits<double>;
    const long double size = std::fabs(x);
    if (!(size < 1)) return size == 1 ? x * Limits::infinity() : Limits::quiet_NaN();
    long double y = std::sqrt(-std::log1p(-size * size));
    for (int step = 0; step < 5; ++step) {
        const long double tail = std::erfc(y);
        const long double excess = size < 0.5 ? size - std::erf(y) : tail - (1 - size);
        y += std::log1p(excess / (1 - size)) * tail * std::exp(y * y) /
             (2 * std::numbers::inv_sqrtpi_v<long double>);
    }
    return std::copysign(static_cast<double>(y), x);
}

double log_of_exp_sum(double a, double b) {
    if (a == b) return a + std::numbers::ln2;
    return std::fmax(a, b) + std::log1p(std::exp(-std::fabs(a - b)));
}

double logistic(double x) { return static_cast<double>(1 / (1 + std::exp(-1.0L * x))); }

double reciprocal_hypot(double a, double b) {
    return static_cast<double>(1 / std::hypot(1.0L * a, 1.0L * b));
}

}  // namespace fusile::ir
