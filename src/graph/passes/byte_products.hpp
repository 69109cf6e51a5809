// A product of 8-bit integers, as a sum of `dot_bytes` over words that hold four steps of K each.
//
// That op takes unsigned bytes on the left and signed ones on the right. So with zero points, which
// also make up for the other signs,
//
//     sum((a - za) * (b - zb)) = sum(a * b) - za * sum(b) - zb * (sum(a) - K * za)
//
// Integers wrap, so this is exact.
#pragma once

#include "graph/passes/replacing.hpp"

namespace fusile::graph {

class ByteProduct {
public:
    /// An operand is `bytes - zero`, through some views.
    struct Operand {
        ValueId bytes;
        std::vector<const Operation*> views;  // of the bytes, in the order in which they apply
        std::optional<ValueId> zero = {};
        std::size_t views_of_zero = 0;  // the last so many
    };

    /// Nothing unless it is a Matmul of such operands, whose zero points do not change along K.
    static std::optional<ByteProduct> find(const Program& program, const Operation& operation);

    const Operand& right() const { return right_; }

    /// (batches, rows, words) and (batches, words, columns).
    ValueId left_words(Builder& out) const;
    ValueId right_words(Builder& out) const;
    /// (batches, 1, columns), if `finish` needs them.
    std::optional<ValueId> column_sums(Builder& out) const;

    /// The Matmul's result, from the product of the words.
    ValueId finish(Builder& out, ValueId dots, ValueId left_words,
                   std::optional<ValueId> column_sums) const;

private:
    ByteProduct(const Program& program, const Operation& product, Operand left, Operand right)
        : program_(&program),
          product_(&product),
          left_(std::move(left)),
          right_(std::move(right)) {}

    ValueId bytes_as(Builder& out, const Operand& x, DType dtype) const;
    bool has_zero(const Operand& x, DType dtype) const;
    ValueId zero_as(Builder& out, const Operand& x, DType dtype, int k_axis) const;

    const Program* program_;
    const Operation* product_;
    Operand left_;
    Operand right_;
};

/// The tiled sum of `op` over the last axes of two views, which have this shape.
ValueId sum_over_views(Builder& out, ir::Op op, const std::array<ValueId, 2>& sources,
                       const std::array<Dims, 2>& strides, const Dims& shape, int summed_axes);

}  // namespace fusile::graph
