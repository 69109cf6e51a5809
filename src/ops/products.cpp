#include "ops/products.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include <fusile/creation.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/joining.hpp>
#include <fusile/linalg.hpp>
#include <fusile/reductions.hpp>
#include <fusile/views.hpp>

#include "api/promotion.hpp"
#include "base/sizes/estimate.hpp"
#include "base/types/error.hpp"
#include "ops/matrices.hpp"
#include "ops/reduction.hpp"
#include "ops/table/op.hpp"

namespace fusile {
namespace {

// A GPU takes longer to start a tiled GEMM that is small and thin than to compute it.
constexpr double max_thin_side = 16;
constexpr double max_thin_products = 1 << 19;
// Matrices up to this size fuse with their neighbours, as whole chains.
constexpr double max_small_side = 12;

// Both have at least two axes, and one dtype.
Tensor multiply_matrices(const Call& call, const Tensor& a, const Tensor& b) {
    const auto batch_of = [](const Tensor& x) {
        return Dims(x.dims().begin(), x.dims().end() - 2);
    };
    const auto matrices = [](Dims batch, const Dim& rows, const Dim& columns) {
        batch.insert(batch.end(), {rows, columns});
        return batch;
    };
    const Dims batch = broadcast_shapes(call.op(), batch_of(a), batch_of(b));
    const Dim& k = a.dim(-1);
    const Dim& columns = b.dim(-1);
    const Dims shape = matrices(batch, a.dim(-2), columns);
    if (is_zero(checked_size(call.op(), shape)) || is_zero(k))
        return zeros(shape, a.dtype(), a.device());

    // If the right operand is one matrix, the left one's batch is just more rows.
    const bool merges_batch = known_equal(element_count(batch_of(b)), 1);
    const Dim batches = merges_batch ? 1 : element_count(batch);
    const Dim rows = (merges_batch ? element_count(batch) : 1) * a.dim(-2);
    const Tensor left =
        call.reshape(call.expand(a, matrices(batch, a.dim(-2), k)), {batches, rows, k});
    const Tensor right = call.reshape(
        merges_batch ? b : call.expand(b, matrices(batch, k, columns)), {batches, k, columns});
    return call.reshape(
        call.add(graph::Matmul{}, std::array{left, right}, {{a.dtype(), {batches, rows, columns}}}),
        shape);
}

std::vector<int> axes_from(int first, int count) {
    std::vector<int> axes(count);
    std::iota(axes.begin(), axes.end(), first);
    return axes;
}

}  // namespace

bool is_worth_tiling(const Dims& left, const Dims& right, const Target& target) {
    const Estimate rows = left[1];
    const Estimate k = left[2];
    const Estimate columns = right[2];
    if (target.processor == Processor::gpu &&
        (rows <= max_thin_side || k <= max_thin_side || columns <= max_thin_side) &&
        Estimate(left[0]) * rows * k * columns <= max_thin_products)
        return false;
    return rows > 2 && columns > 2 && k > 4 && Estimate::max(k, columns) > max_small_side &&
           (rows > 8 || columns > 8);
}

Tensor matmul_by_reduction(const Call& call, const Tensor& left, const Tensor& right) {
    const DType wide = in_whole_words(left.dtype());
    const Tensor products =
        call.cast(expand_dims(left, 3), wide) * call.cast(expand_dims(right, 1), wide);
    const graph::Reduce over_k{{2}, contraction_combiner(graph::Contraction::thin, wide)};
    return call.cast(
        add_reduction(call, over_k, {products}, {left.dim(0), left.dim(1), right.dim(2)})[0],
        left.dtype());
}

Tensor matmul(const Operand& a, const Operand& b, MatmulOptions options) {
    const Call call("matmul", a);
    const Tensor& left = a.tensor(call.op());
    const Tensor& right = b.tensor(call.op());
    call.require_same_device(left, right);
    for (const Tensor& x : {left, right}) require_ndim(call, x, 1);
    if (const Dim& k = right.dim(right.ndim() == 1 ? 0 : -2); k != left.dim(-1)) {
        fail<ShapeError>("{}: shapes {} and {} do not multiply: {} columns meet {} rows", call.op(),
                         format_shape(left.dims()), format_shape(right.dims()), left.dim(-1), k);
    }
    for (const Tensor& x : {left, right}) {
        if (options.dtype && !can_cast(x.dtype(), *options.dtype))
            fail<TypeError>("matmul: {} does not hold every value of {}; name a wider dtype",
                            *options.dtype, x.dtype());
    }
    const DType result =
        options.dtype ? *options.dtype : promote(call, left.dtype(), right.dtype());
    const DType dtype = is_float8(result) ? float32 : result;
    const auto matrices = [&](const Tensor& x, int axis) {
        const Tensor given = call.cast(x, result);
        return call.cast(x.ndim() == 1 ? expand_dims(given, axis) : given, dtype);
    };
    Tensor product =
        call.cast(multiply_matrices(call, matrices(left, 0), matrices(right, 1)), result);
    if (left.ndim() == 1) product = squeeze(product, -2);
    return right.ndim() == 1 ? squeeze(product, -1) : product;
}

Tensor vecdot(const Operand& a, const Operand& b, Axis axis) {
    const Call call("vecdot", a);
    const Tensor left = moveaxis(a, axis, -1);
    const Tensor right = moveaxis(b, axis, -1);
    if (left.dim(-1) != right.dim(-1)) {
        fail<ShapeError>("vecdot: shapes {} and {} differ on axis {}",
                         format_shape(a.tensor(call.op()).dims()),
                         format_shape(b.tensor(call.op()).dims()), static_cast<int>(axis));
    }
    const DType dtype = promote(call, left.dtype(), right.dtype());
    const auto wide = [&](const Tensor& x) {
        return call.cast(call.cast(x, dtype), widened(dtype));
    };
    return call.cast(sum(wide(conj(left)) * wide(right), -1), dtype);
}

Tensor outer(const Operand& a, const Operand& b) {
    const Call call("outer", a);
    return reshape(a, {a.tensor(call.op()).count(), 1}) * reshape(b, {b.tensor(call.op()).count()});
}

Tensor tensordot(const Operand& a, const Operand& b, int axes) {
    const Call call("tensordot", a);
    if (axes < 0) fail<ValueError>("tensordot: {} axes cannot be summed over; use 0 or more", axes);
    for (const Operand* x : {&a, &b}) require_ndim(call, x->tensor(call.op()), axes);
    return tensordot(a, b, axes_from(-axes, axes), axes_from(0, axes));
}

Tensor tensordot(const Operand& a, const Operand& b, const std::vector<int>& axes_of_a,
                 const std::vector<int>& axes_of_b) {
    const Call call("tensordot", a);
    const int count = static_cast<int>(axes_of_a.size());
    if (std::ssize(axes_of_b) != count)
        fail<ValueError>("tensordot: {} axes cannot pair with {}", count, axes_of_b.size());
    const Tensor left = moveaxis(a, axes_of_a, axes_from(-count, count));
    const Tensor right = moveaxis(b, axes_of_b, axes_from(0, count));
    Dims shape(left.dims().begin(), left.dims().end() - count);
    const Dims summed(left.dims().end() - count, left.dims().end());
    const Dims rest(right.dims().begin() + count, right.dims().end());
    if (!std::equal(summed.begin(), summed.end(), right.dims().begin())) {
        fail<ShapeError>("tensordot: the axes to sum over have extents {} and {}",
                         format_shape(summed),
                         format_shape({right.dims().begin(), right.dims().begin() + count}));
    }
    const Tensor product =
        matmul(call.reshape(left, {element_count(shape), element_count(summed)}),
               call.reshape(right, {element_count(summed), element_count(rest)}));
    shape.insert(shape.end(), rest.begin(), rest.end());
    return call.reshape(product, shape);
}

Tensor cross(const Operand& a, const Operand& b, Axis axis) {
    const Call call("cross", a);
    const auto parts_of = [&](const Operand& x) {
        const Dims& shape = x.tensor(call.op()).dims();
        if (shape[resolve_axis(call.op(), axis, shape)] != 3)
            fail<ShapeError>("cross: axis {} of shape {} does not have extent 3",
                             static_cast<int>(axis), format_shape(shape));
        return unstack(x, axis);
    };
    const std::vector<Tensor> u = parts_of(a);
    const std::vector<Tensor> v = parts_of(b);
    return stack({u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]},
                 axis);
}

