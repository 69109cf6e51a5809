#pragma once

#include <span>

#include "base/sizes/dim.hpp"

namespace fusile::graph {

/// The values of some symbols that are near enough to these to share a plan. It follows from the
/// values alone, so the plan that a call gets does not depend on earlier calls.
class SizeClass {
public:
    SizeClass(std::span<const Dim> symbols, const Shape& values);

    /// Equal for values of one class.
    const Shape& key() const { return key_; }
    /// Of `symbols()`.
    const Shape& values() const { return values_; }

    /// The class's own symbols, which have narrow bounds.
    std::vector<Dim> symbols() const;
    /// What stands for each of the given symbols: a number, or a multiple of one of the class's.
    Dims sizes() const;

private:
    /// The value is `factor` times a number in the range.
    struct Axis {
        const sizes::Atom* symbol;
        std::int64_t factor;
        sizes::Range range;

        Dim own_symbol() const;
    };

    std::vector<Axis> axes_;
    Shape key_;
    Shape values_;
};

}  // namespace fusile::graph
