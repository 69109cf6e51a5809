// The cost model of pipelines. Costs are measured in additions, as in the table of ops.
#pragma once

#include <optional>

#include "loops/stencil/schedule.hpp"

namespace fusile::stencil {

/// The cost of a launch, during which the whole device waits.
double cost_of_launch(const Target& target);

/// The cost of moving the bytes, which is less if they stay in the last-level cache.
Estimate cost_of_traffic(const Estimate& bytes, const Target& target);

/// What one thread spends on one block of each sweep. Gives nothing if a sweep's code would be so
/// long that it spills its registers or is slow to compile.
std::optional<std::vector<double>> block_costs(const Pipeline& pipeline, const Stages& stages,
                                               const Schedule& schedule, const Target& target);

/// Estimates launches of one pipeline. Its sizes are rounded up to powers of two, so that a plan
/// serves many sizes.
class LaunchCosts {
public:
    LaunchCosts(const Pipeline& pipeline, const Target& target);

    double extent(int axis) const { return extents_[axis]; }
    double points() const { return points_; }
    /// The cost of reading and writing the tensors, for each point.
    double traffic() const { return reading_ + writing_; }

    /// The cost of a launch's groups, with their halos, idle threads and idle compute units.
    double operator()(const Stages& stages, const Schedule& schedule, const Window& window,
                      std::span<const double> block_costs) const;

private:
    const Pipeline& pipeline_;
    const Target& target_;
    std::vector<double> extents_;
    double points_ = 1;
    // For each point.
    double reading_ = 0;
    double writing_ = 0;
};

/// The least power of two that is no less.
double rough_value(const Dim& size);

}  // namespace fusile::stencil
