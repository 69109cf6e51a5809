// Moves elementwise kernels into the loads and the stores of the FFTs beside them.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "schedule/fusion/fusion.hpp"

namespace fusile::schedule {

/// The loops of a prologue or an epilogue are the axes of the FFT's operand or result.
inline constexpr Loop outer_axis{0};
inline constexpr Loop length_axis{1};
inline constexpr Loop inner_axis{2};

struct FftFusion {
    int operation = 0;
    /// A subdivided nest that stores just the operand, which is then never in memory.
    std::optional<Nest> prologue = {};
    /// One that loads each element of the result at its own point. It may leave out the last ones
    /// along the length.
    std::optional<Nest> epilogue = {};
    /// In place of a prologue, an FFT of the same rows whose epilogue stores just this one's
    /// operand. A GPU's group then does both, so a convolution goes through memory once.
    std::shared_ptr<const FftFusion> earlier = nullptr;
};

/// The groups come, and are returned, in an order in which they can be launched.
std::vector<FusedGroup> fuse_into_ffts(const graph::Program& program,
                                       std::vector<FusedGroup> groups, const Target& target);

}  // namespace fusile::schedule
