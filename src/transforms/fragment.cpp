#include "graph/passes/fragment.hpp"

#include "api/tracing.hpp"
#include "base/types/error.hpp"
#include "compile/device_context.hpp"
#include "transforms/closure.hpp"

namespace fusile::graph {

Program trace_fragment(std::span<const TensorType> inputs, const Origin& origin,
                       const FragmentBody& body) {
    const OutsideTraces outside;
    const Call call(origin);
    std::vector<Tensor> stand_ins;
    for (const TensorType& type : inputs) stand_ins.push_back(call.empty(type, any_device()));
    const transforms::Closure closure =
        transforms::trace_functions(call, stand_ins, {body}, transforms::Tracing::for_a_plan);
    expect(closure.captured.empty(), "a fragment uses a tensor that is not its own");

    // The options of the thread that plans must not reach a plan that others share.
    Program fragment = closure.body().program;
    for (Operation& operation : fragment.operations) operation.origin = origin;
    return fragment;
}

}  // namespace fusile::graph
