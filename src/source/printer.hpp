#pragma once

#include <string>

#include "source/dialect.hpp"

namespace fusile::source {

/// A lowered kernel as a whole source file.
std::string print(const ir::Kernel& kernel, const Dialect& dialect);

}  // namespace fusile::source
