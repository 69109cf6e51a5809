#pragma once

#include <fusile/defaults.hpp>

namespace fusile {

/// What this thread's scopes have set.
const Defaults& scoped_defaults();

}  // namespace fusile