Tensor matrix_power(const Operand& a, std::int64_t exponent) {
    const Call call("matrix_power", a);
    const Tensor& given = square_matrices(call, a);
    if (exponent == 0)
        return call.expand(eye(given.dim(-1), {.dtype = given.dtype()}, given.device()),
                           given.dims());
    Tensor square = exponent < 0 ? inv(a) : given;
    Tensor product;
    for (; exponent != 0; exponent /= 2, square = matmul(square, square)) {
        if (exponent % 2 != 0) product = product.has_value() ? matmul(product, square) : square;
    }
    return product;
}

Tensor trace(const Operand& x, std::int64_t offset, Axis first, Axis second) {
    const Call call("trace", x);
    return sum(diagonal(x, offset, first, second), -1);
}

namespace {

Tensor any_tensordot(const Operand& a, const Operand& b, dynamic::Given axes,
                     const std::optional<std::vector<int>>& axes_of_b) {
    return axes_of_b ? tensordot(a, b, axes.to<std::vector<int>>(), *axes_of_b)
                     : tensordot(a, b, axes.to<int>());
}

}  // namespace

FUSILE_FIELDS(MatmulOptions, dtype)

FUSILE_OP(matmul, "a, b, /", "The matrix product. An operand with one axis is a vector.");
FUSILE_OP(vecdot, "a, b, /, *, axis=-1", "`sum(conj(a) * b)` along one axis.");
FUSILE_OP(outer, "a, b, /", "The product of each element of `a` with each of `b`.");
FUSILE_OP_AS(tensordot, any_tensordot, "a, b, /, axes: Ints=2, axes_of_b=None",
             "Sums products over the last axes of `a` and the first of `b`, or over those named.");
FUSILE_OP(cross, "a, b, /, *, axis=-1", "The cross product of vectors of three elements.");
FUSILE_OP(matrix_power, "a, n, /", "A matrix's power. A negative one is of its inverse.");
FUSILE_OP(trace, "x, /, *, offset=0, axis1=-2, axis2=-1", "The sum of a diagonal.");

}  // namespace fusile
