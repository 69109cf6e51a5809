// The legality check of pipelines: whether some values follow from tensors in memory by elementwise
// ops and reads at small offsets.
#pragma once

#include <functional>
#include <optional>

#include "base/types/target.hpp"
#include "loops/stencil/pipeline.hpp"

namespace fusile::stencil {

struct PipelineRequest {
    const graph::Program& program;
    std::vector<graph::ValueId> stored;
    /// Whether a value comes from another kernel, or is an input.
    std::function<bool(graph::ValueId)> is_loaded;
    /// In a time loop, the input that each stored value becomes in the next step. Scalars come
    /// last.
    std::vector<graph::ValueId> states = {};
};

struct BuiltPipeline {
    /// Its first buffers are the stored values, and then the states, in order.
    Pipeline pipeline;
    std::vector<int> operations;  // all that it computes, in order
};

/// Gives nothing unless some func is read at several offsets, since a plain nest then does as well.
std::optional<BuiltPipeline> build_pipeline(const PipelineRequest& request, const Target& target);

}  // namespace fusile::stencil
