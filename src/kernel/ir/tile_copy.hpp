// The operands of `copy_tile`, and the tensor maps that they imply.
#pragma once

#include <algorithm>
#include <vector>

#include "base/types/tensor_map.hpp"
#include "kernel/ir/kernel.hpp"

namespace fusile::ir {

/// The copy moves a box of one panel's columns, which it swizzles as tile_product.hpp describes.
/// Elements outside the tensor become zeros.
struct TileCopy {
    /// The constants are the array of the mbarrier that counts the bytes, the tensor map's
    /// number, the box's rows, and the first of the map's arguments. The coordinates are int32,
    /// with the column first.
    enum Operand : std::uint8_t {
        destination,
        mbarriers,
        mbarrier,
        map,
        rows,
        first_argument,
        first_coordinate,
    };

    static TensorMap map_of(const Kernel& kernel, const Instruction& copy) {
        const auto buffers =
            std::count_if(kernel.arrays.begin(), kernel.arrays.begin() + copy.detail,
                          [](const Array& array) { return is_buffer(array.space); });
        return {
            .buffer = static_cast<int>(buffers),
            .rank = static_cast<int>(copy.operands.size()) - first_coordinate,
            .box_rows = static_cast<int>(kernel[copy.operands[rows]].immediate),
            .first_argument = static_cast<int>(kernel[copy.operands[first_argument]].immediate)};
    }
};

/// By their numbers. A launch passes them after its arguments.
inline std::vector<TensorMap> tensor_maps_of(const Kernel& kernel) {
    std::vector<TensorMap> maps;
    for (const Instruction& copy : kernel.instructions) {
        if (copy.kind != Kind::copy_tile) continue;
        const std::size_t number = kernel[copy.operands[TileCopy::map]].immediate;
        maps.resize(std::max(maps.size(), number + 1));
        maps[number] = TileCopy::map_of(kernel, copy);
    }
    return maps;
}

}  // namespace fusile::ir
