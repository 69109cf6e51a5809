// What any text must do as the graph of a .fusile file: throw FileError, or else load, and then
// give results or an Error that is not an InternalError. The `check` device throws one of those for
// an access out of bounds, or of memory that was never written.
#pragma once

#include <string_view>

#include <fusile/fusile.hpp>

#include "graph/format/reader.hpp"
#include "transforms/graph.hpp"

namespace fusile::testing {

enum class FuzzOutcome : std::uint8_t { refused, loaded, ran };

inline constexpr std::int64_t max_fuzzed_size = 4096;

inline bool is_quick(const graph::Program& program) {
    const auto is_small = [](const graph::Program::Value& value) {
        return checked_size("fuzz", value.type.shape) <= max_fuzzed_size;
    };
    const auto ends_soon = [](const graph::Operation& operation) {
        const graph::Primitive& op = operation.primitive;
        if (graph::is<graph::While>(op) || watches_loops(op)) return false;
        if (const auto* launch = std::get_if<graph::Launch>(&op)) return launch->groups <= 16;
        const auto* loop = std::get_if<graph::ScanLoop>(&op);
        return (loop == nullptr || loop->length <= 16) &&
               std::ranges::all_of(bodies_of(op), [](const auto* body) { return is_quick(*body); });
    };
    return std::ranges::all_of(program.values, is_small) &&
           std::ranges::all_of(program.operations, ends_soon);
}

/// The graph and a gradient, with each named size as near to `extent` as it may be. Returns whether
/// it was quick enough to run.
inline bool run_at(const Graph& graph, std::int64_t extent) {
    Dims values;
    for (const Dim& dim : graph.dims())
        values.push_back(
            std::clamp(extent, dim.bounds().min, dim.bounds().max.value_or(INT64_MAX)));
    sizes::Substitution sizes(graph.dims(), values);
    if (!is_quick(map_sizes(detail::GraphParts::of(graph).body->program, std::ref(sizes))))
        return false;
    std::vector<Tensor> inputs;
    for (const Spec& spec : graph.inputs()) inputs.push_back(ones(sizes(spec.shape), spec.dtype));
    const auto read = [](const Tensor& x) {
        x.copy_to_host(std::vector<std::byte>(x.nbytes()).data());
    };
    std::ranges::for_each(graph(inputs), read);
    if (inputs.empty() || graph.outputs().empty() || !is_float(inputs[0].dtype())) return true;
    const auto total = [&](const Tensor& x) {
        std::vector<Tensor> given = inputs;
        given[0] = x;
        return sum(astype(abs(graph(given)[0]), float32));
    };
    read(grad(total)(inputs[0]));
    return true;
}

/// On the default device.
inline FuzzOutcome load_and_run(std::string_view text) {
    const auto weight = [](const std::string&, const graph::TensorType& type, const auto&) {
        if (type.size() > max_fuzzed_size) throw FileError("a weight is too large to fuzz");
        Tensor x = ones(type.shape, type.dtype);
        eval(x);
        return x;
    };
    std::optional<Graph> graph;
    try {
        graph = graph_format::read_graph(text, weight);
    } catch (const FileError&) {
        return FuzzOutcome::refused;
    }
    to_string(*graph);
    FuzzOutcome outcome = FuzzOutcome::loaded;
    for (const std::int64_t extent : {0, 1, 4}) {
        try {
            if (run_at(*graph, extent)) outcome = FuzzOutcome::ran;
        } catch (const InternalError&) {
            throw;
        } catch (const Error&) {
            continue;
        }
    }
    return outcome;
}

}  // namespace fusile::testing
