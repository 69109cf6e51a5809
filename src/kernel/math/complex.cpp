// The square root, tanh and the inverse functions follow Kahan, "Branch Cuts for Complex Elementary
// Functions" (1987).
#include "kernel/math/complex.hpp"

#include <numbers>

#include "kernel/math/pieces.hpp"

namespace fusile::lang {
namespace {

using math::infinity;
using math::not_a_number;
using std::numbers::ln2;

constexpr double quarter_turn = std::numbers::pi / 2;
// Past this magnitude, 1 is negligible beside z^2.
constexpr double remote = 0x1p28;

Expr is_zero(const Complex& z) { return z.real == 0 && z.imag == 0; }
Expr exceeds(const Complex& z, double size) { return abs(z.real) > size || abs(z.imag) > size; }

// Scales a number by an even power of two, to keep its magnitude well inside the normal floats.
struct Centred {
    explicit Centred(const Complex& z) {
        const double limit = z.real.dtype() == float32 ? 0x1p100 : 0x1p900;
        const auto choose = [&](double if_large, double if_small, double otherwise) {
            return select(
                exceeds(z, limit), if_large,
                select(exceeds(z, 1 / limit), constant(otherwise, z.real.dtype()), if_small));
        };
        value = z * choose(0x1p-60, 0x1p60, 1);
        root_of_scale = choose(0x1p30, 0x1p-30, 1);
        log_of_scale = choose(60 * ln2, -60 * ln2, 0);
    }

    Complex value = {0, 0};
    Expr root_of_scale = 0;
    Expr log_of_scale = 0;
};

// Holds e^x as two factors, so that it does not overflow unless its product with a sine does.
struct Growth {
    explicit Growth(Expr x) : is_split(x > (x.dtype() == float32 ? 88 : 709)) {
        first = exp(select(is_split, x * 0.5, x));
    }
    Expr times(Expr factor) const { return first * factor * select(is_split, first, 1); }

