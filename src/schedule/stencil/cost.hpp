// The cost model of pipelines. Costs are measured in additions, as in the table of ops.
#pragma once

#include <optional>

#include "loops/stencil/schedule.hpp"

namespace fusile::stencil {

/// What a launch asks of a device, for each point of the grid.
struct PointCost {
    double additions = 0;
    double bytes = 0;
};

/// The time of a launch, by the model that nests are judged by.
Estimate estimate_time(const Pipeline& pipeline, const PointCost& cost, const Target& target);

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
    /// With no halos.
    double bytes_per_point() const { return bytes_read_ + bytes_written_; }

    /// This counts the halos, idle threads and idle compute units.
    PointCost operator()(const Stages& stages, const Schedule& schedule, const Window& window,
                         std::span<const double> block_costs) const;
    /// In nanoseconds, without the launch itself. A group moves data and computes in turns.
    double time_of(const PointCost& cost) const;

private:
    const Pipeline& pipeline_;
    const Target& target_;
    std::vector<double> extents_;
    std::array<bool, max_axes> is_padded_ = {};
    double points_ = 1;
    double bytes_read_ = 0;  // for each point
    double bytes_written_ = 0;
    double time_of_byte_ = 0;
};

/// The time of starting a kernel on every compute unit.
double time_of_launch(const Target& target);

/// The least power of two that is no less.
double rough_value(const Dim& size);

}  // namespace fusile::stencil
