// The decimal digits of finite floats.
#pragma once

#include <string>

#include "base/types/number.hpp"

namespace fusile::print {

enum class Notation { positional, scientific };

/// The parts of "-12.5" or "-1.25e+01".
struct Digits {
    std::string whole;     ///< with the sign
    std::string fraction;  ///< without trailing zeros
    int exponent = 0;
};

/// The fewest digits that read back to `number` in its own dtype: float16, float32 or float64.
Digits shortest_digits(Number number, Notation notation);

/// The exact value, rounded to `places` digits after the point.
Digits rounded_digits(Number number, Notation notation, std::size_t places);

}  // namespace fusile::print
