// Sparse matrices, and reductions over segments. An index that is negative or too large is an
// IndexError when a result is read.
#pragma once

#include <fusile/tree.hpp>

namespace fusile::sparse {

/// A list of entries, in which those of one place add up. It is a tree, so it passes through the
/// transforms, and its values have derivatives. Products are fastest if the rows ascend.
struct Matrix {
    Tensor rows;
    Tensor columns;
    Tensor values;
    /// It has no elements. Its shape is the matrix's, followed by 0.
    Tensor extents;
    FUSILE_TREE(rows, columns, values, extents)

    Dims dims() const { return {extents.dim(0), extents.dim(1)}; }
};

/// From the coordinates of each value.
Matrix coo(const Operand& rows, const Operand& columns, const Operand& values, const Dims& shape);
/// From compressed rows: those of row `i` are the entries from `offsets[i]` up to `offsets[i + 1]`.
/// Offsets that do not rise from 0 to the number of entries are an IndexError too.
Matrix csr(const Operand& offsets, const Operand& columns, const Operand& values,
           const Dims& shape);
/// The elements that are not zero. It evaluates `x`, and waits for their number.
Matrix from_dense(const Operand& x);

struct CompressedRows {
    Tensor offsets;
    Tensor columns;
    Tensor values;
    FUSILE_TREE(offsets, columns, values)
};

/// Each row keeps the order of its entries.
CompressedRows to_csr(const Matrix& a);
Tensor to_dense(const Matrix& a);
Matrix transpose(const Matrix& a);
Tensor diagonal(const Matrix& a);

/// The product with a vector, or with anything whose first axis goes over the columns.
Tensor matmul(const Matrix& a, const Operand& x);

/// Reduces the positions of the first axis that have the same number in `segments`, which need not
/// be sorted. An empty segment gives what the reduction starts from, or NaN for the mean.
Tensor segment_sum(const Operand& x, const Operand& segments, const Dim& count);
Tensor segment_mean(const Operand& x, const Operand& segments, const Dim& count);
Tensor segment_min(const Operand& x, const Operand& segments, const Dim& count);
Tensor segment_max(const Operand& x, const Operand& segments, const Dim& count);

}  // namespace fusile::sparse
