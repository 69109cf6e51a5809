#pragma once

#include <optional>
#include <string_view>

#include "loops/schedule.hpp"

namespace fusile::loops {

/// Returns the first rule that the schedule breaks, or nothing if it may be lowered. Every legal
/// schedule gives the right result.
std::optional<std::string_view> why_illegal(const Nest& nest, const Schedule& schedule,
                                            const Target& target);

}  // namespace fusile::loops
