#include "transforms/batching.hpp"

#include <algorithm>

#include <fusile/views.hpp>
#include <fusile/vmap.hpp>

#include "base/types/error.hpp"
#include "graph/ir/node.hpp"
#include "transforms/rules/rules.hpp"

namespace fusile::transforms {
namespace {

using LeafAxes = std::vector<std::optional<int>>;

LeafAxes axes_by_leaf(const char* name, const BatchAxes& given,
                      const std::vector<std::size_t>& leaf_counts) {
    if (given.axes.size() != 1 && given.axes.size() != leaf_counts.size())
        fail<ValueError>("vmap: {} has {} axes; give one for all, or {}", name, given.axes.size(),
                         leaf_counts.size());
    LeafAxes axes;
    for (std::size_t i = 0; i < leaf_counts.size(); ++i)
        axes.insert(axes.end(), leaf_counts[i], given.axes[given.axes.size() == 1 ? 0 : i]);
    return axes;
}

Tensors mapped_arguments(const Tensors& arguments, const LeafAxes& axes) {
    Tensors batches;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
        if (!axes[i]) continue;
        batches.push_back(moveaxis(arguments[i], *axes[i], 0));
        if (batches.back().dim(0) != batches[0].dim(0)) {
            fail<ShapeError>(
                "vmap: one argument has a batch of {}, and that of shape {} has {}; mark what is "
                "shared as fu::unmapped",
                batches[0].dim(0), format_shape(arguments[i].dims()), batches.back().dim(0));
        }
    }
    if (batches.empty()) throw ValueError("vmap: no tensor is mapped, so the batch has no size");
    return batches;
}

}  // namespace

Tensors as_batches(const Call& call, Tensors tensors, const Flags& is_batched, const Dim& size) {
    for (std::size_t i = 0; i < tensors.size(); ++i) {
        if (i < is_batched.size() && is_batched[i]) continue;
        Tensor& x = tensors[i];
        const Dims shape = joined(Dims{size}, x.dims());
        x = graph::is<graph::Empty>(node_of(x)->primitive())
                ? call.empty({x.dtype(), shape}, x.device())
                : call.expand(x, shape);
    }
    return tensors;
}

Tensors run_batched(const Call& call, const graph::Subgraph& graph, Tensors inputs,
                    Flags is_batched, const Dim& size, const Flags& wanted) {
    is_batched.resize(inputs.size());
    const Flags varies = varying_values(graph, std::move(is_batched));
    Tensors& values = inputs;
    for (auto number = static_cast<int>(inputs.size());
         number < std::ssize(graph.program.operations); ++number) {
        Step step(graph, number, values, varies);
        if (!any_set(step.is_marked)) {
            std::ranges::copy(step.results(), std::back_inserter(values));
        } else if (!is_zero(size)) {
            std::ranges::copy(rules_of(step)->batch(step), std::back_inserter(values));
        } else {
            for (const auto& [dtype, shape] : step.types)
                values.push_back(call.empty({dtype, joined(Dims{0}, shape)}, step.device));
        }
    }
    Flags is_done = outputs_among(graph, varies);
    for (std::size_t i = 0; i < wanted.size(); ++i) is_done[i] = is_done[i] || !wanted[i];
    return as_batches(call, outputs_among(graph, values), is_done, size);
}

Tensors map_batch(const Call& call, const FlatFunction& f, const Tensors& batches,
                  const Dim& size) {
    const Closure closure = trace_functions(call, one_of_each(call, batches), {f});
    return run_batched(call, closure.body(), joined(batches, closure.captured),
                       Flags(batches.size(), true), size);
}

}  // namespace fusile::transforms

namespace fusile::detail {

using namespace transforms;

Tensors vmap(const FlatFunction& f, const Tensors& arguments,
             const std::vector<std::size_t>& argument_counts,
             const std::function<std::vector<std::size_t>()>& result_counts,
             const BatchAxes& in_axes, const BatchAxes& out_axes, CallSite site) {
    const Call call("vmap", site);
    const LeafAxes given_axes = axes_by_leaf("in_axes", in_axes, argument_counts);
    const Tensors batches = mapped_arguments(arguments, given_axes);
    const auto of_mapped = [&](const Tensors& mapped) {
        Tensors all = arguments;
        auto next = mapped.begin();
        for (std::size_t i = 0; i < all.size(); ++i) {
            if (given_axes[i]) all[i] = *next++;
        }
        return f(all);
    };
    const Closure closure =
        trace_functions(call, one_of_each(call, batches), {as_callers(of_mapped)});

    const LeafAxes wanted_axes = axes_by_leaf("out_axes", out_axes, result_counts());
    Flags wanted;
    for (const std::optional<int>& axis : wanted_axes) wanted.push_back(axis.has_value());
    Tensors results = run_batched(call, closure.body(), joined(batches, closure.captured),
                                  Flags(batches.size(), true), batches[0].dim(0), wanted);
    const Types types = output_types(closure.body());
    for (std::size_t i = 0; i < results.size(); ++i) {
        if (wanted[i]) {
            results[i] = moveaxis(results[i], 0, *wanted_axes[i]);
        } else if (results[i].dims() != types[i].shape) {
            fail<ValueError>(
                "vmap: result {} varies over the batch, so out_axes must give it an axis", i + 1);
        }
    }
    return results;
}

}  // namespace fusile::detail
