// Ops whose shapes depend on a mask's values.

#include <fusile/elementwise.hpp>
#include <fusile/indexing.hpp>

#include "api/promotion.hpp"
#include "base/types/error.hpp"
#include "graph/ir/combiners.hpp"
#include "ops/gathering.hpp"
#include "ops/table/op.hpp"

namespace fusile {
namespace {

// `x` with the mask's axes as one.
Tensor under_mask(const Call& call, const Tensor& x, const Tensor& mask) {
    call.require_same_device(x, mask);
    if (mask.dtype() != bool_)
        fail<TypeError>("{}: the mask is {}, not bool; use take for indices", call.op(),
                        mask.dtype());
    if (mask.ndim() > x.ndim() ||
        !std::equal(mask.dims().begin(), mask.dims().end(), x.dims().begin())) {
        fail<ShapeError>("{}: the mask's shape {} is not how shape {} begins", call.op(),
                         format_shape(mask.dims()), format_shape(x.dims()));
    }
    Dims shape(x.dims().begin() + mask.ndim(), x.dims().end());
    shape.insert(shape.begin(), mask.count());
    return call.reshape(x, shape);
}

}  // namespace

Tensor flat_nonzero(const Call& call, const Tensor& x) {
    const DType dtype = position_dtype(x.count());
    const Tensor flags = call.reshape(call.cast(x, bool_), {x.count()});
    if (is_empty(x)) return call.cast(flags, dtype);
    const Tensor counts = call.add(graph::Scan{0, plain_combiner(ir::Op::add, dtype)}, {&flags, 1},
                                   {{dtype, flags.dims()}});
    const auto count = take(counts, -1).item<std::int64_t>();
    return set_distinct(call, call.empty({dtype, {count}}, x.device()),
                        where(flags, counts - 1, count), call.positions(flags, 0));
}

std::vector<Tensor> nonzero(const Operand& x) {
    const Call call("nonzero", x);
    const Tensor& given = x.tensor(call.op());
    require_ndim(call, given, 1);
    std::vector<Tensor> coordinates(given.ndim());
    Tensor rest = flat_nonzero(call, given);
    for (int axis = given.ndim() - 1; axis > 0; --axis) {
        coordinates[axis] = astype(rest % given.dim(axis), int64);
        rest = quotient(rest, given.dim(axis));
    }
    coordinates[0] = astype(rest, int64);
    return coordinates;
}

Tensor masked_select(const Operand& x, const Operand& mask) {
    const Call call("masked_select", x);
    const Tensor rows = under_mask(call, x.tensor(call.op()), mask.tensor(call.op()));
    return take_unchecked(call, rows, flat_nonzero(call, mask.tensor(call.op())), 0);
}

Tensor masked_scatter(const Operand& x, const Operand& mask, const Operand& values) {
    const Call call("masked_scatter", x);
    const Tensor rows = under_mask(call, x.tensor(call.op()), mask.tensor(call.op()));
    const Tensor positions = flat_nonzero(call, mask.tensor(call.op()));
    Dims selected = rows.dims();
    selected[0] = positions.count();
    return call.reshape(
        set_distinct(call, rows, positions, as_update_of(call, rows, values, selected)),
        x.tensor(call.op()).dims());
}

FUSILE_OP(nonzero, "x, /", "For each axis, the coordinates of the elements that are not zero.");
FUSILE_OP(masked_select, "x, mask, /", "`x[mask]`, for a mask over the leading axes.");
FUSILE_OP(masked_scatter, "x, mask, values, /", "Replaces what `masked_select` would read.");

}  // namespace fusile
