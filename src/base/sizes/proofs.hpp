// What holds of sizes at every value of their symbols. False means only that no proof was found.
#pragma once

#include <fusile/dim.hpp>

namespace fusile {

bool always_equal(const Dim& a, const Dim& b);
bool always_at_most(const Dim& a, const Dim& b);
bool always_multiple(const Dim& a, const Dim& factor);

}  // namespace fusile
