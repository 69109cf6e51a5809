#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/types/tensor_map.hpp"

namespace fusile::runtime {

/// A compiled kernel, as plain data.
struct KernelBinary {
    std::string entry;  // differs between kernels that differ
    std::string code;
    int group_size = 1;
    std::int64_t shared_bytes = 0;
    std::vector<bool> writes = {};  // for each buffer
    bool flushes_subnormals = false;
    bool has_grid_barriers = false;
    bool waits_for_launches = false;
    std::vector<TensorMap> tensor_maps = {};
};

}  // namespace fusile::runtime
