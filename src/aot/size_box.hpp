#pragma once

#include <functional>

#include "base/sizes/dim.hpp"
#include "base/sizes/substitution.hpp"

namespace fusile::aot {

/// A range of values for each of a graph's symbols. A point is one value for each.
class SizeBox {
public:
    /// All the values that they may take.
    explicit SizeBox(std::vector<Dim> symbols);

    const std::vector<Dim>& symbols() const { return symbols_; }
    sizes::Range range(std::size_t axis) const { return ranges_[axis]; }
    SizeBox with_range(std::size_t axis, sizes::Range range) const;
    /// Across the axis that has the most values.
    std::array<SizeBox, 2> halves() const;

    Shape top() const;
    double point_count() const;
    std::optional<Shape> find_point(const std::function<bool(const Shape&)>& is_wanted) const;

    /// Puts in each symbol's place one with these bounds and this example, or else its one value.
    sizes::Substitution narrowing(const Shape& example) const;
    /// What a point must pass to be in the box.
    std::vector<sizes::Guard> guards() const;
    /// At every point. False means only that no proof was found.
    bool proves(const sizes::Guard& guard) const;
    /// At no point is the size more. It is seldom far from the most.
    std::int64_t upper_bound(const Dim& size) const;

    /// "batch = 8, length = 100".
    std::string describe(const Shape& point) const;

private:
    std::int64_t upper_bound(const Dim& size, int halvings) const;
    std::int64_t greatest_value(const Dim& size) const;

    std::vector<Dim> symbols_;
    std::vector<sizes::Range> ranges_;
};

}  // namespace fusile::aot
