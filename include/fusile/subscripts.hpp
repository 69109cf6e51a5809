// NumPy's `x[...]`, whole.

#pragma once

#include <cstdint>
#include <initializer_list>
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

namespace detail {

/// One subscript of `x[i]` or `x(i, j)`, with the line that it is on.
struct Key {
    template <class T>
        requires(std::convertible_to<T, fusile::Subscript> && !std::same_as<T, bool>)
    Key(T given, CallSite line = CallSite::current()) : subscript(std::move(given)), site(line) {}
    /// Braces always make a slice: `{}`, `{start}`, `{start, stop}` or `{start, stop, step}`.
    Key(std::initializer_list<std::optional<Position>> slice, CallSite line = CallSite::current());

    fusile::Subscript subscript;
    CallSite site;
};

}  // namespace detail

}  // namespace fusile
