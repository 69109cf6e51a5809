// The cost model: how long a kernel takes, in nanoseconds, from the target's profile.
//
// It is a roofline. Arithmetic and memory traffic mostly overlap, and are shared among the units
// that the schedule keeps busy. It makes no choice that depends on a size, so it adds few guards.
#pragma once

#include "schedule/cost/profile.hpp"
#include "schedule/loops.hpp"

namespace fusile::schedule {

/// What a kernel asks of a device.
struct Demand {
    /// The time that one unit would take for the arithmetic, and for strided and gathered accesses.
    Estimate arithmetic = 0;
    Estimate scattered = 0;
    Estimate bytes = 0;  // to and from memory
    Estimate groups = 1;
    /// How many times one thread waits for its loads.
    Estimate steps = 0;
    Estimate launches = 1;
};

Demand demand_of(const Nest& nest, const Schedule& schedule, const Target& target);
/// With full vectors, contiguous accesses and every unit busy. No schedule asks for less.
Demand least_demand_of(const Nest& nest, const Target& target);

Estimate estimate_time(const Demand& demand, const Target& target);
inline Estimate estimate_time(const Nest& nest, const Schedule& schedule, const Target& target) {
    return estimate_time(demand_of(nest, schedule, target), target);
}

}  // namespace fusile::schedule
