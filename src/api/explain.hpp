#pragma once

#include <fusile/explain.hpp>

#include "schedule/plan_writer.hpp"

namespace fusile {

/// Appends a draft's kernels and regions, with `sizes` in the place of its symbols.
void add_draft(Explanation& explanation, const schedule::Draft& draft, sizes::Substitution sizes,
               Device device);

}  // namespace fusile
