#include "aot/exporting.hpp"

#include <algorithm>
#include <set>

#include "aot/size_box.hpp"
#include "api/tracing.hpp"
#include "base/types/error.hpp"
#include "base/types/names.hpp"
#include "transforms/graph.hpp"

namespace fusile::aot {
namespace {

using transforms::Tensors;

void require_same_type(const Parameter& state, const Tensor& next) {
    if (next.has_value() && next.dtype() == state.dtype && known_equal(next.dims(), state.shape))
        return;
    fail<TypeError>("the state '{}' is {} of shape {}, and ends {}", state.name, state.dtype,
                    format_shape(state.shape),
                    next.has_value()
                        ? fmt::format("as {} of shape {}", next.dtype(), format_shape(next.dims()))
                        : "without a value");
}

Graph export_function(const Definition& definition, const Target& target) {
    std::vector<Spec> inputs;
    for (const Parameter& parameter : definition.parameters)
        inputs.push_back({parameter.shape, parameter.dtype});
    const auto outputs_of = [&](Tensors arguments) {
        const ForeignTarget foreign(target);
        const Tensors results = definition.function(arguments).tensors;
        const Call ending("graph", definition.site);
        Tensors states;
        for (auto next = arguments.begin(); const Parameter& parameter : definition.parameters) {
            if (parameter.is_state) require_same_type(parameter, states.emplace_back(*next));
            ++next;
        }
        return transforms::joined(states, results);
    };
    return detail::export_flat(outputs_of, std::move(inputs), definition.site);
}

bool launches_kernels(const graph::Program& program) {
    return std::ranges::any_of(program.operations, [](const graph::Operation& operation) {
        graph::Primitive primitive = operation.primitive;
        return graph::is<graph::Launch>(primitive) ||
               std::ranges::any_of(subgraphs_of(primitive), [](const graph::SubgraphPtr* body) {
                   return launches_kernels((*body)->program);
               });
    });
}

/// Gives the names that stand in one generated function, where a user's cannot.
class Identifiers {
public:
    std::string take(const std::string& wanted, const std::string& otherwise) {
        const bool suits = is_identifier(wanted) && !is_reserved_in_c(wanted) &&
                           !wanted.ends_with("_t") && !wanted.starts_with("fusile") &&
                           !wanted.starts_with("FUSILE") && !taken_.contains(wanted);
        std::string name = suits ? wanted : otherwise;
        while (!taken_.insert(name).second) name += '0';
        return name;
    }

private:
    std::set<std::string> taken_ = {"resources", "session", "session_", "status_",
                                    "buffers",   "sizes",   "values",   "measured"};
};

std::vector<Port> ports_of(const Definition& definition, const Graph& graph) {
    std::vector<Port> ports;
    for (const auto& [name, dtype, shape, is_state] : definition.parameters) {
        ports.push_back({name.empty() ? fmt::format("argument_{}", ports.size() + 1) : name,
                         is_state ? Role::state : Role::argument, dtype, shape});
    }
    if (graph.outputs().empty()) throw ValueError("it has no result and no state");
    const auto results =
        std::span(graph.outputs()).subspan(std::ranges::count(ports, Role::state, &Port::role));
    for (int number = 1; const Spec& result : results) {
        ports.push_back({definition.graph      ? result.name
                         : results.size() == 1 ? "result"
                                               : fmt::format("result_{}", number),
                         Role::result, result.dtype, result.shape});
        ++number;
    }
    return ports;
}

Signature signature_of(const Definition& definition, const Graph& graph) {
    Signature signature{definition.name, {}, ports_of(definition, graph)};
    Identifiers identifiers;
    for (const Dim& symbol : graph.dims()) {
        if (!symbol.bounds().max) {
            fail<ShapeError>(
                "the size {} has no max, so no workspace would be enough; {}", symbol,
                definition.file.extension() == ".onnx"
                    ? fmt::format("give it one, as in --dim {0}=1:64, or CMake's DIMS {0}=1:64",
                                  symbol)
                    : "export it with one");
        }
        const std::string otherwise = fmt::format("size_{}", signature.sizes.size() + 1);
        signature.sizes.push_back({symbol, identifiers.take(to_string(symbol), otherwise)});
    }
    const SizeBox box(graph.dims());
    for (int number = 1; Port & port : signature.ports) {
        port.identifier = identifiers.take(port.name, fmt::format("argument_{}", number++));
        port.max_bytes = box.upper_bound(port.bytes());
        if (port.max_bytes == 0) fail<ShapeError>("'{:.60}' is empty", port.name);
    }
    return signature;
}

}  // namespace

ExportedGraph export_definition(const Definition& definition, const Target& target) {
    const Options before = options();
    const Graph graph = definition.graph ? *definition.graph : export_function(definition, target);
    const Options chosen = options();
    set_options(before);
    return {graph, signature_of(definition, graph), chosen,
            !definition.graph && launches_kernels(detail::GraphParts::of(graph).body->program)};
}

}  // namespace fusile::aot
