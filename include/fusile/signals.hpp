// What is built on Fourier transforms: short-time transforms, cosine transforms and convolution.
#pragma once

#include <cstdint>
#include <optional>

#include <fusile/fft.hpp>
#include <fusile/joining.hpp>

namespace fusile::fft {

struct StftOptions {
    /// From one frame to the next. By default, a quarter of a frame.
    std::optional<std::int64_t> hop = {};
    /// By default, Hann's periodic window. A shorter one than a frame gets zeros on both sides.
    std::optional<Tensor> window = {};
    /// Centre frame `t` on sample `t * hop`, for which the signal is padded.
    bool center = true;
    PadMode pad_mode = PadMode::reflect;
    /// For `istft`: the signal's length. By default, what the frames cover.
    std::optional<Dim> length = {};
};

/// From real signals along the last axis to (..., n / 2 + 1, frames), with frames of `n` samples.
Tensor stft(const Operand& x, std::int64_t n, const StftOptions& options = {});
/// Its inverse, by least squares. A sample that no window reaches is NaN.
Tensor istft(const Operand& terms, std::int64_t n, const StftOptions& options = {});

struct DctOptions {
    /// 1 to 4.
    int type = 2;
    Norm norm = Norm::backward;
};

/// The discrete cosine transform of a real signal, scaled as in SciPy, and its inverse.
Tensor dct(const Operand& x, Axis axis = -1, DctOptions options = {});
Tensor idct(const Operand& x, Axis axis = -1, DctOptions options = {});

enum class ConvolveMode : std::uint8_t {
    full,   ///< wherever the two overlap at all
    same,   ///< the middle of that, in the shape of `a`
    valid,  ///< where one lies wholly within the other
};

struct ConvolveOptions {
    ConvolveMode mode = ConvolveMode::full;
};

/// SciPy's `fftconvolve`. The operands have as many axes, and broadcast on those not named.
Tensor convolve(const Operand& a, const Operand& b, const Axes& axes = {},
                ConvolveOptions options = {});

}  // namespace fusile::fft
