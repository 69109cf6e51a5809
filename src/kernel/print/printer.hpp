#pragma once

#include <string>

#include "kernel/print/dialect.hpp"

namespace fusile::source {

/// Prints a lowered kernel as a whole source file.
std::string print(const ir::Kernel& kernel, const Dialect& dialect);

/// Prints a lowered function for people to read. Values that are used once are written inline.
std::string print_function(const ir::Kernel& body, const Dialect& dialect, const std::string& name,
                           std::span<const Parameter> parameters,
                           std::span<const Parameter> results);

}  // namespace fusile::source
