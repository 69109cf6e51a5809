#include "api/c/graphs.hpp"

#include <deque>
#include <mutex>

namespace fusile::capi {

/// Specs as C has them, with the extents that they point to. Their names stay the graph's.
class Specs {
public:
    explicit Specs(const std::vector<Spec>& specs) {
        for (const Spec& spec : specs) {
            std::vector<fusile_dim>& shape = shapes_.emplace_back();
            for (const Dim& extent : spec.shape) {
                const auto [least, most] = extent.bounds();
                const std::string& text = texts_.emplace_back(to_string(extent));
                shape.push_back({text.c_str(), least, most.value_or(INT64_MAX)});
            }
            specs_.push_back({spec.name.c_str(), static_cast<fusile_dtype>(spec.dtype),
                              static_cast<int>(shape.size()), shape.data()});
        }
    }

    std::size_t size() const { return specs_.size(); }
    const fusile_spec* find(std::size_t index) const {
        return index < specs_.size() ? &specs_[index] : nullptr;
    }

private:
    std::deque<std::string> texts_;
    std::deque<std::vector<fusile_dim>> shapes_;
    std::vector<fusile_spec> specs_;
};

}  // namespace fusile::capi

struct fusile_graph {  // NOLINT(readability-identifier-naming): C's name
    fusile::Graph value;
    fusile::capi::Specs inputs{value.inputs()};
    fusile::capi::Specs outputs{value.outputs()};
    mutable std::once_flag is_printed = {};
    mutable std::string text = {};
};

namespace fusile::capi {

const Graph& graph_of(const fusile_graph* handle) { return non_null(handle, "the graph")->value; }

void give_graph(fusile_graph** place, Graph graph) {
    non_null(place, "the place for the graph");
    *place = new fusile_graph{std::move(graph)};
}

Dim dim_of(const fusile_dim* extent) {
    const auto [text, min, max] = *non_null(extent, "the extent");
    if (text == nullptr || min == max) return min;
    return Dim(text, {min, max < INT64_MAX ? std::optional(max) : std::nullopt});
}

fusile_list list_of(const std::vector<Tensor>& tensors, const std::vector<Spec>& specs) {
    fusile_list list;
    for (const Tensor& x : tensors) list.tensors.push_back({x});
    for (const Spec& spec : specs) list.names.push_back(spec.name);
    return list;
}

}  // namespace fusile::capi

namespace fu = fusile;
namespace capi = fusile::capi;

fusile_status fusile_graph_load(const char* path, fusile_graph** graph) {
    return capi::guarded(
        [&] { capi::give_graph(graph, fu::load_graph(capi::non_null(path, "the path"))); });
}

fusile_status fusile_graph_save(const fusile_graph* graph, const char* path) {
    return capi::guarded([&] { capi::graph_of(graph).save(capi::non_null(path, "the path")); });
}

fusile_status fusile_graph_run(const fusile_graph* graph, const fusile_tensor* const* inputs,
                               size_t count, fusile_list** outputs) {
    return capi::guarded([&] {
        const fu::Graph& function = capi::graph_of(graph);
        capi::non_null(outputs, "the place for the list");
        const auto arguments = capi::tensors_at(inputs, count, "the list of inputs");
        *outputs =
            new fusile_list(capi::list_of(function(arguments, fu::CallSite()), function.outputs()));
    });
}

void fusile_graph_release(fusile_graph* graph) { delete graph; }

size_t fusile_graph_input_count(const fusile_graph* graph) {
    return graph != nullptr ? graph->inputs.size() : 0;
}

size_t fusile_graph_output_count(const fusile_graph* graph) {
    return graph != nullptr ? graph->outputs.size() : 0;
}

const fusile_spec* fusile_graph_input(const fusile_graph* graph, size_t index) {
    return graph != nullptr ? graph->inputs.find(index) : nullptr;
}

const fusile_spec* fusile_graph_output(const fusile_graph* graph, size_t index) {
    return graph != nullptr ? graph->outputs.find(index) : nullptr;
}

const char* fusile_graph_text(const fusile_graph* graph) {
    const char* text = nullptr;
    capi::guarded([&] {
        std::call_once(capi::non_null(graph, "the graph")->is_printed,
                       [&] { graph->text = to_string(graph->value); });
        text = graph->text.c_str();
    });
    return text;
}
