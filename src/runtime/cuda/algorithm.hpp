// What the wrappers of NVIDIA's libraries share.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <limits>

#include <fusile/dtype.hpp>

#include "runtime/cuda/api.hpp"

namespace fusile::cuda {

/// What an algorithm may count on.
struct Limits {
    std::int64_t workspace_bytes = std::numeric_limits<std::int64_t>::max();
    std::uint32_t alignment = 256;  // of each buffer; cuDNN never needs more than 16

    friend bool operator==(const Limits&, const Limits&) = default;
};

/// How a library will do one call.
struct Algorithm {
    std::array<std::uint64_t, 8> words = {};  // the library's own
    std::int64_t workspace_bytes = 0;
};

/// An element type as the libraries number it.
struct ElementType {
    int bytes = 0;  // 0 if neither takes it
    int in_cublas = -1;
    int in_cudnn = -1;
    DType accumulator = float32;
};

constexpr ElementType element_type(DType dtype) noexcept {
    switch (dtype) {
    case float16: return {2, 2, 2, float32};
    case bfloat16: return {2, 14, 9, float32};
    case float32: return {4, 0, 0, float32};
    case float64: return {8, 1, 1, float64};
    case complex64: return {8, 4, -1, complex64};
    case complex128: return {16, 5, -1, complex128};
    default: return {};
    }
}

constexpr bool is_double_precision(DType dtype) noexcept {
    return dtype == float64 || dtype == complex128;
}

/// The address of 0 or 1, as both libraries take the scale of a result: a float or a double, which
/// is followed by an imaginary part.
inline const void* scale_of(DType dtype, int value) noexcept {
    static constexpr float floats[2][2] = {{0, 0}, {1, 0}};
    static constexpr double doubles[2][2] = {{0, 0}, {1, 0}};
    return is_double_precision(dtype) ? static_cast<const void*>(doubles[value]) : floats[value];
}

/// In both libraries a status of 0 is success.
inline Result library_result(int status, const char* action) noexcept {
    return status == 0 ? Result() : Result{FUSILE_DEVICE_ERROR, status, action};
}

inline int first_failure(std::initializer_list<int> statuses) noexcept {
    for (const int status : statuses) {
        if (status != 0) return status;
    }
    return 0;
}

}  // namespace fusile::cuda
