// A file's member that has no tensor. It keeps its name among the others, and any use says why.
#pragma once

#include <string>

#include <fusile/io.hpp>

namespace fusile {

/// A tensor without a value. `why_unreadable` gives the reason back.
Tensor unreadable_tensor(std::string reason);

/// Throws FileError with the reason, if the tensor has one.
void require_readable(const Tensor& x);

}  // namespace fusile
