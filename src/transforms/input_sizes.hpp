#pragma once

#include <fusile/graph.hpp>

#include "api/call.hpp"

namespace fusile::transforms {

/// How a graph's named sizes follow from the shapes of its inputs.
class InputSizes {
public:
    /// Throws ShapeError unless each symbol is some extent, or that is a linear function of it.
    InputSizes(const Call& call, std::vector<Spec> inputs);

    const std::vector<Dim>& symbols() const { return symbols_; }
    /// Throws ShapeError if the size has another symbol.
    void require_known(const Call& call, const Dim& size) const;

    /// The value of each symbol. Throws unless the inputs suit the specs.
    Dims read(const Call& call, std::span<const Tensor> inputs) const;

private:
    /// The extent of this axis is `scale * symbol + offset`.
    struct Source {
        std::size_t input = 0;
        std::size_t axis = 0;
        std::int64_t scale = 1;
        std::int64_t offset = 0;
    };

    std::optional<Source> find_source(const Dim& symbol) const;

    std::vector<Spec> inputs_;
    std::vector<Dim> symbols_;
    std::vector<Source> sources_;  // by symbol
};

}  // namespace fusile::transforms
