// Reductions, scans and sorts. A combiner that has no rule of its own, a product's too, is written
// out as a tree of elementwise ops, so nothing divides.

#include <algorithm>
#include <numeric>

#include <fusile/elementwise.hpp>
#include <fusile/indexing.hpp>
#include <fusile/joining.hpp>
#include <fusile/reductions.hpp>

#include "ops/gathering.hpp"
#include "ops/regions.hpp"
#include "transforms/rules/rules.hpp"

namespace fusile::transforms {
namespace {

Tensors sliced(Tensors tuple, int axis, const Slice& part) {
    for (Tensor& x : tuple) x = slice(x, along(axis, part));
    return tuple;
}

Tensors combined(const Call& call, const graph::Combiner& combiner, const Tensors& earlier,
                 const Tensors& later) {
    Tensors results;
    for (const Tensor& x : earlier)
        results.push_back(call.add(graph::Map{combiner.function, static_cast<int>(results.size())},
                                   joined(earlier, later), {type_of(x)}));
    return results;
}

Tensors reduce_by_halves(const Step& step, Tensors tuple) {
    const auto& [axes, combiner, needs_elements] = step.as<graph::Reduce>();
    std::vector<int> front(axes.size());
    std::iota(front.begin(), front.end(), 0);
    std::int64_t length = 1;
    for (const int axis : axes) length *= tuple[0].dim(axis).value();
    for (Tensor& x : tuple) x = reshape(moveaxis(x, axes, front), {length, step.types[0].size()});
    while (tuple[0].dim(0) > 1) {
        const Dim half = tuple[0].dim(0) / 2;
        const Tensors pairs = combined(step.call, *combiner, sliced(tuple, 0, {0, half}),
                                       sliced(tuple, 0, {half, 2 * half}));
        const Tensors odd_one = sliced(tuple, 0, {2 * half});
        for (std::size_t i = 0; i < tuple.size(); ++i) tuple[i] = concat({pairs[i], odd_one[i]});
    }
    for (Tensor& x : tuple) x = step.call.reshape(x, step.types[0].shape);
    return tuple;
}

// The scan of the neighbours' pairs gives every second result, and each of the rest is one step on.
Tensors scan_by_pairs(const Call& call, const graph::Scan& scan, Tensors tuple) {
    const int axis = scan.axis;
    if (tuple[0].dim(axis).value() == 1) return tuple;
    const Tensors pairs = combined(call, *scan.combiner, sliced(tuple, axis, {0, -1, 2}),
                                   sliced(tuple, axis, {1, {}, 2}));
    const Tensors odd = scan_by_pairs(call, scan, pairs);
    const Tensors later = sliced(tuple, axis, {2, {}, 2});
    const Tensors even =
        combined(call, *scan.combiner, sliced(odd, axis, {0, later[0].dim(axis)}), later);
    for (std::size_t i = 0; i < tuple.size(); ++i)
        tuple[i] = slice_scatter(slice_scatter(tuple[i], odd[i], along(axis, {1, {}, 2})), even[i],
                                 along(axis, {2, {}, 2}));
    return tuple;
}

FlatFunction as_tree(const Step& step) {
    return [&](Tensors tuple) {
        const auto* scan = std::get_if<graph::Scan>(&step.primitive);
        if (scan == nullptr) return reduce_by_halves(step, std::move(tuple));
        for (std::size_t i = 0; i < tuple.size(); ++i)
            tuple[i] = step.call.cast(tuple[i], scan->combiner->identity[i].dtype);
        tuple = scan_by_pairs(step.call, *scan, std::move(tuple));
        for (std::size_t i = 0; i < tuple.size(); ++i)
            tuple[i] = step.call.cast(tuple[i], step.types[i].dtype);
        return tuple;
    };
}

// A result, repeated over the elements that it was reduced from.
Tensor over_rows(const Step& step, const Tensor& reduced) {
    Dims kept = step.operands[0].dims();
    for (const int axis : step.as<graph::Reduce>().axes) kept[axis] = 1;
    return step.call.expand(step.call.reshape(reduced, kept), step.operands[0].dims());
}

struct Ties {
    explicit Ties(Step& step)
        : wins(step.operands[0] == over_rows(step, step.result()) || isnan(step.operands[0])),
          count(total(step, astype(wins, step.types[0].dtype))) {}

    static Tensor total(const Step& step, const Tensor& x) {
        return step.call.reshape(sum(x, step.as<graph::Reduce>().axes), step.types[0].shape);
    }

    Tensor wins;
    Tensor count;
};

Tensors reduce_jvp(Step& step, const Tensors& tangents) {
    const std::optional<ir::Op> op = step.as<graph::Reduce>().combiner->op;
    if (op == ir::Op::add) return step.on(tangents);
    if (op != ir::Op::minimum && op != ir::Op::maximum)
        return jvp_through(step, as_tree(step), tangents);
    const Ties ties(step);
    return {Ties::total(step, where(ties.wins, tangents[0], 0)) / ties.count};
}

Tensors reduce_vjp(Step& step, const Tensors& cotangents) {
    const std::optional<ir::Op> op = step.as<graph::Reduce>().combiner->op;
    if (op == ir::Op::add) return {over_rows(step, cotangents[0])};
    if (op != ir::Op::minimum && op != ir::Op::maximum)
        return vjp_through(step, as_tree(step), cotangents);
    const Ties ties(step);
    return {where(ties.wins, over_rows(step, cotangents[0] / ties.count), 0)};
}

Tensors batch_reduce(Step& step) {
    graph::Reduce reduce = step.as<graph::Reduce>();
    for (int& axis : reduce.axes) ++axis;
    return step.batched(reduce, batches_of(step));
}

Tensors scan_jvp(Step& step, const Tensors& tangents) {
    return step.as<graph::Scan>().combiner->op == ir::Op::add
               ? step.on(tangents)
               : jvp_through(step, as_tree(step), tangents);
}

Tensors scan_vjp(Step& step, const Tensors& cotangents) {
    const auto& [axis, combiner] = step.as<graph::Scan>();
    if (combiner->op != ir::Op::add) return vjp_through(step, as_tree(step), cotangents);
    return {flip(step.on({flip(cotangents[0], axis)})[0], axis)};
}

Tensors batch_scan(Step& step) {
    const auto& [axis, combiner] = step.as<graph::Scan>();
    return step.batched(graph::Scan{axis + 1, combiner}, batches_of(step));
}

Tensors sort_jvp(Step& step, const Tensors& tangents) {
    const graph::Gather gather{tangents[0].ndim() - 1, graph::BadIndex::ignored};
    return {step.call.add(gather, Tensors{tangents[0], step.results()[1]}, {step.types[0]})};
}

Tensors sort_vjp(Step& step, const Tensors& cotangents) {
    const graph::Scatter scatter{cotangents[0].ndim() - 1, graph::Merge::replace,
                                 graph::BadIndex::ignored};
    return {scatter_values(step.call, scatter, step.call.empty(step.types[0], step.device),
                           step.results()[1], cotangents[0])};
}

}  // namespace

const Rules reduce_rules{reduce_jvp, reduce_vjp, batch_reduce};
const Rules scan_rules{scan_jvp, scan_vjp, batch_scan};
const Rules sort_rules{sort_jvp, sort_vjp, batch_alike};

}  // namespace fusile::transforms
