#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

#include <fusile/dtype.hpp>

namespace fusile {

/// A number of the host program, kept exactly until an op knows which dtype it should take.
class Scalar {
public:
    template <RealElement T>
    constexpr Scalar(T value) {
        if constexpr (std::is_floating_point_v<T>) {
            dtype_ = float64;
            bits_ = std::bit_cast<std::uint64_t>(static_cast<double>(value));
        } else if constexpr (std::is_signed_v<T>) {
            dtype_ = int64;
            bits_ = std::bit_cast<std::uint64_t>(std::int64_t{value});
        } else {
            dtype_ = std::is_same_v<T, bool> ? bool_ : uint64;
            bits_ = value;
        }
    }

    template <RealElement T>
    constexpr Scalar(std::complex<T> value)
        : dtype_(complex128),
          bits_(std::bit_cast<std::uint64_t>(static_cast<double>(value.real()))),
          imaginary_(value.imag()) {}

    /// The widest dtype of the number's kind: bool, int64, uint64, float64 or complex128.
    constexpr DType dtype() const { return dtype_; }

    /// The representation in `dtype()` of the number, or of its real part.
    constexpr std::uint64_t bits() const { return bits_; }
    constexpr double imaginary() const { return imaginary_; }

private:
    DType dtype_ = bool_;
    std::uint64_t bits_ = 0;
    double imaginary_ = 0;
};

}  // namespace fusile
