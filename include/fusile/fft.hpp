// Discrete Fourier transforms of any length, as in NumPy. Results are of float32 or float64, or
// their complexes.

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <fusile/tensor.hpp>

namespace fusile::fft {

/// Which direction is divided by the length. With `ortho`, both are by its root.
enum class Norm : std::uint8_t { backward, ortho, forward };

struct Options {
    /// The signal's length, which the input is cut or padded to.
    std::optional<Dim> n = {};
    Norm norm = Norm::backward;
};

Tensor fft(const Operand& x, Axis axis = -1, const Options& options = {});
Tensor ifft(const Operand& x, Axis axis = -1, const Options& options = {});
/// Between a real signal and the first `n / 2 + 1` terms of its spectrum. By default `irfft` takes
/// `n` to be even.
Tensor rfft(const Operand& x, Axis axis = -1, const Options& options = {});
Tensor irfft(const Operand& x, Axis axis = -1, const Options& options = {});
/// Likewise, between half of a Hermitian signal and its real spectrum.
Tensor hfft(const Operand& x, Axis axis = -1, const Options& options = {});
Tensor ihfft(const Operand& x, Axis axis = -1, const Options& options = {});

struct OptionsN {
    /// An `n` for each axis; -1 keeps the input's. Without axes, they are those of the last ones.
    std::optional<Dims> s = {};
    Norm norm = Norm::backward;
};

/// Along several axes. The real ones halve the last that is named.
Tensor fftn(const Operand& x, const Axes& axes = {}, const OptionsN& options = {});
Tensor ifftn(const Operand& x, const Axes& axes = {}, const OptionsN& options = {});
Tensor rfftn(const Operand& x, const Axes& axes = {}, const OptionsN& options = {});
Tensor irfftn(const Operand& x, const Axes& axes = {}, const OptionsN& options = {});

struct FrequencyOptions {
    /// The distance between samples.
    double d = 1;
    DType dtype = default_float();
};

/// The frequency of each term of `fft`, and of `rfft`.
Tensor fftfreq(const Dim& n, FrequencyOptions options = {}, Device device = default_device());
Tensor rfftfreq(const Dim& n, FrequencyOptions options = {}, Device device = default_device());

/// Moves the zero frequency to the middle, and back.
Tensor fftshift(const Operand& x, const Axes& axes = {});
Tensor ifftshift(const Operand& x, const Axes& axes = {});

}  // namespace fusile::fft
