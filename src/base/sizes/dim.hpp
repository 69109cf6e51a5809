// The library's own arithmetic on Dims. See assumptions.hpp for how to compare them.
#pragma once

#include <algorithm>

#include <fmt/core.h>

#include "base/sizes/assumptions.hpp"

namespace fusile {

/// Of sizes that are not negative.
Dim ceil_div(const Dim& a, const Dim& b);
inline Dim round_up(const Dim& a, const Dim& b) { return ceil_div(a, b) * b; }
/// Toward minus infinity, for a positive divisor.
Dim floor_div(const Dim& a, const Dim& b);
/// The least n for which 2^n is at least the size, which is positive.
inline Dim ceil_log2(const Dim& x) { return sizes::apply(sizes::Op::bit_width, x - 1); }
inline Dim magnitude(const Dim& x) { return Dim::max(x, -x); }
inline Dim clamped(const Dim& x, const Dim& least, const Dim& most) {
    return Dim::min(Dim::max(x, least), most);
}

/// For a map with sizes as its keys.
struct SizeOrder {
    bool operator()(const Dim& a, const Dim& b) const { return std::is_lt(order(a, b)); }
};

}  // namespace fusile

template <>
struct fmt::formatter<fusile::Dim> {
    static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
    static auto format(const fusile::Dim& size, fmt::format_context& context) {
        const std::string text = to_string(size);
        return std::copy(text.begin(), text.end(), context.out());
    }
};
