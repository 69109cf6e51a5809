// Tracing a graph, one call at a time.

#include <mutex>

#include "api/c/graphs.hpp"
#include "base/os/fork.hpp"
#include "transforms/graph_builder.hpp"

struct fusile_trace {  // NOLINT(readability-identifier-naming): C's name
    fusile::transforms::GraphBuilder builder;
    fusile::os::Mutex mutex = {};
};

namespace fusile::capi {
namespace {

std::vector<Spec> specs_at(const fusile_spec* first, std::size_t count) {
    std::vector<Spec> specs;
    for (const auto& [name, dtype, ndim, shape] : items_at(first, count, "the list of inputs")) {
        Dims extents;
        for (const fusile_dim& extent : per_axis(shape, ndim)) extents.push_back(dim_of(&extent));
        specs.push_back({extents, checked_dtype(dtype), name != nullptr ? name : ""});
    }
    return specs;
}

/// Makes a call of the C interface as a step of the trace, if there is one.
fusile_status as_step(fusile_trace* trace, detail::Callback<fusile_status()> call) {
    if (trace == nullptr) return call();
    fusile_status status = FUSILE_OK;
    const fusile_status of_recording = guarded([&] {
        const std::lock_guard lock(trace->mutex);
        trace->builder.record([&] { status = call(); });
    });
    return of_recording != FUSILE_OK ? of_recording : status;
}

}  // namespace
}  // namespace fusile::capi

namespace fu = fusile;
namespace capi = fusile::capi;

fusile_status fusile_trace_begin(const fusile_spec* inputs, size_t count, fusile_trace** trace,
                                 fusile_list** stand_ins) {
    return capi::guarded([&] {
        capi::non_null(trace, "the place for the trace");
        capi::non_null(stand_ins, "the place for the list");
        const std::vector<fu::Spec> specs = capi::specs_at(inputs, count);
        std::unique_ptr<fusile_trace> begun(new fusile_trace{{specs, fu::CallSite()}});
        *stand_ins = new fusile_list(capi::list_of(begun->builder.parameters(), specs));
        *trace = begun.release();
    });
}

fusile_status fusile_trace_call(fusile_trace* trace, const char* op, const fusile_arg* args,
                                size_t count, fusile_tensor** result) {
    return capi::as_step(trace, [&] { return fusile_call(op, args, count, result); });
}

fusile_status fusile_trace_call_list(fusile_trace* trace, const char* op, const fusile_arg* args,
                                     size_t count, fusile_list** results) {
    return capi::as_step(trace, [&] { return fusile_call_list(op, args, count, results); });
}

fusile_status fusile_trace_run(fusile_trace* trace, const fusile_graph* graph,
                               const fusile_tensor* const* inputs, size_t count,
                               fusile_list** outputs) {
    return capi::as_step(trace, [&] { return fusile_graph_run(graph, inputs, count, outputs); });
}

fusile_status fusile_trace_finish(fusile_trace* trace, const fusile_tensor* const* outputs,
                                  const char* const* names, size_t count, fusile_graph** graph) {
    return capi::guarded([&] {
        const auto results = capi::tensors_at(outputs, count, "the list of outputs");
        std::vector<std::string> texts;
        for (const char* name : std::span(names, names != nullptr ? count : 0))
            texts.emplace_back(name != nullptr ? name : "");
        const std::lock_guard lock(capi::non_null(trace, "the trace")->mutex);
        capi::give_graph(graph, trace->builder.finish(results, texts));
    });
}

void fusile_trace_release(fusile_trace* trace) { delete trace; }
