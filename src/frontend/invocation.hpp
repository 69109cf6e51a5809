#pragma once

#include <fusile/lang/invocation.hpp>

#include "core/target.hpp"

namespace fusile::frontend {

Capabilities capabilities_of(const Target& target);

}  // namespace fusile::frontend
