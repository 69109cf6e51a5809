// A product is a gather and a scatter. The scheduler fuses the two, and sums runs of equal rows
// before it writes, so coordinates are as fast as compressed rows and need no kernel of their own.

#include "ops/sparse.hpp"

#include <fusile/creation.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/indexing.hpp>
#include <fusile/joining.hpp>
#include <fusile/reductions.hpp>
#include <fusile/sorting.hpp>

#include "api/promotion.hpp"
#include "base/types/error.hpp"
#include "ops/gathering.hpp"
#include "ops/table/op.hpp"

namespace fusile::sparse {
namespace {

using graph::Merge;

Tensor reduce_segments(const Call& call, Merge merge, const Tensor& x, const Operand& segments,
                       const Dim& count) {
    require_ndim(call, x, 1);
    if (segments.tensor(call.op()).dims() != Dims{x.dim(0)}) {
        fail<ShapeError>(
            "{}: the segments have shape {}, and need a number for each of {} positions", call.op(),
            format_shape(segments.tensor(call.op()).dims()), x.dim(0));
    }
    if (merge != Merge::add) require_kind(call, ir::Domain::ordered, x.dtype());
    Dims shape = x.dims();
    shape[0] = count;
    checked_size(call.op(), shape);
    const Number start = merge == Merge::add       ? Number::from(0, x.dtype())
                         : merge == Merge::minimum ? Number::highest(x.dtype())
                                                   : Number::lowest(x.dtype());
    return merge_by_label(call, merge, call.filled(start, shape, x.device()), segments, x, 0);
}

// With as many axes as `x`, so that it goes along the first.
Tensor as_column(const Call& call, const Tensor& line, const Tensor& x) {
    Dims shape(x.ndim(), 1);
    shape[0] = line.dim(0);
    return call.reshape(line, shape);
}

// The labels again, but only once they are known to be in range.
Tensor checked_labels(const Call& call, const Tensor& labels, const Dim& extent, DType dtype) {
    return take_by_label(call, call.iota(dtype, {extent}, labels.device()), labels, 0);
}

}  // namespace

void require_consistent(const Call& call, const Matrix& a) {
    require_ndim(call, a.values, 1, 1);
    require_ndim(call, a.extents, 3, 3);
    for (const Tensor& indices : {a.rows, a.columns}) {
        require_kind(call, ir::Domain::integers, indices.dtype());
        call.require_same_device(indices, a.values);
        if (indices.dims() != a.values.dims()) {
            fail<ShapeError>("{}: the indices have shape {}, and the values {}", call.op(),
                             format_shape(indices.dims()), format_shape(a.values.dims()));
        }
    }
}

Matrix coo(const Operand& rows, const Operand& columns, const Operand& values, const Dims& shape) {
    const Call call("coo", rows);
    if (shape.size() != 2)
        fail<ShapeError>("{}: shape {} is not a matrix's", call.op(), format_shape(shape));
    const Tensor& entries = values.tensor(call.op());
    Matrix a{rows.tensor(call.op()), columns.tensor(call.op()), entries,
             zeros({shape[0], shape[1], 0}, bool_, entries.device())};
    require_consistent(call, a);
    return a;
}

Matrix csr(const Operand& offsets, const Operand& columns, const Operand& values,
           const Dims& shape) {
    const Call call("csr", offsets);
    const Tensor& starts = offsets.tensor(call.op());
    require_kind(call, ir::Domain::integers, starts.dtype());
    Matrix a = coo(columns, columns, values, shape);
    if (starts.dims() != Dims{shape[0] + 1})
        fail<ShapeError>("csr: the offsets have shape {}, and need {} elements",
                         format_shape(starts.dims()), shape[0] + 1);

    // An entry's row is the number of rows that have ended before it.
    const Dim& count = a.values.dim(0);
    const DType index = position_dtype(shape[0]);
    const Tensor places = as_signed_indices(starts, count);
    const Tensor ends = narrow(places, 0, 1, shape[0]);
    const Tensor is_sound =
        all(narrow(places, 0, 0, 1) == 0 && narrow(places, 0, shape[0], 1) == count) &&
        all(narrow(places, 0, 0, shape[0]) <= ends);
    const Tensor ended =
        index_add(zeros({count}, index, starts.device()), ends, 1, 0, {IndexMode::fill});
    a.rows = where(is_sound, astype(cumulative_sum(ended), index), -1);
    return a;
}

Matrix from_dense(const Operand& x) {
    const Call call("from_dense", x);
    const Tensor& dense = x.tensor(call.op());
    require_ndim(call, dense, 2, 2);
    const Tensor places = flat_nonzero(call, dense);
    const Dim width = Dim::max(dense.dim(1), 1);
    return coo(quotient(places, width), places % width,
               take_unchecked(call, call.reshape(dense, {dense.count()}), places, 0), dense.dims());
}

CompressedRows to_csr(const Matrix& a) {
    const Call call("to_csr", a.values);
    require_consistent(call, a);
    const Tensor order = argsort(a.rows);
    const Tensor counts = reduce_segments(
        call, Merge::add, ones_like(a.rows, position_dtype(a.rows.dim(0))), a.rows, a.dims()[0]);
    return {cumulative_sum(counts, 0, {.include_initial = true}),
            take_unchecked(call, checked_labels(call, a.columns, a.dims()[1], int64), order, 0),
            take_unchecked(call, a.values, order, 0)};
}

Tensor to_dense(const Matrix& a) {
    const Call call("to_dense", a.values);
    require_consistent(call, a);
    const Dims shape = a.dims();
    const Dim size = checked_size(call.op(), shape);
    const DType index = position_dtype(size);
    const Tensor places = checked_labels(call, a.rows, shape[0], index) * shape[1] +
                          checked_labels(call, a.columns, shape[1], index);
    return call.reshape(reduce_segments(call, Merge::add, a.values, places, size), shape);
}

Matrix transpose(const Matrix& a) {
    const Call call("transpose", a.values);
    require_consistent(call, a);
    return {a.columns, a.rows, a.values, swapaxes(a.extents, 0, 1)};
}

Tensor diagonal(const Matrix& a) {
    const Call call("diagonal", a.values);
    require_consistent(call, a);
    const Dims shape = a.dims();
    const Tensor is_on = checked_labels(call, a.columns, shape[1], int64) == astype(a.rows, int64);
    const Tensor totals = reduce_segments(
        call, Merge::add, where(is_on, a.values, zeros_like(a.values)), a.rows, shape[0]);
    return narrow(totals, 0, 0, Dim::min(shape[0], shape[1]));
}

Tensor matmul(const Matrix& a, const Operand& x) {
    const Call call("matmul", x);
    require_consistent(call, a);
    const Tensor& dense = x.tensor(call.op());
    require_ndim(call, dense, 1);
    if (dense.dim(0) != a.dims()[1]) {
        fail<ShapeError>("{}: shapes {} and {} do not multiply", call.op(), format_shape(a.dims()),
                         format_shape(dense.dims()));
    }
    const DType dtype = promote(call, a.values.dtype(), dense.dtype());
    const Tensor products = call.cast(as_column(call, a.values, dense), widened(dtype)) *
                            take_by_label(call, dense, a.columns, 0);
    return call.cast(reduce_segments(call, Merge::add, products, a.rows, a.dims()[0]), dtype);
}

Tensor segment_sum(const Operand& x, const Operand& segments, const Dim& count) {
    const Call call("segment_sum", x);
    const Tensor& given = x.tensor(call.op());
    const DType dtype = is_inexact(given.dtype())            ? given.dtype()
                        : is_unsigned_integer(given.dtype()) ? uint64
                                                             : int64;
    return reduce_segments(call, Merge::add, call.cast(given, dtype), segments, count);
}

Tensor segment_mean(const Operand& x, const Operand& segments, const Dim& count) {
    const Call call("segment_mean", x);
    const DType dtype = as_float(x.tensor(call.op()).dtype());
    const Tensor totals =
        reduce_segments(call, Merge::add, astype(x, widened(dtype)), segments, count);
    const Tensor each = ones_like(segments, position_dtype(x.tensor(call.op()).dim(0)));
    return call.cast(
        totals / as_column(call, reduce_segments(call, Merge::add, each, segments, count), totals),
        dtype);
}

Tensor segment_min(const Operand& x, const Operand& segments, const Dim& count) {
    const Call call("segment_min", x);
    return reduce_segments(call, Merge::minimum, x.tensor(call.op()), segments, count);
}

Tensor segment_max(const Operand& x, const Operand& segments, const Dim& count) {
    const Call call("segment_max", x);
    return reduce_segments(call, Merge::maximum, x.tensor(call.op()), segments, count);
}

FUSILE_OP(sparse::coo, "rows, columns, values, shape -> Matrix(rows, columns, values, extents)",
          "A matrix from the coordinates of each value.");
FUSILE_OP(sparse::csr, "offsets, columns, values, shape -> Matrix(rows, columns, values, extents)",
          "A matrix from compressed rows.");
FUSILE_OP(sparse::from_dense, "x -> Matrix(rows, columns, values, extents)",
          "The elements that are not zero.");
FUSILE_OP(sparse::to_csr, "a -> CompressedRows(offsets, columns, values)",
          "A matrix's compressed rows.");
FUSILE_OP(sparse::to_dense, "a", "All the elements of a matrix.");
FUSILE_OP(sparse::transpose, "a -> Matrix(rows, columns, values, extents)",
          "A matrix's transpose.");
FUSILE_OP(sparse::diagonal, "a", "A matrix's main diagonal.");
FUSILE_OP(sparse::matmul, "a, x", "The product of a sparse matrix with a dense vector or matrix.");
FUSILE_OP(sparse::segment_sum, "x, segments, count", "The sum of each segment of the first axis.");
FUSILE_OP(sparse::segment_mean, "x, segments, count",
          "The mean of each segment of the first axis.");
FUSILE_OP(sparse::segment_min, "x, segments, count",
          "The least of each segment of the first axis.");
FUSILE_OP(sparse::segment_max, "x, segments, count",
          "The greatest of each segment of the first axis.");

}  // namespace fusile::sparse
