#include "aot/size_box.hpp"

#include <algorithm>

#include <fusile/error.hpp>

#include "base/sizes/size_program.hpp"
#include "base/types/text.hpp"

namespace fusile::aot {
namespace {

std::int64_t width_of(sizes::Range range) { return range.max - range.min + 1; }

}  // namespace

SizeBox::SizeBox(std::vector<Dim> symbols) : symbols_(std::move(symbols)) {
    for (const Dim& symbol : symbols_) ranges_.push_back(sizes::range_of(symbol));
}

SizeBox SizeBox::with_range(std::size_t axis, sizes::Range range) const {
    SizeBox box = *this;
    box.ranges_[axis] = range;
    return box;
}

std::array<SizeBox, 2> SizeBox::halves() const {
    const auto widest = std::ranges::max_element(ranges_, {}, width_of);
    const std::size_t axis = widest - ranges_.begin();
    const std::int64_t middle = widest->min + width_of(*widest) / 2;
    return {with_range(axis, {widest->min, middle - 1}), with_range(axis, {middle, widest->max})};
}

Shape SizeBox::top() const {
    Shape point;
    for (const sizes::Range range : ranges_) point.push_back(range.max);
    return point;
}

double SizeBox::point_count() const {
    double count = 1;
    for (const sizes::Range range : ranges_) count *= static_cast<double>(width_of(range));
    return count;
}

// From the top down, since the largest sizes make the best examples.
std::optional<Shape> SizeBox::find_point(const std::function<bool(const Shape&)>& is_wanted) const {
    for (Shape point = top();;) {
        if (is_wanted(point)) return point;
        std::size_t axis = 0;
        for (; axis < point.size() && point[axis] == ranges_[axis].min; ++axis)
            point[axis] = ranges_[axis].max;
        if (axis == point.size()) return std::nullopt;
        --point[axis];
    }
}

sizes::Substitution SizeBox::narrowing(const Shape& example) const {
    Dims narrowed;
    for (std::size_t axis = 0; axis < symbols_.size(); ++axis) {
        narrowed.push_back(
            sizes::symbol(sizes::as_symbol(symbols_[axis])->name, ranges_[axis], example[axis]));
    }
    return {symbols_, narrowed};
}

std::vector<sizes::Guard> SizeBox::guards() const {
    std::vector<sizes::Guard> guards;
    for (std::size_t axis = 0; axis < symbols_.size(); ++axis) {
        const Dim& symbol = symbols_[axis];
        const auto [least, most] = ranges_[axis];
        if (least > sizes::range_of(symbol).min)
            guards.push_back({symbol - least, sizes::Guard::Kind::natural});
        if (most < sizes::range_of(symbol).max)
            guards.push_back({most - symbol, sizes::Guard::Kind::natural});
    }
    return guards;
}

bool SizeBox::proves(const sizes::Guard& guard) const try {
    const Dim size = narrowing(top())(guard.size);
    switch (guard.kind) {
    case sizes::Guard::Kind::zero: return always_at_most(0, size) && always_at_most(size, 0);
    case sizes::Guard::Kind::nonzero: return always_at_most(1, size) || always_at_most(size, -1);
    case sizes::Guard::Kind::natural: return always_at_most(0, size);
    }
    return false;
} catch (const ShapeError&) {
    return false;  // it overflows, or divides by zero
}

std::int64_t SizeBox::upper_bound(const Dim& size) const {
    constexpr int max_halvings = 8;
    return size.is_symbolic() ? upper_bound(size, max_halvings) : size.value();
}

// Interval arithmetic is exact for a size that only grows with the symbols, as most do. For others
// it is closer over a smaller box.
std::int64_t SizeBox::upper_bound(const Dim& size, int halvings) const {
    constexpr double max_tried_points = 256;
    std::int64_t bound = sizes::range_of(size).max;
    try {
        const Dim narrowed = narrowing(top())(size);
        bound = sizes::range_of(narrowed).max;
        if (bound == example_of(narrowed)) return bound;
    } catch (const ShapeError&) {
        // It has no value at the top, which some guard then rules out.
    }
    if (point_count() <= max_tried_points) return greatest_value(size);
    if (halvings == 0) return bound;
    const auto [lower, upper] = halves();
    return std::max(lower.upper_bound(size, halvings - 1), upper.upper_bound(size, halvings - 1));
}

std::int64_t SizeBox::greatest_value(const Dim& size) const {
    sizes::SizeProgram program(symbols_);
    const int result = program.add(size);
    std::int64_t greatest = 0;
    Shape registers;
    find_point([&](const Shape& point) {
        if (program.run(point, registers)) greatest = std::max(greatest, registers[result]);
        return false;
    });
    return greatest;
}

std::string SizeBox::describe(const Shape& point) const {
    std::vector<std::string> values;
    for (const Dim& symbol : symbols_)
        values.push_back(fmt::format("{} = {}", symbol, point[values.size()]));
    return join(values, ", ");
}

}  // namespace fusile::aot
