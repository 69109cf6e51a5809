// The primitive takes complex numbers and lengths with small prime factors. Other lengths go by
// Bluestein's convolution, and real signals are packed into complex ones of half the length. Both
// are elementwise ops around the primitive, so they fuse with their neighbours.

#include "ops/fourier.hpp"

#include <cmath>
#include <functional>

#include <fusile/creation.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/joining.hpp>
#include <fusile/views.hpp>

#include "api/promotion.hpp"
#include "base/types/error.hpp"
#include "kernel/dsl/function.hpp"
#include "ops/composite.hpp"
#include "ops/gathering.hpp"
#include "schedule/templates/butterflies.hpp"
#include "schedule/templates/fft_pass.hpp"

namespace fusile {
namespace {

// `exp(-2 pi i steps(k) / n)` for each `k` below `count`. The steps must be from 0 up to `n`.
Tensor roots_of_unity(const Call& call, const Tensor& like, std::int64_t count, std::int64_t n,
                      const std::function<lang::Expr(lang::Expr)>& steps = std::identity()) {
    const auto function = lang::trace_function({position_dtype(count)}, [&](auto k) {
        const auto [real, imag] = schedule::root_of_unity(steps(k[0]), n, real_like(like.dtype()));
        return std::vector{real, imag};
    });
    const Tensor places = call.iota(function->parameters[0], {count}, like.device());
    const auto part = [&](int result) {
        return call.add(graph::Map{function, result}, {&places, 1},
                        {{function->results[result], places.dims()}});
    };
    return complex(part(0), part(1));
}

// Part by part, since a complex product would make NaN of an infinity.
Tensor divided(const Tensor& x, double divisor) {
    return divisor == 1 ? x : complex(real(x) / divisor, imag(x) / divisor);
}

double divisor_of(const Application& x, std::int64_t n) {
    const double power = x.get<double>("power");
    return power == 0.5 ? std::sqrt(static_cast<double>(n))
                        : std::pow(static_cast<double>(n), power);
}

// `x` is (outer, length, inner).
Tensor by_convolution(const Call& call, const Tensor& x, const graph::Fft& fft) {
    const std::int64_t n = x.dim(1).value();
    const std::int64_t length = fast_fft_length(2 * n - 1);
    const auto squared_distance = [&](lang::Expr k) {
        const lang::Expr distance =
            cast(minimum(k, length - k), position_dtype(length / 2 * (length / 2)));
        return distance * distance % (2 * n);
    };
    const Tensor roots =
        call.reshape(roots_of_unity(call, x, length, 2 * n, squared_distance), {1, length, 1});
    const Tensor whole_chirp = fft.is_inverse ? conj(roots) : roots;
    const Tensor chirp = narrow(whole_chirp, 1, 0, n);
    const auto transform = [&](const Tensor& signal, const graph::Fft& how = {}) {
        return call.add(how, {&signal, 1}, {{signal.dtype(), signal.dims()}});
    };
    const Tensor product =
        transform(pad(x * chirp, {{}, {0, length - n}, {}})) * transform(conj(whole_chirp));
    return narrow(transform(product, {true, fft.divisor * static_cast<double>(length)}), 1, 0, n) *
           chirp;
}

graph::TensorType spectrum_type(const Application& x) {
    const std::int64_t axis = x.get<std::int64_t>("axis");
    if (axis >= 0 || axis < -x[0].ndim())
        fail<ShapeError>("{}: shape {} has no axis {} from its end", x.call.op(),
                         format_shape(x[0].dims()), axis);
    require_dtype(x.call, x[0], complex_like(as_float(x[0].dtype())));
    return {x[0].dtype(), x[0].dims()};
}

Tensor complex_fft_in_steps(const Application& x) {
    const std::span<const Dim> shape = x[0].dims();
    const std::size_t axis = shape.size() + x.get<std::int64_t>("axis");
    if (is_empty(x[0]) || shape[axis].value() == 1) return x[0];
    const std::int64_t n = shape[axis].value();
    const Tensor lines = x.call.reshape(
        x[0], {element_count(shape.first(axis)), n, element_count(shape.subspan(axis + 1))});
    const graph::Fft fft{x.get<bool>("is_inverse"), divisor_of(x, n)};
    return x.call.reshape(graph::has_small_factors(n)
                              ? x.call.add(fft, {&lines, 1}, {{lines.dtype(), lines.dims()}})
                              : by_convolution(x.call, lines, fft),
                          x[0].dims());
}

// It is linear, and its matrix is symmetric.
Tensor fft_tangent(const Application& x, const Tensor& /*result*/,
                   std::span<const Tensor> tangents) {
    return add_composite(x.call, x.composite, tangents);
}

std::vector<Tensor> fft_cotangents(const Application& x, const Tensor& /*result*/,
                                   const Tensor& cotangent) {
    return {add_composite(x.call, x.composite, {&cotangent, 1})};
}

bool reads_pairs_in_place(const Application& x, std::int64_t half) {
    return x.target != nullptr && half > 1 && graph::has_small_factors(half);
}

Tensor in_pairs(const Application& x, std::int64_t half) {
    return x.call.reshape(x[0], {element_count(with_last(x[0].dims(), 1, {})), half, 2});
}

// The even elements are the real parts, and the odd ones the imaginary parts.
Tensor fft_of_pairs(const Application& x, std::int64_t half) {
    const Dims shape = with_last(x[0].dims(), 1, {half});
    if (!reads_pairs_in_place(x, half)) {
        const std::vector<Tensor> parts =
            unstack(x.call.reshape(x[0], with_last(x[0].dims(), 1, {half, 2})), -1);
        return complex_fft(x.call, complex(parts[0], parts[1]), -1, false, 0);
    }
    const Tensor pairs = in_pairs(x, half);
    return x.call.reshape(x.call.add(graph::Fft{}, {&pairs, 1},
                                     {{complex_like(pairs.dtype()), {pairs.dim(0), half, 1}}}),
                          shape);
}

Tensor pairs_of_inverse_fft(const Application& x, const Tensor& terms, double divisor) {
    const std::int64_t half = terms.dim(-1).value();
    if (!reads_pairs_in_place(x, half)) {
        const Tensor z = complex_fft(x.call, terms, -1, true, 0);
        return stack({real(z), imag(z)}, -1) / divisor;
    }
    const Tensor lines =
        x.call.reshape(terms, {element_count(with_last(terms.dims(), 1, {})), half, 1});
    return x.call.add(graph::Fft{true, divisor, true}, {&lines, 1},
                      {{real_like(terms.dtype()), {lines.dim(0), half, 2}}});
}

// Takes the spectra of the even and the odd elements apart, or puts them together.
Tensor untangled(const Call& call, const Tensor& terms, const Tensor& opposite, std::int64_t n,
                 bool is_inverse) {
    const Tensor roots = roots_of_unity(call, terms, terms.dim(-1).value(), n);
    const Tensor sine = imag(roots);
    const Tensor cosine = is_inverse ? -real(roots) : real(roots);
    const Tensor odd_real = real(terms) - real(opposite);
    const Tensor odd_imag = imag(terms) + imag(opposite);
    return complex(fma(sine, odd_real, fma(cosine, odd_imag, real(terms) + real(opposite))),
                   fma(sine, odd_imag, fma(-cosine, odd_real, imag(terms) - imag(opposite))));
}

graph::TensorType half_spectrum_type(const Application& x) {
    require_ndim(x.call, x[0], 1);
    require_dtype(x.call, x[0], real_like(widened(as_float(x[0].dtype()))));
    if (exceeds(1, x[0].dim(-1))) fail<ValueError>("{}: the length is 0", x.call.op());
    return {complex_like(x[0].dtype()), with_last(x[0].dims(), 1, {x[0].dim(-1) / 2 + 1})};
}

Tensor real_fft_in_steps(const Application& x) {
    const graph::TensorType type = half_spectrum_type(x);
    if (type.is_empty()) return zeros(type.shape, type.dtype, x[0].device());
    const bool is_halved =
        (x.target != nullptr || !x[0].dim(-1).is_symbolic()) && x[0].dim(-1).value() % 2 == 0;
    if (!is_halved) {
        const Tensor terms =
            complex_fft(x.call, astype(x[0], type.dtype), -1, false, x.get<double>("power"));
        return narrow(terms, -1, 0, type.shape.back());
    }
    const std::int64_t n = x[0].dim(-1).value();
    if (reads_pairs_in_place(x, n / 2) &&
        schedule::fits_one_group(n / 2, x[0].dtype(), *x.target)) {
        const Tensor pairs = in_pairs(x, n / 2);
        return x.call.reshape(
            x.call.add(graph::Fft{.divisor = 2 * divisor_of(x, n), .untangles = true}, {&pairs, 1},
                       {{type.dtype, {pairs.dim(0), n / 2 + 1, 1}}}),
            type.shape);
    }
    std::vector<Padding> widths(x[0].ndim());
    widths.back().after = 1;
    const Tensor terms = pad(fft_of_pairs(x, n / 2), widths, {PadMode::wrap});
    return divided(untangled(x.call, terms, flip(terms, -1), n, false), 2 * divisor_of(x, n));
}

graph::TensorType signal_type(const Application& x) {
    require_ndim(x.call, x[0], 1);
    require_dtype(x.call, x[0], complex_like(as_float(x[0].dtype())));
    require_ndim(x.call, x[1], 1, 1);
    const Dim& n = x[1].dim(0);
    if (exceeds(1, n) || exceeds(x[0].dim(-1), n / 2 + 1) || exceeds(n / 2 + 1, x[0].dim(-1)))
        fail<ShapeError>("{}: {} terms do not make a signal of {}", x.call.op(), x[0].dim(-1), n);
    return {real_like(x[0].dtype()), with_last(x[0].dims(), 1, {n})};
}

Tensor real_inverse_fft_in_steps(const Application& x) {
    const Call& call = x.call;
    const graph::TensorType type = signal_type(x);
    if (type.is_empty()) return zeros(type.shape, type.dtype, x[0].device());
    const Dim& n = x[1].dim(0);
    if ((x.target == nullptr && n.is_symbolic()) || n.value() % 2 != 0) {
        const Tensor place = call.iota(position_dtype(n + 1), {n}, x[0].device());
        const Tensor mirrored =
            take_unchecked(call, x[0], minimum(place, n - place), x[0].ndim() - 1);
        const Tensor whole = where(place > n / 2, conj(mirrored), mirrored);
        return real(complex_fft(call, whole, -1, true, x.get<double>("power")));
    }
    // A real signal's first and last terms have no imaginary part.
    const std::int64_t half = n.value() / 2;
    const Tensor is_end = call.iota(position_dtype(half), {half}, x[0].device()) == 0;
    const auto cleaned = [&](const Tensor& terms) {
        const Tensor some = narrow(terms, -1, 0, half);
        return complex(real(some), where(is_end, 0, imag(some)));
    };
    const Tensor terms = untangled(call, cleaned(x[0]), cleaned(flip(x[0], -1)), 2 * half, true);
    return call.reshape(pairs_of_inverse_fft(x, terms, divisor_of(x, 2 * half)), type.shape);
}

// The axis counts from the end, so that leading axes are a batch.
const auto& fft_op = graph::define_composite(
    {.name = "fft.fft",
     .attributes = {{"is_inverse", false}, {"power", 0.0}, {"axis", std::int64_t{-1}}},
     .result_type = spectrum_type,
     .decompose = complex_fft_in_steps,
     .is_stored = always_stored,
     .jvp = fft_tangent,
     .vjp = fft_cotangents});
const auto& rfft_op = graph::define_composite({.name = "fft.rfft",
                                               .attributes = {{"power", 0.0}},
                                               .result_type = half_spectrum_type,
                                               .decompose = real_fft_in_steps,
                                               .is_stored = always_stored});
// Only the length of the second operand counts, which is the signal's.
const auto& irfft_op = graph::define_composite({.name = "fft.irfft",
                                                .attributes = {{"power", 1.0}},
                                                .least_operands = 2,
                                                .result_type = signal_type,
                                                .decompose = real_inverse_fft_in_steps,
                                                .is_stored = always_stored});

}  // namespace

Tensor complex_fft(const Call& call, const Tensor& x, int axis, bool is_inverse, double power) {
    const std::int64_t from_end = resolve_axis(call.op(), axis, x.dims()) - x.ndim();
    return add_composite(call, {&fft_op, {is_inverse, power, from_end}}, {&x, 1});
}

Tensor real_fft(const Call& call, const Tensor& x, double power) {
    return add_composite(call, {&rfft_op, {power}}, {&x, 1});
}

Tensor real_inverse_fft(const Call& call, const Tensor& terms, const Dim& n, double power) {
    return add_composite(call, {&irfft_op, {power}},
                         std::array{terms, call.constant({bool_}, {n}, terms.device())});
}

std::int64_t fast_fft_length(std::int64_t n) {
    // A long one fills whole vectors from its first stage on.
    const std::int64_t step = n > 128 ? 16 : 2;
    std::int64_t best = 4 * n + 2;
    for (std::int64_t fives = step; fives < best; fives *= 5) {
        for (std::int64_t threes = fives; threes < best; threes *= 3) {
            std::int64_t length = threes;
            while (length < n) length *= 2;
            best = std::min(best, length);
        }
    }
    return best;
}

}  // namespace fusile
