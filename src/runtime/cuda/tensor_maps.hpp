#pragma once

#include "runtime/common/launch.hpp"
#include "runtime/cuda/api.hpp"

namespace fusile::cuda {

/// An encoded map holds an address and sizes, so each launch needs its own.
inline Code encode(const Api& api, const TensorMap& map, const runtime::Launch& launch,
                   EncodedTensorMap& encoded) noexcept {
    constexpr int uint16_elements = 1;
    constexpr int element_bytes = 2;
    constexpr int swizzle_of_128_bytes = 3;
    constexpr int fetches_of_128_bytes = 2;
    if (api.encode_tensor_map == nullptr) return not_supported;
    std::uint64_t extents[TensorMap::max_rank] = {};
    std::uint64_t strides[TensorMap::max_rank] = {};
    for (int axis = 0; axis < map.rank; ++axis) {
        extents[axis] = launch.arguments[map.extent_argument(axis)];
        if (axis > 0 && extents[axis] > 1)
            strides[axis - 1] = element_bytes * launch.arguments[map.stride_argument(axis)];
    }
    const unsigned box[] = {TensorMap::box_columns, static_cast<unsigned>(map.box_rows), 1, 1, 1};
    constexpr unsigned steps[] = {1, 1, 1, 1, 1};
    char* first = static_cast<char*>(launch.buffers[map.buffer].handle) +
                  element_bytes * launch.arguments[map.offset_argument()];
    return api.encode_tensor_map(&encoded, uint16_elements, map.rank, first, extents, strides, box,
                                 steps, 0, swizzle_of_128_bytes, fetches_of_128_bytes, 0);
}

}  // namespace fusile::cuda
