#pragma once

#include "schedule/variant.hpp"

namespace fusile::schedule {

/// Returns a traced program of plain sizes, ready to run with these scalars. A program that differs
/// from earlier ones only in its sizes is planned for symbolic sizes, and later ones share that
/// plan.
std::shared_ptr<const runtime::Executable> executable_for(const graph::Program& program,
                                                          std::span<const std::uint64_t> scalars,
                                                          const Setting& setting);

}  // namespace fusile::schedule
