// Stands in for a file's member that could not be loaded. It keeps its name, and any use says why.
#pragma once

#include <string>

#include <fusile/io.hpp>

namespace fusile {

/// A tensor without a value. `why_unreadable` gives the reason back.
Tensor unreadable_tensor(std::string reason);

/// Throws FileError with the reason, if the tensor has one.
void require_readable(const Tensor& x);

}  // namespace fusile
