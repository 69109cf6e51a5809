// The second half of fusion: merging the fusion roots into kernels.
#pragma once

#include <map>
#include <string>
#include <vector>

#include <fusile/options.hpp>

#include "schedule/fusion/nest_builder.hpp"

namespace fusile::stencil {
struct ScheduledPipeline;
}

namespace fusile::schedule {

struct FftFusion;

struct FusedGroup {
    BuiltNest built;
    /// Why each value that the nest stores has to be stored.
    std::map<graph::ValueId, std::string> reasons;
    /// Set if the group is a pipeline of stencils. Its nest then has only the buffers.
    std::shared_ptr<const stencil::ScheduledPipeline> pipeline = nullptr;
    /// Set if it is an FFT with a prologue or an epilogue. Its nest then has only the buffers.
    std::shared_ptr<const FftFusion> fft = nullptr;
};

/// Returns the program as loop nests, each after those that it reads from. It is a pure function of
/// its arguments.
std::vector<FusedGroup> fuse(const graph::Program& program, const Target& target,
                             const Options& options);

}  // namespace fusile::schedule
