// What follows from the transform `SkinnyGemm`.
#pragma once

#include <optional>
#include <string_view>

#include "loops/schedule.hpp"

namespace fusile::loops {

/// The 16-bit float that holds every factor of these float32 sums exactly, if one does.
std::optional<DType> tensor_core_dtype(const Nest& nest, std::span<const Gemm> gemms);

/// The subgroups' partial sums meet in shared memory, where each has this many for each sum.
inline int partial_sums_of(const SkinnyGemm& tiling) {
    return tiling.tile_rows() * (tiling.tile_columns() + SkinnyGemm::lanes_along_k);
}

/// The first rule that the schedule breaks.
std::optional<std::string_view> check_skinny_gemm(const Nest& nest, const Schedule& schedule,
                                                  const Target& target);

}  // namespace fusile::loops
