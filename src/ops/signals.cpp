#include <fusile/signals.hpp>

#include <cmath>
#include <numbers>

#include <fusile/creation.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/reductions.hpp>

#include "api/promotion.hpp"
#include "base/types/error.hpp"
#include "ops/fourier.hpp"
#include "ops/gathering.hpp"
#include "ops/table/op.hpp"

namespace fusile::fft {
namespace {

using std::numbers::pi;

Tensor pad_last(const Tensor& x, const Padding& width, PadMode mode = PadMode::constant) {
    std::vector<Padding> widths(x.ndim());
    widths.back() = width;
    return pad(x, widths, {mode});
}

Tensor real_signal(const Call& call, const Operand& x) {
    const Tensor& given = x.tensor(call.op());
    require_ndim(call, given, 1);
    require_kind(call, ir::Domain::ordered, given.dtype());
    return call.cast(given, widened(as_float(given.dtype())));
}

struct Framing {
    Framing(const Call& call, std::int64_t n, const StftOptions& options, DType dtype,
            Device device)
        : hop(options.hop.value_or(std::max<std::int64_t>(n / 4, 1))),
          margin(options.center ? n / 2 : 0) {
        if (n < 1 || hop < 1)
            fail<ValueError>("{}: frames of {} cannot be {} apart", call.op(), n, hop);
        if (!options.window) {
            window = square(
                sin(astype(call.iota(int64, {n}, device), dtype) * (pi / static_cast<double>(n))));
            return;
        }
        require_ndim(call, *options.window, 1, 1);
        const Dim spare = n - options.window->dim(0);
        if (spare < 0)
            fail<ShapeError>("{}: a window of {} is longer than a frame of {}", call.op(),
                             n - spare, n);
        window = pad_last(call.cast(real_signal(call, *options.window), dtype),
                          {spare / 2, spare - spare / 2});
    }

