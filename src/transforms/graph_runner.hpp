#pragma once

#include <fusile/graph.hpp>

#include "base/types/lru_cache.hpp"
#include "transforms/replayer.hpp"

namespace fusile::transforms {

/// Runs one graph outside any trace. It keeps the weights on each device, and a plan for each class
/// of sizes. Thread-safe.
class GraphRunner {
public:
    Tensors run(const Call& call, const detail::GraphParts& graph, const Tensors& inputs,
                const Shape& sizes, Device device);
    Explanation explain(const Call& call, const detail::GraphParts& graph, const Tensors& inputs,
                        const Shape& sizes, Device device);

    /// The graph with its weights folded, and on the device.
    std::shared_ptr<const detail::GraphParts> folded_on(const detail::GraphParts& graph,
                                                        Device device);
    /// The graph with its weights packed for the target, by the device.
    std::shared_ptr<const detail::GraphParts> packed_for(const detail::GraphParts& graph,
                                                         Device device, const Target& target);

private:
    static constexpr std::size_t max_replayers = 128;
    static constexpr std::size_t max_devices = 64;

    /// Calls `use(replayer, symbols)` with the plan of these sizes' class. If that gives nothing,
    /// it does so with a plan for these sizes alone.
    template <class Use>
    auto with_replayer(const Call& call, const detail::GraphParts& graph, const Shape& sizes,
                       Device device, const Use& use);

    /// `sizes` are expressions of `symbols`.
    std::unique_ptr<Replayer> trace(const Call& call, const detail::GraphParts& graph,
                                    const Dims& sizes, const std::vector<Dim>& symbols,
                                    Device device);

    LruCache<detail::GraphParts> folded_{max_devices};              // and packed
    LruCache<std::unique_ptr<Replayer>> replayers_{max_replayers};  // null for a class with no plan
};

}  // namespace fusile::transforms
