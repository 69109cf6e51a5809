#include "transforms/graph_builder.hpp"

#include <set>

#include "base/types/error.hpp"
#include "transforms/flatten.hpp"
#include "transforms/graph.hpp"
#include "transforms/placement.hpp"
#include "transforms/replayer.hpp"

namespace fusile::transforms {
namespace {

std::vector<Spec> named(std::vector<Spec> specs, const char* kind) {
    std::set<std::string> names;
    for (int number = 1; Spec & spec : specs) {
        if (spec.name.empty()) spec.name = fmt::format("{}_{}", kind, number);
        if (!names.insert(spec.name).second)
            fail<ValueError>("export: two {}s are named '{:.60}'", kind, spec.name);
        ++number;
    }
    return specs;
}

bool has_float64(const std::vector<Spec>& specs) {
    return std::ranges::any_of(
        specs, [](const Spec& spec) { return spec.dtype == float64 || spec.dtype == complex128; });
}

}  // namespace

GraphBuilder::GraphBuilder(std::vector<Spec> inputs, CallSite site)
    : site_(site),
      inputs_(named(std::move(inputs), "input")),
      input_sizes_(Call("export", site), inputs_),
      trace_(TensorTrace::Purpose::exporting, has_float64(inputs_)) {
    const Call call("export", site);
    const OutsideTraces outside;
    for (const Spec& spec : inputs_) {
        itemsize(spec.dtype);  // throws for what is no dtype
        const Tensor example = call.empty({spec.dtype, spec.shape}, default_device());
        trace_.resume([&] {
            parameters_.push_back(
                call.leaf(graph::Parameter{}, type_of(example), example.device()));
        });
    }
}

void GraphBuilder::record(detail::Callback<void()> step) {
    const Call call("export", site_);
    const CallersCode scope;
    trace_.resume(step);
}

Graph GraphBuilder::finish(const Tensors& outputs, const std::vector<std::string>& names) {
    const Call call("export", site_);
    const OutsideTraces outside;
    for (NodePtr& node : trace_->take_effects()) effects_.push_back(tensor_of(std::move(node)));
    Closure closure = flatten(call, trace_->id(), parameters_, {outputs}, {effects_});
    evaluate_inputs(closure.captured);
    map_sizes(closure.body().program, [&](const Dim& size) {
        input_sizes_.require_known(call, size);
        return size;
    });

    std::vector<Spec> specs;
    for (const auto& [dtype, shape] : output_types(closure.body()))
        specs.push_back({shape, dtype, specs.size() < names.size() ? names[specs.size()] : ""});
    return detail::GraphParts::join(std::make_shared<detail::GraphParts>(
        detail::GraphParts{inputs_, named(std::move(specs), "output"), input_sizes_,
                           closure.graphs[0], std::move(closure.captured)}));
}

}  // namespace fusile::transforms