    std::int64_t hop;
    std::int64_t margin;
    Tensor window;
};

// Each sample sums its few frames, so no two threads write one place.
Tensor overlap_add(const Call& call, const Tensor& frames, std::int64_t hop, const Dim& start,
                   const Dim& length) {
    const Dim& count = frames.dim(-2);
    const std::int64_t n = frames.dim(-1).value();
    const DType index = position_dtype(start + length + (count + 1) * (n + hop));
    const Tensor sample = call.iota(index, {length, 1}, frames.device(), {start});
    const Tensor frame =
        quotient(sample, hop) - call.iota(index, {ceil_div(n, hop)}, frames.device());
    const Tensor offset = sample - frame * hop;
    const Tensor exists = frame >= 0 && frame < count && offset < n;
    Dims shape(frames.dims().begin(), frames.dims().end() - 2);
    shape.push_back(count * n);
    const Tensor terms = take_unchecked(call, call.reshape(frames, shape),
                                        where(exists, frame * n + offset, 0), frames.ndim() - 2);
    return sum(where(exists, terms, 0), -1);
}

// exp(-i pi (k + shift) / (2 n)) for each k below n.
Tensor quarter_turn(const Call& call, const Tensor& x, double shift = 0) {
    const Dim& n = x.dim(-1);
    const Tensor angles =
        (astype(call.iota(position_dtype(n), {n}, x.device()), x.dtype()) + shift) * (pi / 2) / n;
    return complex(cos(angles), -sin(angles));
}

Tensor every_other(const Call& call, const Tensor& x, std::int64_t first) {
    std::vector<Slice> slices(x.ndim());
    slices.back() = {first, {}, 2};
    return slice({x, call.origin().site}, slices);
}

// Makhoul's method (1980): the even elements and then the odd ones backwards have this spectrum.
Tensor dct_of_type_2(const Call& call, const Tensor& x) {
    const Dim& n = x.dim(-1);
    const Tensor half =
        rfft(concat({every_other(call, x, 0), flip(every_other(call, x, 1), -1)}, -1));
    const Tensor turned = 2 * half * narrow(quarter_turn(call, x), -1, 0, half.dim(-1));
    return concat({real(turned), -flip(narrow(imag(turned), -1, 1, (n - 1) / 2), -1)}, -1);
}

Tensor dct_of_type_3(const Call& call, const Tensor& x) {
    const Dim& n = x.dim(-1);
    const Tensor opposite = pad_last(flip(narrow(x, -1, 1, n - 1), -1), {1, 0});
    const Tensor terms =
        narrow(complex(x, -opposite) * conj(quarter_turn(call, x)), -1, 0, n / 2 + 1);
    const Tensor place = call.iota(position_dtype(n), {n}, x.device());
    return take_unchecked(call, irfft(terms, -1, {n, Norm::forward}),
                          where((place & 1) == 0, place >> 1, n - 1 - (place >> 1)), x.ndim() - 1);
}

Tensor plain_dct(const Call& call, const Tensor& x, int type) {
    const Dim& n = x.dim(-1);
    if (type == 1) return real(rfft(concat({x, flip(narrow(x, -1, 1, n - 2), -1)}, -1)));
    if (type == 2) return dct_of_type_2(call, x);
    if (type == 3) return dct_of_type_3(call, x);
    const Tensor terms = narrow(fft(x * quarter_turn(call, x), -1, {2 * n}), -1, 0, n);
    return 2 * real(terms * quarter_turn(call, x, 0.5));
}

Tensor cosine_transform(const Call& call, const Operand& x, int axis, DctOptions options,
                        bool is_inverse) {
    if (options.type < 1 || options.type > 4)
        fail<ValueError>("{}: the type is {}; use 1 to 4", call.op(), options.type);
    const int type = is_inverse && options.type / 2 == 1 ? 5 - options.type : options.type;
    const Tensor rows = moveaxis(real_signal(call, x), axis, -1);
    const Dim& n = rows.dim(-1);
    if (n < (type == 1 ? 2 : 1))
        fail<ValueError>("{}: a length of {} is too short for type {}", call.op(), n, type);
    const Tensor period = call.size(2 * (type == 1 ? n - 1 : n), rows.dtype(), {}, rows.device());
    if (options.norm != Norm::ortho) {
        const Tensor terms = plain_dct(call, rows, type);
        return moveaxis((options.norm == Norm::backward) == is_inverse ? terms / period : terms, -1,
                        axis);
    }
    // An end that the mirrored signal has only once weighs differently.
    const Tensor place = call.positions(rows, rows.ndim() - 1);
    const Tensor is_end = type == 1 ? place == 0 || place == n - 1 : place == 0;
    const auto weighted = [&](const Tensor& y, bool applies, double factor) {
        return applies ? where(is_end, y * factor, y) : y;
    };
    const Tensor terms = plain_dct(call, weighted(rows, type % 2 == 1, std::numbers::sqrt2), type);
    return moveaxis(weighted(terms, type <= 2, std::numbers::sqrt2 / 2) * rsqrt(period), -1, axis);
}

}  // namespace

Tensor stft(const Operand& x, std::int64_t n, const StftOptions& options) {
    const Call call("stft", x);
    const Tensor signal = real_signal(call, x);
    const auto [hop, margin, window] = Framing(call, n, options, signal.dtype(), signal.device());
    const Tensor windows =
        sliding_window_view(pad_last(signal, {margin, margin}, options.pad_mode), n);
    std::vector<Slice> frames(signal.ndim());
    frames.back().step = hop;
    return matrix_transpose(rfft(slice(windows, frames) * window));
}

Tensor istft(const Operand& terms, std::int64_t n, const StftOptions& options) {
    const Call call("istft", terms);
    const Tensor& given = terms.tensor(call.op());
    require_ndim(call, given, 2);
    const DType dtype = real_like(complex_like(as_float(given.dtype())));
    const auto [hop, margin, window] = Framing(call, n, options, dtype, given.device());
    if (given.dim(-2) != n / 2 + 1 || exceeds(1, given.dim(-1))) {
        fail<ShapeError>("istft: shape {} is not (..., {}, frames), with a frame or more",
                         format_shape(given.dims()), n / 2 + 1);
    }
    const Dim& count = given.dim(-1);
    const Dim length = options.length.value_or(n + hop * (count - 1) - 2 * margin);
    const Tensor frames = irfft(matrix_transpose(terms), -1, {n}) * window;
    return overlap_add(call, frames, hop, margin, length) /
           overlap_add(call, call.expand(square(window), {count, n}), hop, margin, length);
}

Tensor dct(const Operand& x, Axis axis, DctOptions options) {
    return cosine_transform({"dct", x}, x, axis, options, false);
}

Tensor idct(const Operand& x, Axis axis, DctOptions options) {
    return cosine_transform({"idct", x}, x, axis, options, true);
}

Tensor convolve(const Operand& a, const Operand& b, const Axes& axes, ConvolveOptions options) {
    const Call call("convolve", a);
    const DType dtype = widened(as_float(common_dtype(call, {&a, &b})));
    const Tensor first = astype(a, dtype);
    const Tensor second = astype(b, dtype);
    if (first.ndim() != second.ndim() || is_empty(first) || is_empty(second)) {
        fail<ShapeError>("convolve: shapes {} and {} need elements, and as many axes",
                         format_shape(first.dims()), format_shape(second.dims()));
    }
    const std::vector<int> along = resolve_axes(call.op(), axes, first.dims());
    if (along.empty()) return first * second;

    Dims lengths;
    std::vector<Slice> kept(first.ndim());
    for (const int axis : along) {
        const Dim whole = first.dim(axis) + second.dim(axis) - 1;
        const Dim wanted = options.mode == ConvolveMode::full ? whole
                           : options.mode == ConvolveMode::same
                               ? first.dim(axis)
                               : magnitude(first.dim(axis) - second.dim(axis)) + 1;
        const Dim start = (whole - wanted) / 2;
        kept[axis] = {start, start + wanted};
        // What wraps round may spoil the part that is cut off.
        const Dim needed = Dim::max(whole - start, Dim::max(first.dim(axis), second.dim(axis)));
        lengths.push_back(needed.is_symbolic() ? needed : fast_fft_length(needed.value()));
    }
    const auto forward = is_complex(dtype) ? fftn : rfftn;
    const auto inverse = is_complex(dtype) ? ifftn : irfftn;
    return slice(inverse(forward(first, along, {lengths}) * forward(second, along, {lengths}),
                         along, {lengths}),
                 kept);
}

FUSILE_ENUMERATORS(ConvolveMode, full, same, valid)
FUSILE_FIELDS(StftOptions, hop, window, center, pad_mode, length)
FUSILE_FIELDS(DctOptions, type, norm)
FUSILE_FIELDS(ConvolveOptions, mode)

FUSILE_OP(fft::stft, "x, n, /", "The spectra of overlapping frames of `n` samples.");
FUSILE_OP(fft::istft, "terms, n, /", "The inverse of `stft`.");
FUSILE_OP(fft::dct, "x, /, *, axis=-1", "The discrete cosine transform.");
FUSILE_OP(fft::idct, "x, /, *, axis=-1", "The inverse of `dct`.");
FUSILE_OP(fft::convolve, "a, b, /, axes=None", "The convolution of two arrays, by their spectra.");

}  // namespace fusile::fft
