#include <fusile/fft.hpp>

#include <numeric>

#include <fusile/creation.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/joining.hpp>
#include <fusile/views.hpp>

#include <fusile/transforms/flat.hpp>
#include "api/promotion.hpp"
#include "base/types/error.hpp"
#include "ops/fourier.hpp"
#include "ops/table/op.hpp"

namespace fusile::fft {
namespace {

Dim checked_length(const Call& call, const Dim& n) {
    if (n < 1) fail<ValueError>("{}: the length is {}; use 1 or more", call.op(), n);
    return n;
}

Dim extent_along(const Call& call, const Operand& x, int axis) {
    const Dims& shape = x.tensor(call.op()).dims();
    return shape[resolve_axis(call.op(), axis, shape)];
}

Tensor cut_or_padded(const Call& call, const Tensor& x, int axis, const Dim& n) {
    if (known_at_most(n, x.dim(axis))) return narrow(x, axis, 0, n);
    const Dim kept = Dim::min(n, x.dim(axis));
    std::vector<Padding> widths(x.ndim());
    widths[resolve_axis(call.op(), axis, x.dims())].after = n - kept;
    return pad(narrow(x, axis, 0, kept), widths);
}

// The power of its length that a transform is divided by.
double power_of(Norm norm, bool is_inverse) {
    return norm == Norm::ortho                                     ? 0.5
           : norm == (is_inverse ? Norm::backward : Norm::forward) ? 1
                                                                   : 0;
}

Tensor transform(const Call& call, const Operand& x, int axis, const Options& options,
                 bool is_inverse) {
    const Dim n = checked_length(call, options.n.value_or(extent_along(call, x, axis)));
    const DType dtype = complex_like(as_float(x.tensor(call.op()).dtype()));
    return complex_fft(call, cut_or_padded(call, astype(x, dtype), axis, n), axis, is_inverse,
                       power_of(options.norm, is_inverse));
}

// A real signal's inverse transform is the conjugate of its forward one.
Tensor from_real(const Call& call, const Operand& x, int axis, const Options& options,
                 bool is_inverse) {
    const DType given = x.tensor(call.op()).dtype();
    require_kind(call, ir::Domain::ordered, given);
    const Dim n = checked_length(call, options.n.value_or(extent_along(call, x, axis)));
    const Tensor rows =
        cut_or_padded(call, moveaxis(astype(x, widened(as_float(given))), axis, -1), -1, n);
    const Tensor terms = real_fft(call, rows, power_of(options.norm, is_inverse));
    return moveaxis(is_inverse ? conj(terms) : terms, -1, axis);
}

Tensor to_real(const Call& call, const Operand& x, int axis, const Options& options,
               bool is_inverse) {
    const Dim n = checked_length(call, options.n.value_or(2 * extent_along(call, x, axis) - 2));
    const DType dtype = complex_like(as_float(x.tensor(call.op()).dtype()));
    const Tensor terms = cut_or_padded(call, moveaxis(astype(x, dtype), axis, -1), -1, n / 2 + 1);
    return moveaxis(real_inverse_fft(call, is_inverse ? terms : conj(terms), n,
                                     power_of(options.norm, is_inverse)),
                    -1, axis);
}

using Pass = std::pair<int, Options>;

std::vector<Pass> passes_over(const Call& call, const Operand& x, const Axes& axes,
                              const OptionsN& options) {
    std::vector<int> order(options.s ? options.s->size() : x.tensor(call.op()).dims().size());
    std::iota(order.begin(), order.end(), -static_cast<int>(order.size()));
    if (axes.list()) order = *axes.list();
    if (options.s && options.s->size() != order.size()) {
        fail<ValueError>("{}: {} lengths were given for {} axes", call.op(), options.s->size(),
                         order.size());
    }
    if (order.empty()) fail<ValueError>("{}: there is no axis to transform", call.op());
    std::vector<Pass> passes;
    for (const int axis : order) {
        std::optional<Dim> n;
        if (options.s) n = (*options.s)[passes.size()];
        passes.emplace_back(axis, Options{n == -1 ? extent_along(call, x, axis) : n, options.norm});
    }
    return passes;
}

Tensor transform_each(const Call& call, Tensor x, std::span<const Pass> passes, bool is_inverse) {
    for (const auto& [axis, options] : passes) x = transform(call, x, axis, options, is_inverse);
    return x;
}

Tensor frequencies(const Call& call, const Tensor& cycles, const Dim& n, FrequencyOptions options) {
    if (!is_float(options.dtype))
        fail<TypeError>("{}: {} cannot hold frequencies; use a float dtype", call.op(),
                        options.dtype);
    const Tensor span = detail::weak_size(checked_length(call, n), cycles.device()) * options.d;
    return astype(astype(cycles, widened(options.dtype)) / span, options.dtype);
}

Tensor shifted(const Call& call, const Operand& x, const Axes& axes, int direction) {
    Tensor rolled = x.tensor(call.op());
    for (const int axis : resolve_axes(call.op(), axes, rolled.dims()))
        rolled = roll(rolled, direction * (rolled.dim(axis) / 2), axis);
    return rolled;
}

}  // namespace

Tensor fft(const Operand& x, Axis axis, const Options& options) {
    return transform({"fft", x}, x, axis, options, false);
}

Tensor ifft(const Operand& x, Axis axis, const Options& options) {
    return transform({"ifft", x}, x, axis, options, true);
}

Tensor rfft(const Operand& x, Axis axis, const Options& options) {
    return from_real({"rfft", x}, x, axis, options, false);
}

Tensor irfft(const Operand& x, Axis axis, const Options& options) {
    return to_real({"irfft", x}, x, axis, options, true);
}

Tensor hfft(const Operand& x, Axis axis, const Options& options) {
    return to_real({"hfft", x}, x, axis, options, false);
}

Tensor ihfft(const Operand& x, Axis axis, const Options& options) {
    return from_real({"ihfft", x}, x, axis, options, true);
}

Tensor fftn(const Operand& x, const Axes& axes, const OptionsN& options) {
    const Call call("fftn", x);
    return transform_each(call, x.tensor(call.op()), passes_over(call, x, axes, options), false);
}

Tensor ifftn(const Operand& x, const Axes& axes, const OptionsN& options) {
    const Call call("ifftn", x);
    return transform_each(call, x.tensor(call.op()), passes_over(call, x, axes, options), true);
}

Tensor rfftn(const Operand& x, const Axes& axes, const OptionsN& options) {
    const Call call("rfftn", x);
    const std::vector<Pass> passes = passes_over(call, x, axes, options);
    return transform_each(call, rfft(x, passes.back().first, passes.back().second),
                          std::span(passes).first(passes.size() - 1), false);
}

Tensor irfftn(const Operand& x, const Axes& axes, const OptionsN& options) {
    const Call call("irfftn", x);
    const std::vector<Pass> passes = passes_over(call, x, axes, options);
    return irfft(
        transform_each(call, x.tensor(call.op()), std::span(passes).first(passes.size() - 1), true),
        passes.back().first, passes.back().second);
}

Tensor fftfreq(const Dim& n, FrequencyOptions options, Device device) {
    const Call call("fftfreq", CallSite());
    const Tensor place = arange(n, int64, device);
    return frequencies(call, where(place < n - n / 2, place, place - n), n, options);
}

Tensor rfftfreq(const Dim& n, FrequencyOptions options, Device device) {
    const Call call("rfftfreq", CallSite());
    return frequencies(call, arange(n / 2 + 1, int64, device), n, options);
}

Tensor fftshift(const Operand& x, const Axes& axes) { return shifted({"fftshift", x}, x, axes, 1); }

Tensor ifftshift(const Operand& x, const Axes& axes) {
    return shifted({"ifftshift", x}, x, axes, -1);
}

FUSILE_FIELDS(Options, n, norm)
FUSILE_FIELDS(OptionsN, s, norm)
FUSILE_FIELDS(FrequencyOptions, d, dtype)

FUSILE_OP(fft::fft, "x, /, *, axis=-1", "The discrete Fourier transform along one axis.");
FUSILE_OP(fft::ifft, "x, /, *, axis=-1", "The inverse of `fft`.");
FUSILE_OP(fft::rfft, "x, /, *, axis=-1", "The first `n // 2 + 1` terms of a real signal's `fft`.");
FUSILE_OP(fft::irfft, "x, /, *, axis=-1", "The inverse of `rfft`. By default `n` is even.");
FUSILE_OP(fft::hfft, "x, /, *, axis=-1", "The real spectrum, from half of a Hermitian signal.");
FUSILE_OP(fft::ihfft, "x, /, *, axis=-1", "The inverse of `hfft`.");
FUSILE_OP(fft::fftn, "x, /, *, axes=None", "`fft` along several axes.");
FUSILE_OP(fft::ifftn, "x, /, *, axes=None", "The inverse of `fftn`.");
FUSILE_OP(fft::rfftn, "x, /, *, axes=None", "`fftn` of a real signal, with the last axis halved.");
FUSILE_OP(fft::irfftn, "x, /, *, axes=None", "The inverse of `rfftn`.");
FUSILE_OP(fft::fftfreq, "n, /", "The frequency of each term of `fft`.");
FUSILE_OP(fft::rfftfreq, "n, /", "The frequency of each term of `rfft`.");
FUSILE_OP(fft::fftshift, "x, /, *, axes=None", "Moves the zero frequency to the middle.");
FUSILE_OP(fft::ifftshift, "x, /, *, axes=None", "The inverse of `fftshift`.");

}  // namespace fusile::fft
