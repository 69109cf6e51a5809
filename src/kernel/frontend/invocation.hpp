#pragma once

#include <fusile/lang/invocation.hpp>

#include "base/types/target.hpp"

namespace fusile::frontend {

Capabilities capabilities_of(const Target& target);

}  // namespace fusile::frontend
