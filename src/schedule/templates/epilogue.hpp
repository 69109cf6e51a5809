// Elementwise ops that a product's kernel applies to each of its sums, in place of storing it.
#pragma once

#include <optional>

#include "schedule/emit/tiles.hpp"

namespace fusile::schedule {

class Epilogue {
public:
    /// The nest as one, if it reads each element of `product` at just that element's own place.
    static std::optional<Epilogue> of(Nest nest, graph::ValueId product, const Dim& columns,
                                      const Target& target, const Numbering& numbering);

    /// The kernel binds these after the product's factors.
    const std::vector<NestBuffer>& buffers() const { return nest_.buffers; }
    int scalars() const;

    /// Takes the rows of all batches as one matrix.
    using Writer =
        std::function<void(lang::Expr row, lang::Expr column, lang::Expr sum, lang::Expr exists)>;
    /// Declares the buffers in the kernel that is being traced.
    Writer start(Arguments& arguments) const;

private:
    Nest nest_;
    int sum_ = 0;  // the term that stands for it
    Tiling tiling_;
    Target target_;
    const Numbering* numbering_ = nullptr;
};

}  // namespace fusile::schedule
