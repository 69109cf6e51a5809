// The text of a tensor's elements, by the rules of NumPy 2.3 and later. NumPy has no bfloat16, so
// that prints as the same values would in float32.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/types/number.hpp"

namespace fusile::print {

/// Formats a single number, with all the digits that it needs.
std::string format_scalar(Number number);
std::string format_scalar(Number real, Number imaginary);

/// Formats one or more numbers of one dtype in a common notation, padded to a common width.
std::vector<std::string> format_aligned(std::span<const Number> numbers);
std::vector<std::string> format_aligned(std::span<const Number> reals,
                                        std::span<const Number> imaginaries);

}  // namespace fusile::print
