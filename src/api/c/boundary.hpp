// What lies behind the C handles, and the wall that no exception crosses.

#pragma once

#include <fusile.h>

#include <bit>
#include <span>
#include <string>

#include <fusile/lang/trace.hpp>
#include <fusile/tensor.hpp>

#include "base/types/error.hpp"
#include "compile/device_context.hpp"

// NOLINTBEGIN(readability-identifier-naming): C's names
struct fusile_tensor {
    fusile::Tensor value;
};

struct fusile_list {
    std::vector<fusile_tensor> tensors;
    std::vector<std::string> names;
};
// NOLINTEND(readability-identifier-naming)

namespace fusile::capi {

/// Runs `body`, and keeps what it throws as this thread's last error.
fusile_status guarded(detail::Callback<void()> body) noexcept;

template <class T>
T* non_null(T* pointer, const char* name) {
    if (pointer == nullptr) fail<ValueError>("{} is a null pointer", name);
    return pointer;
}

template <class T>
std::span<T> items_at(T* first, std::size_t count, const char* name) {
    return {count > 0 ? non_null(first, name) : first, count};
}

inline const Tensor& tensor_of(const fusile_tensor* handle) {
    return non_null(handle, "the tensor")->value;
}

inline std::vector<Tensor> tensors_at(const fusile_tensor* const* first, std::size_t count,
                                      const char* name) {
    std::vector<Tensor> tensors;
    for (const fusile_tensor* handle : items_at(first, count, name))
        tensors.push_back(tensor_of(handle));
    return tensors;
}

DType checked_dtype(int number);

template <class T>
std::span<T> per_axis(T* first, int ndim) {
    if (ndim < 0 || ndim > max_ndim) fail<ShapeError>("ndim is {}; use 0 to {}", ndim, max_ndim);
    return items_at(first, ndim, "the shape");
}

inline Device device_of(const fusile_device* handle) {
    return handle != nullptr ? std::bit_cast<detail::DeviceContext*>(handle)->device()
                             : default_device();
}

inline fusile_device* handle_of(Device device) {
    return std::bit_cast<fusile_device*>(&context_of(device));
}

}  // namespace fusile::capi
