#pragma once

#include <string_view>

namespace fusile {

/// The version of the library that is loaded, as "major.minor.patch".
std::string_view version();

}  // namespace fusile