    Expr is_split;
    Expr first = 0;
};

// Returns (sinh(x) * a, cosh(x) * b).
Complex hyperbolic_products(Expr x, Expr a, Expr b) {
    const Growth growth(abs(x));
    return select(growth.is_split, {growth.times(copysign(0.5, x) * a), growth.times(b * 0.5)},
                  {sinh(x) * a, cosh(x) * b});
}

// Raises to a whole power by repeated squaring. The exponent's magnitude must be below 2^bits.
Complex whole_power(Complex base, Expr exponent, int bits) {
    const Complex one = {constant(1, exponent.dtype()), constant(0, exponent.dtype())};
    const Expr count = cast(abs(exponent), int32);
    Complex power = select((count & 1) != 0, base, one);
    for (int bit = 1; bit < bits; ++bit) {
        base = base * base;
        power = select((count & 1 << bit) != 0, power * base, power);
    }
    return select(exponent < 0, one / power, power);
}

}  // namespace

// This is Smith's method, which avoids overflow because it squares nothing.
Complex operator/(const Complex& a, const Complex& b) {
    const Expr is_wide = abs(b.real) >= abs(b.imag);
    const Complex x = select(is_wide, a, {a.imag, -a.real});
    const Complex y = select(is_wide, b, {b.imag, -b.real});
    const Expr slope = y.imag / y.real;
    const Expr length = y.real + y.imag * slope;
    const Complex top = select(is_zero(b), a, {x.real + x.imag * slope, x.imag - x.real * slope});
    const Expr bottom = select(is_zero(b), 0, length);
    return {top.real / bottom, top.imag / bottom};
}

Complex fma(const Complex& a, const Complex& b, const Complex& c) {
    return {fma(a.real, b.real, fma(-a.imag, b.imag, c.real)),
            fma(a.real, b.imag, fma(a.imag, b.real, c.imag))};
}

Complex sign(const Complex& z) {
    const auto [x, y] = Centred(z).value;
    const Expr length = hypot(x, y);
    return select(is_zero(z), {0, 0}, {x / length, y / length});
}

Complex sqrt(const Complex& z) {
    const Centred centred(z);
    const auto [x, y] = centred.value;
    const Expr greater = sqrt((abs(x) + hypot(x, y)) * 0.5) * centred.root_of_scale;
    const Expr lesser = select(is_zero(z), 0, abs(z.imag) / (greater * 2));
    const Complex root = select(x < 0, {lesser, greater}, {greater, lesser});
    return select(isinf(y), {infinity, y}, {root.real, copysign(root.imag, y)});
}

Complex pow(const Complex& base, const Complex& exponent) {
    constexpr int whole_bits = 6;
    const Expr is_small_and_whole = exponent.imag == 0 && rint(exponent.real) == exponent.real &&
                                    abs(exponent.real) < (1 << whole_bits);
    const Complex general =
        select(is_zero(base) && exponent.real > 0, {0, 0}, exp(exponent * log(base)));
    return select(is_small_and_whole, whole_power(base, exponent.real, whole_bits), general);
}

Complex exp(const Complex& z) {
    const auto [x, y] = z;
    const Growth growth(x);
    const Complex usual = {growth.times(cos(y)), select(y == 0, y, growth.times(sin(y)))};
    return select(isinf(x) && !isfinite(y),
                  {growth.first, select(x < 0, growth.first, not_a_number)}, usual);
}

Complex expm1(const Complex& z) {
    const auto [x, y] = z;
    const Complex growth = exp(z);
    const Expr half_sine = sin(y * 0.5);
    const Expr near = fma(expm1(x), cos(y), -2 * half_sine * half_sine);
    return {select(abs(x) < 1, select(is_zero(z), 0, near), growth.real - 1), growth.imag};
}

Complex log(const Complex& z) {
    const Centred centred(z);
    const Expr greater = maximum(abs(z.real), abs(z.imag));
    const Expr lesser = minimum(abs(z.real), abs(z.imag));
    const Expr near_circle = log1p(fma(greater - 1, greater + 1, lesser * lesser)) * 0.5;
    const Expr elsewhere =
        log(hypot(centred.value.real, centred.value.imag)) + centred.log_of_scale;
    return {select(greater > 0.5 && greater < 2, near_circle, elsewhere), atan2(z.imag, z.real)};
}

Complex log1p(const Complex& z) {
    const auto [x, y] = z;
    const Complex far = log({x + 1, y});
    return {select(abs(x) < 0.5 && abs(y) < 0.5, log1p(fma(x, x + 2, y * y)) * 0.5, far.real),
            far.imag};
}

Complex sinh(const Complex& z) {
    const auto [x, y] = z;
    const Complex usual = hyperbolic_products(x, cos(y), sin(y));
    return {select((x == 0 || isinf(x)) && !isfinite(y), x, usual.real),
            select(y == 0, y, usual.imag)};
}

Complex cosh(const Complex& z) {
    const auto [x, y] = z;
    const Complex usual = mirrored(hyperbolic_products(x, sin(y), cos(y)));
    const Expr imag = select(x == 0 && !isfinite(y), x, usual.imag);
    return {select(isinf(x) && !isfinite(y), infinity, usual.real),
            select(y == 0, y * copysign(1, x), imag)};
}

Complex tanh(const Complex& z) {
    constexpr double saturates = 20;
    const auto [x, y] = z;
    const Expr t = tan(y);
    const Expr s = sinh(x);
    const Expr b = fma(t, t, 1);
    const Expr bottom = fma(b * s, s, 1);
    const Expr fading =
        select(isinf(x) && !isfinite(y), copysign(0, y), 4 * t / b * exp(-2 * abs(x)));
    const Complex result =
        select(abs(x) > saturates && (isinf(x) || isfinite(y)), {copysign(1, x), fading},
               {b * sqrt(fma(s, s, 1)) * s / bottom, t / bottom});
    return {select(x == 0, x, result.real), select(y == 0, y, result.imag)};
}

Complex asin(const Complex& z) {
    const auto [x, y] = z;
    const Complex a = sqrt(Complex{1 - x, -y});
    const Complex b = sqrt(Complex{1 + x, y});
    const Expr is_remote = exceeds(z, remote);
    const Expr angle = atan2(x, select(is_remote, abs(y), abs(a.real * b.real - a.imag * b.imag)));
    const Expr height =
        select(is_remote, log(z).real + ln2, asinh(a.real * b.imag - a.imag * b.real));
    return {select(x == 0, x, angle), copysign(height, y)};
}

Complex acos(const Complex& z) {
    const auto [x, y] = z;
    const Expr near = atan2(sqrt(Complex{1 - x, -y}).real, sqrt(Complex{1 + x, y}).real) * 2;
    return {select(x == 0, quarter_turn, select(exceeds(z, remote), atan2(abs(y), x), near)),
            -asin(z).imag};
}

Complex atanh(const Complex& z) {
    const Expr x = abs(z.real);
    const Expr y = z.imag;
    // At the pole the squares below would underflow.
    const Expr beside_pole = (ln2 - log(abs(y))) * 0.5;
    const Expr usual = log1p(4 * x / fma(1 - x, 1 - x, y * y)) * 0.25;
    const Complex near = {select(x == 1 && abs(y) < 1 / remote, beside_pole, usual),
                          atan2(y * 2, (1 - x) * (1 + x) - y * y) * 0.5};
    const Expr half_length = hypot(x * 0.5, y * 0.5);
    const Complex far = {select(isinf(half_length), 0, x * 0.25 / half_length / half_length),
                         select(isnan(y), y, copysign(quarter_turn, y))};
    const Complex result = select(exceeds(z, remote) && !isnan(half_length), far, near);
    return {copysign(select(x == 0, x, result.real), z.real), result.imag};
}

}  // namespace fusile::lang
