#pragma once

#include <initializer_list>
#include <span>

#include "kernel/dsl/expr.hpp"

namespace fusile::lang::math {

/// Constants that are exact in float32, and those that take their place in float64.
struct Table {
    std::span<const double> like(Expr x) const { return is_double(x) ? wide : narrow; }

    std::initializer_list<double> narrow;
    std::initializer_list<double> wide;
};

}  // namespace fusile::lang::math
