#include "graph/shapes/size_classes.hpp"

#include <algorithm>

namespace fusile::graph {
namespace {

// A schedule that suits the top of a class is still fair at a quarter of that, and each class may
// cost a compile of every kernel.
constexpr std::int64_t class_ratio = 4;
// Multiples of this get whole vectors on every device, so they are a class of their own, where a
// row is long enough for vectors to matter.
constexpr std::int64_t aligned_multiple = 16;
constexpr std::int64_t max_unaligned_size = 64;

}  // namespace

SizeClass::SizeClass(std::span<const Dim> symbols, const Shape& values) {
    for (std::size_t i = 0; i < symbols.size(); ++i) {
        const sizes::Atom* symbol = sizes::as_symbol(symbols[i]);
        const std::int64_t value = values[i];
        std::int64_t top = std::min<std::int64_t>(value, 1);
        while (top < value) top *= class_ratio;
        const std::int64_t factor =
            top > max_unaligned_size && value % aligned_multiple == 0 ? aligned_multiple : 1;
        const std::int64_t least =
            std::max(value > 1 ? top / class_ratio + 1 : value, symbol->range.min);
        const sizes::Range range{(least + factor - 1) / factor,
                                 std::min(top, symbol->range.max) / factor};
        axes_.push_back({symbol, factor, range});
        key_.insert(key_.end(), {top, factor});
        if (range.min < range.max) values_.push_back(value / factor);
    }
}

// An odd example seldom equals one of the graph's fixed extents by chance, which would fix it.
Dim SizeClass::Axis::own_symbol() const {
    const std::int64_t example = factor == 1 && range.max % 2 == 0 ? range.max - 1 : range.max;
    return sizes::symbol(symbol->name, range, example);
}

std::vector<Dim> SizeClass::symbols() const {
    std::vector<Dim> own;
    for (const Axis& axis : axes_) {
        if (axis.range.min < axis.range.max) own.push_back(axis.own_symbol());
    }
    return own;
}

Dims SizeClass::sizes() const {
    Dims all;
    for (const Axis& axis : axes_) all.push_back(axis.factor * axis.own_symbol());
    return all;
}

}  // namespace fusile::graph
