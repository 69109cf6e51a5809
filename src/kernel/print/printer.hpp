#pragma once

#include <string>

#include "kernel/print/dialect.hpp"

namespace fusile::source {

/// A lowered kernel as a whole source file.
std::string print(const ir::Kernel& kernel, const Dialect& dialect);

/// A lowered function's body as a function, for people to read: what is used once needs no name.
std::string print_function(const ir::Kernel& body, const Dialect& dialect, const std::string& name,
                           std::span<const Parameter> parameters,
                           std::span<const Parameter> results);

}  // namespace fusile::source
