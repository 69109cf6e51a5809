// What follows from the slots that a plan's steps read and write. Steps go by their numbers.
#pragma once

#include <limits>

#include "plan/plan.hpp"

namespace fusile::runtime {

/// The steps, from the first to the last, during which a slot's contents matter.
struct Lifetime {
    static constexpr int end_of_run = std::numeric_limits<int>::max();

    int first = end_of_run;
    int last = -1;

    bool is_empty() const { return last < first; }
    bool overlaps(Lifetime other) const { return first <= other.last && other.first <= last; }
};

/// By slot. What a loop takes from outside, it needs to its end, and so does a transfer.
std::vector<Lifetime> lifetimes_of(const Plan& plan);

/// For each step, the nearest earlier steps that it must follow, in order: the last to write each
/// slot that it uses, and those that have since read a slot that it writes. That is within one pass
/// of a loop. The status words order nothing, since each op has its own.
std::vector<std::vector<int>> dependences_of(const Plan& plan);

}  // namespace fusile::runtime
