#include "kernel/special/samplers.hpp"

#include <numbers>

#include "kernel/special/series.hpp"
#include "kernel/special/special.hpp"

namespace fusile::lang::special {
namespace {

// Below this mean a count is drawn event by event, and from it on by rejection.
constexpr double many_events = 10;

// Between 0 and 1, and never either.
Expr fraction(Expr key, Expr counter, DType dtype) {
    const Expr bits = apply_op(ir::Op::threefry, {key, cast(counter, uint64)});
    const int kept = dtype == float64 ? 52 : 23;
    const Expr whole = cast(cast(bits >> (64 - kept), unsigned_like(dtype)), dtype);
    return (whole + 0.5) * (dtype == float64 ? 0x1p-52 : 0x1p-23);
}

// The logarithm of the Poisson distribution's mass, given also `mean - count`.
Expr log_of_mass(Expr count, Expr mean, Expr difference) {
    const Expr of_some = -deviance(count, mean, difference) - stirling_error(count) -
                         0.5 * log(2 * std::numbers::pi * count);
    return select(count > 0, of_some, -mean);
}

// The hat of Hoermann's transformed rejection (1993), around a mean with this fractional part.
struct Hat {
    Expr a;
    Expr b;
    Expr centre;
    Expr height;
    Expr squeeze;  // below which a draw from the middle needs no test
};

// Returns how far the count is from the whole part of the mean, since a float32 could not hold a
// large count itself.
Expr draw_under(const Hat& hat, Expr key, Expr is_wanted,
                const std::function<Expr(Expr offset)>& log_of_density) {
    const DType dtype = hat.b.dtype();
    const Variable offset(constant(0, dtype));
    iterate(is_wanted, int32, [&](Expr attempt) {
        const Expr u = fraction(key, 2 * attempt, dtype) - 0.5;
        const Expr v = fraction(key, 2 * attempt + 1, dtype);
        const Expr margin = 0.5 - abs(u);
        offset.set(floor((2 * hat.a / margin + hat.b) * u + hat.centre));
        const Variable is_accepted(margin >= 0.07 && v <= hat.squeeze);
        when(!is_accepted.get(), [&] {
            is_accepted.set(log(v * hat.height / (hat.a / (margin * margin) + hat.b)) <=
                            log_of_density(offset.get()));
        });
        return is_accepted.get();
    });
    return offset.get();
}

// How many of the waits fit into `span`.
Expr count_events(Expr key, Expr span, Expr is_wanted, const std::function<Expr(Expr)>& wait) {
    const Variable count(constant(0, int32));
    const Variable elapsed(number_like(0, span));
    iterate(is_wanted, int32, [&](Expr event) {
        count.set(event - 1);
        elapsed.set(elapsed.get() + wait(-log(fraction(key, event, span.dtype()))));
        return !(elapsed.get() <= span);
    });
    return cast(count.get(), int64);
}

}  // namespace

// Marsaglia and Tsang's method (2000). A shape below 1 is raised by 1, and the draw scaled down.
Expr draw_gamma(Expr key, Expr shape) {
    const DType dtype = shape.dtype();
    const Expr is_valid = shape > 0 && isfinite(shape);
    const Expr d = select(shape < 1, shape + 1, shape) - 1.0 / 3;
    const Variable draw(number_like(not_a_number, shape));
    iterate(is_valid, int32, [&](Expr attempt) {
        const Expr normal = std::numbers::sqrt2 *
                            apply_op(ir::Op::erfinv, {2 * fraction(key, 2 * attempt, dtype) - 1});
        const Expr t = normal / sqrt(9 * d);
        const Expr excess = d * t * (3 + t * (3 + t));
        draw.set(d * (1 + t) * (1 + t) * (1 + t));
        return t > -1 && log(fraction(key, 2 * attempt + 1, dtype)) <
                             0.5 * normal * normal - deviance(d, draw.get(), excess);
    });
    const Expr scale = exp(log(fraction(key, constant(0, int32), dtype)) / shape);
    return select(shape < 1, draw.get() * scale, draw.get());
}

Expr draw_poisson(Expr key, Expr rate) {
    const Expr is_valid = rate >= 0 && rate < 0x1p62;
    const Expr is_few = rate < many_events;
    const Expr few = count_events(key, rate, is_valid && is_few, [](Expr wait) { return wait; });

    const Expr whole = floor(rate);
    const Expr b = 0.931 + 2.53 * sqrt(rate);
    const Hat hat{-0.059 + 0.02483 * b, b, rate - whole + 0.43, 1.1239 + 1.1328 / (b - 3.4),
                  0.9277 - 3.6224 / (b - 2)};
    const Expr offset = draw_under(hat, key, is_valid && !is_few, [&](Expr k) {
        return select(whole + k < 0, -infinity, log_of_mass(whole + k, rate, (rate - whole) - k));
    });
    return select(is_valid, select(is_few, few, cast(whole, int64) + cast(offset, int64)), -1);
}

Expr draw_binomial(Expr key, Expr trials, Expr chance) {
    const Expr n = cast(trials, chance.dtype());
    const Expr is_valid = trials >= 0 && chance >= 0 && chance <= 1;
    const Expr p = minimum(chance, 1 - chance);
    const Expr mean = n * p;
    const Expr is_few = mean < many_events;
    const Expr few = count_events(key, n, is_valid && is_few && p > 0,
                                  [&](Expr wait) { return floor(wait / -log1p(-p)) + 1; });

    const Expr whole = floor(mean);
    const Expr part = fma(n, p, -whole);
    // The mass is in proportion to that of two Poisson counts, of the successes and the failures.
    const auto log_of_masses = [&](Expr k) {
        return log_of_mass(whole + k, mean, part - k) +
               log_of_mass(n - whole - k, n - mean, k - part);
    };
    const Expr at_mode = log_of_masses(floor(part + p));
    const Expr spread = sqrt(mean * (1 - p));
    const Expr b = 1.15 + 2.53 * spread;
    const Hat hat{-0.0873 + 0.0248 * b + 0.01 * p, b, part + 0.5, (2.83 + 5.1 / b) * spread,
                  0.92 - 4.2 / b};
    const Expr offset = draw_under(hat, key, is_valid && !is_few, [&](Expr k) {
        return select(whole + k < 0 || whole + k > n, -infinity, log_of_masses(k) - at_mode);
    });
    const Expr count = select(is_few, few, cast(whole, int64) + cast(offset, int64));
    return select(is_valid, select(chance > 0.5, trials - count, count), -1);
}

// By the inverse of the distribution function, on the side where that has its digits.
Expr draw_truncated_normal(Expr key, Expr lower, Expr upper) {
    const Expr is_mirrored = lower + upper < 0;
    const Expr near = select(is_mirrored, -upper, lower);
    const Expr far = select(is_mirrored, -lower, upper);
    const Expr u = fraction(key, constant(0, int32), lower.dtype());
    const Expr share = select(is_mirrored, u, 1 - u);
    const Variable draw(near);
    when(
        near < 4,
        [&] {
            const Expr beyond = ndtr(-far);
            draw.set(-ndtri(fma(share, ndtr(-near) - beyond, beyond)));
        },
        [&] {
            const Expr whole = log_of_tail(near);
            const Expr beyond = select(isinf(far), 0, exp(log_of_tail(far) - whole));
            draw.set(tail_with_log(whole + log(fma(share, 1 - beyond, beyond))));
        });
    const Expr clipped = apply_op(ir::Op::fmin, {apply_op(ir::Op::fmax, {draw.get(), near}), far});
    return select(lower <= upper, select(is_mirrored, -clipped, clipped), not_a_number);
}

}  // namespace fusile::lang::special
