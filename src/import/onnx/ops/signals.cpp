// Fourier transforms and their windows. A signal's last axis has its one or two parts.

#include <cmath>
#include <numbers>

#include <fusile/fft.hpp>

#include "import/onnx/ops/pieces.hpp"

namespace fusile::onnx {
namespace {

constexpr std::int64_t max_frame_by_product = 64;

Tensor from_parts(const Tensor& signal) {
    if (signal.dim(-1) != 1 && signal.dim(-1) != 2)
        fail<ShapeError>("shape {} does not end in 1 or 2 parts", format_shape(signal.dims()));
    const std::vector<Tensor> parts = unstack(wide(signal), -1);
    return parts.size() == 1 ? parts[0] : complex(parts[0], parts[1]);
}

Tensor to_parts(const Tensor& signal, DType dtype) {
    return astype(is_complex(signal.dtype()) ? stack({real(signal), imag(signal)}, -1)
                                             : expand_dims(signal, -1),
                  dtype);
}

Results dft_node(const NodeCall& x) {
    const int ndim = x.value(0).ndim();
    const int axis =
        x.has(2) ? checked_axis(x.size(2), ndim) : x.axis(x.scope.opset() < 20 ? 1 : -2);
    const fft::Options options{x.has(1) ? std::optional(x.size(1)) : std::nullopt};
    const auto transform = x.flag("inverse") ? (x.flag("onesided") ? fft::irfft : fft::ifft)
                                             : (x.flag("onesided") ? fft::rfft : fft::fft);
    return to_parts(transform(from_parts(x[0]), axis, options), x[0].dtype());
}

// Short frames go by one product. Unlike an FFT's differences, its sums hardly ever cancel exactly,
// and vocoders rely on that: they take a bin's phase as atan(imaginary / real).
Tensor spectra_by_product(const Tensor& frames, const std::optional<Tensor>& window,
                          std::int64_t bins) {
    const std::int64_t length = frames.dim(-1).value();
    std::vector<double> waves;
    for (std::int64_t n = 0; n < length; ++n) {
        for (std::int64_t k = 0; k < bins; ++k) {
            const double angle =
                -2 * std::numbers::pi * static_cast<double>(n * k) / static_cast<double>(length);
            waves.insert(waves.end(), {std::cos(angle), std::sin(angle)});
        }
    }
    Tensor matrix =
        frames.dtype() == float64
            ? tensor(waves, {length, 2 * bins})
            : tensor(std::vector<float>(waves.begin(), waves.end()), {length, 2 * bins});
    if (window) matrix = matrix * expand_dims(wide(*window), 1);
    return reshape(matmul(frames, matrix), extents(frames.dims(), 0, -1) + Dims{bins, 2});
}

Results stft_node(const NodeCall& x) {
    // Some writers leave out the axis of a real signal's one part.
    const Tensor signal = x.value(0).ndim() == 2 ? wide(x[0]) : from_parts(x.with_ndim(0, 3));
    const Dim length = x.has(2) ? x[2].count() : x.size(3);
    Tensor frames = slice(sliding_window_view(signal, length), {{}, {.step = x.size(1).value()}});
    const bool is_one_sided = x.flag("onesided", true);
    if (!is_complex(signal.dtype()) && !length.is_symbolic() && length <= max_frame_by_product) {
        const Dim bins = is_one_sided ? length / 2 + 1 : length;
        return astype(spectra_by_product(frames, x.optional(2), bins.value()), x[0].dtype());
    }
    if (x.has(2)) frames = frames * x[2];
    return to_parts(is_one_sided ? fft::rfft(frames) : fft::fft(frames), x[0].dtype());
}

// The sum of `terms[k] * cos(k * angle)`.
Tensor cosine_window(const NodeCall& x, const std::vector<double>& terms) {
    const Dim size = x.size(0);
    const DType dtype = ElementType::numbered(x.integer("output_datatype", 1)).dtype;
    const Tensor angle = arange(size, dtype == float64 ? float64 : float32) *
                         (2 * std::numbers::pi) / (x.flag("periodic", true) ? size : size - 1);
    Tensor window = full_like(angle, terms[0]);
    for (std::size_t k = 1; k < terms.size(); ++k) window += terms[k] * cos(angle * k);
    return astype(window, dtype);
}

// Before opset 29 it has the exact fractions.
Results hamming_window_node(const NodeCall& x) {
    if (x.scope.opset() < 29) return cosine_window(x, {25.0 / 46, -21.0 / 46});
    return cosine_window(x, {x.real("alpha", 0.54), -x.real("beta", 0.46)});
}

}  // namespace

Ops signal_ops() {
    using X = const NodeCall&;
    return {
        {"BlackmanWindow",
         [](X x) -> Results {
             return cosine_window(x, {0.42, -0.5, 0.08});
         },
         "output_datatype periodic"},
        {"DFT", dft_node, "axis inverse onesided"},
        {"HammingWindow", hamming_window_node, "alpha beta output_datatype periodic"},
        {"HannWindow",
         [](X x) -> Results {
             return cosine_window(x, {0.5, -0.5});
         },
         "output_datatype periodic"},
        {"STFT", stft_node, "onesided"},
    };
}

}  // namespace fusile::onnx
