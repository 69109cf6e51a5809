#pragma once

#include <fusile/graph.hpp>

#include "api/resumable_trace.hpp"
#include "transforms/input_sizes.hpp"

namespace fusile::transforms {

/// Traces a Graph in any number of steps, so a language that C cannot call back can export too.
/// The steps may come from different threads, one at a time.
class GraphBuilder {
public:
    GraphBuilder(std::vector<Spec> inputs, CallSite site);

    /// A stand-in for each input.
    const detail::Tensors& parameters() const { return parameters_; }

    /// The ops that `step` makes belong to the graph.
    void record(detail::Callback<void()> step);

    /// The graph that computes `outputs`. There may be fewer names than outputs.
    Graph finish(const detail::Tensors& outputs, const std::vector<std::string>& names);

private:
    CallSite site_;
    std::vector<Spec> inputs_;
    InputSizes input_sizes_;
    ResumableTrace trace_;
    detail::Tensors parameters_;
    detail::Tensors effects_;
};

}  // namespace fusile::transforms
