// NumPy's `x[...]`, whole.

#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include <fusile/views.hpp>

namespace fusile {

struct NewAxis {};
struct Ellipsis {};
inline constexpr NewAxis newaxis;
inline constexpr Ellipsis ellipsis;

/// A tensor holds integers or is a bool mask.
using Subscript = std::variant<Dim, Slice, NewAxis, Ellipsis, Tensor>;

/// `fu::subscript(x, {0, fu::ellipsis, fu::Slice{1}, rows})` is `x[0, ..., 1:, rows]`. A mask is
/// evaluated, since it decides the shape.
Tensor subscript(const Operand& x, const std::vector<Subscript>& subscripts);
/// Replaces what `subscript` would read. The values broadcast, and the last of duplicates wins.
Tensor set_subscript(const Operand& x, const std::vector<Subscript>& subscripts,
                     const Operand& values);

}  // namespace fusile
