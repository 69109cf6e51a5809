// QR, SVD and `eigh` by a vendor's library, in double precision as on the host. Kernels bring the
// matrices into its column-major form, and its results out of that.

#include "schedule/templates/template_op.hpp"

namespace fusile::schedule {
namespace {

using lang::Expr;

/// Where a result lies among the library's outputs.
struct FactorView {
    Storage storage;
    Dim rows;
    Dim columns;
    Dim row_stride;
    Dim column_stride;
    Dim matrix_stride;
    bool is_upper = false;  // whether it has zeros below its diagonal
};

FactorView column_major(const Storage& storage, const Dim& rows, const Dim& columns) {
    return {storage, rows, columns, 1, rows, rows * columns};
}

FactorView transposed_view(FactorView x) {
    std::swap(x.rows, x.columns);
    std::swap(x.row_stride, x.column_stride);
    return x;
}

/// An entry of a row-major batch, and its place in a view of the same shape.
struct FactorEntry {
    Expr place;
    Expr matrix;
    Expr row;
    Expr column;
    Expr place_in_view;
};

void for_each_entry(const TemplateOp& op, TemplateKernel kernel, const Dim& batches,
                    const FactorView& view,
                    const std::function<void(const Bindings&, const FactorEntry&)>& body) {
    const Dim count = batches * view.rows * view.columns;
    kernel.group_size = cooperating_group_size(op.target());
    kernel.groups = ceil_div(count, kernel.group_size);
    kernel.work = 8 * Estimate(count);
    op.launch(kernel, [&](const Bindings& bound) {
        const auto size = [&](const Dim& x) { return bound.arguments.size(x); };
        const Divisor across = bound.arguments.divisor(view.columns);
        const Divisor down = bound.arguments.divisor(view.rows);
        const Expr place = bound.group() * kernel.group_size + bound.local();
        const Expr matrix = down.quotient(across.quotient(place));
        const Expr row = down.remainder(across.quotient(place));
        const Expr column = across.remainder(place);
        lang::when(place < size(count), [&] {
            body(bound, {place, matrix, row, column,
                         matrix * size(view.matrix_stride) + row * size(view.row_stride) +
                             column * size(view.column_stride)});
        });
    });
}

// The library might loop for ever on an entry that is not finite, so it gets 0, and the matrix is
// marked. Of a Hermitian matrix only the lower triangle counts.
void widen_matrices(const TemplateOp& op, const Dim& batches, const FactorView& view,
                    const Storage& marks, bool is_hermitian) {
    for_each_entry(
        op,
        {.name = "to_library",
         .schedule = "elementwise",
         .reads = op.operands(),
         .writes = {view.storage, marks}},
        batches, view, [&](const Bindings& bound, const FactorEntry& at) {
            const Expr x = bound.reads[0].load(at.place, is_hermitian ? at.column <= at.row : true);
            const Expr is_bad =
                lang::apply_op(ir::Op::isnan, {x}) || lang::apply_op(ir::Op::isinf, {x});
            const DType wide = view.storage.dtype;
            bound.writes[0].store(at.place_in_view,
                                  select(is_bad, lang::constant(0, wide), cast(x, wide)));
            bound.writes[1].atomic_exchange(at.matrix, lang::constant(1, int32), is_bad);
        });
}

void round_factor(const TemplateOp& op, const Dim& batches, const FactorView& view,
                  const Storage& result, const Storage& marks, const Storage& statuses) {
    for_each_entry(
        op,
        {.name = "from_library",
         .schedule = "elementwise",
         .reads = {view.storage, marks, statuses},
         .writes = {result}},
        batches, view, [&](const Bindings& bound, const FactorEntry& at) {
            const Expr x =
                bound.reads[0].load(at.place_in_view, view.is_upper ? at.row <= at.column : true);
            const Expr has_failed =
                (bound.reads[1].load(at.matrix) | bound.reads[2].load(at.matrix)) != 0;
            Expr nan = lang::constant(NAN, real_like(result.dtype));
            if (is_complex(result.dtype)) nan = lang::apply_op(ir::Op::complex, {nan, nan});
            bound.writes[0].store(at.place, select(has_failed, nan, cast(x, result.dtype)));
        });
}

}  // namespace

bool try_library(const TemplateOp& op, const graph::Factorise& how) {
    const Dims shape = op.layout(0).shape;
    const Storage given = op.operands()[0];
    // The library's SVD takes no wide matrix. That of the transpose has the same factors,
    // transposed and exchanged.
    const bool transposes = how.kind == Factorisation::svd && shape.end()[-2] < shape.back();
    const Dim m = transposes ? shape.back() : shape.end()[-2];
    const Dim n = transposes ? shape.end()[-2] : shape.back();
    const Dim batches = given.size / m / n;
    const DType wide = is_complex(given.dtype) ? complex128 : float64;
    const runtime::BasicFactorCall<Dim> call{how.kind, how.vectors, wide, batches, m, n};
    if (!op.has_library(call)) return false;

    const Dim k = Dim::min(m, n);
    const Dim left = how.vectors == Vectors::complete ? m : k;
    const Dim right = how.vectors == Vectors::complete ? n : k;
    const bool has_both = how.kind == Factorisation::svd && how.vectors != Vectors::none;
    const bool has_left = has_both || how.kind == Factorisation::qr;
    const FactorView a = column_major(op.temporary(wide, batches * m * n), m, n);
    const FactorView u =
        column_major(op.temporary(wide, has_left ? batches * m * left : 1), m, left);
    const FactorView vh =
        column_major(op.temporary(wide, has_both ? batches * right * n : 1), right, n);
    const Dim room_for_values = is_complex(wide) ? 2 * k : k;
    const FactorView values{
        op.temporary(float64, batches * room_for_values), k, 1, 1, 1, room_for_values};
    const Storage marks = op.zeros(int32, batches);
    const Storage statuses = op.zeros(int32, batches);

    widen_matrices(op, batches, transposes ? transposed_view(a) : a, marks,
                   how.kind == Factorisation::eigh);
    op.call_library(call, {a.storage, statuses},
                    {a.storage, values.storage, u.storage, vh.storage, statuses});

    std::vector factors = {values, u, vh};
    if (transposes) factors = {values, transposed_view(vh), transposed_view(u)};
    if (how.kind == Factorisation::eigh) factors = {values, a};
    if (how.kind == Factorisation::qr) factors = {{a.storage, left, n, 1, m, m * n, true}, u};
    for (auto factor = factors.begin(); const Storage& result : op.results())
        round_factor(op, batches, *factor++, result, marks, statuses);
    return true;
}

}  // namespace fusile::schedule
