#pragma once

#include <algorithm>

#include "base/types/dtype.hpp"
#include "base/types/target.hpp"

namespace fusile::loops {

/// What an element takes in shared memory. A device with no narrow types keeps each in a word.
inline std::int64_t bytes_in_shared(DType dtype, const Target& target) {
    return std::max<std::int64_t>(bytes_of(dtype), target.features.narrow_integers ? 1 : 4);
}

}  // namespace fusile::loops
