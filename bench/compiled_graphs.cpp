// The CPU's workloads, for the build to compile.

#include <fusile/aot.hpp>

#include "workloads.hpp"

namespace fu = fusile;

FUSILE_GRAPH(add_four, fu::Static<float, 4> a, fu::Static<float, 4> b) { return a + b; }

namespace {

const bool has_workloads = [] {
    for (const bench::Workload& workload : bench::fusion_suite(false)) {
        std::vector<fu::aot::Parameter> parameters;
        for (const bench::Input& input : workload.inputs)
            parameters.push_back({"", input.dtype, input.shape});
        fu::aot::add_graph(workload.name, parameters, workload.function);
    }
    return true;
}();

}  // namespace
