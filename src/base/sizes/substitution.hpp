#pragma once

#include <map>
#include <span>

#include "base/sizes/polynomial.hpp"

namespace fusile::sizes {

/// Puts sizes in the place of symbols. Symbols go by their names, and any other stays.
class Substitution {
public:
    Substitution() = default;
    Substitution(std::span<const Dim> symbols, std::span<const Dim> values);

    /// Before the first use.
    void set(const std::string& name, Dim value) { values_[name] = std::move(value); }
    bool has(const std::string& name) const { return values_.contains(name); }

    /// Throws ShapeError if the result overflows or divides by zero.
    Dim operator()(const Dim& size);
    Dims operator()(const Dims& shape);

private:
    Dim of(const AtomPtr& atom);

    std::map<std::string, Dim> values_;
    std::map<Digest, Dim> atoms_;
};

}  // namespace fusile::sizes
