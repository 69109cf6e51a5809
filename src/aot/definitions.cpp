#include "aot/definitions.hpp"

#include <algorithm>
#include <charconv>
#include <set>

#include <fusile/onnx.hpp>

#include "base/os/files.hpp"
#include "base/types/error.hpp"
#include "base/types/names.hpp"
#include "transforms/graph.hpp"

namespace fusile::aot {
namespace {

std::vector<Definition>& definitions() {
    static auto& added = *new std::vector<Definition>;
    return added;
}

// What generated code declares beside the graphs.
bool is_reserved(std::string_view name) {
    static const std::set<std::string_view> names = {
        "open", "close",  "run",    "status", "graphs", "cuda",   "opencl",      "webgpu",
        "Cuda", "OpenCl", "WebGpu", "device", "then",   "fusile", "constructor", "std"};
    return names.contains(name) || name.ends_with("_from_host") || name.ends_with("_bytes");
}

// A declaration's last word, unless that is its type.
std::string declared_name(std::string_view declaration) {
    const std::size_t start = declaration.find_last_not_of(word_characters) + 1;
    const std::string_view before = declaration.substr(0, start);
    const bool has_type = before.find_first_not_of(' ') != std::string_view::npos;
    return has_type && !before.ends_with(':') ? std::string(declaration.substr(start)) : "";
}

// A file's name is its owner's affair, so it is mended where a graph's would be refused.
std::string name_after(const std::filesystem::path& file) {
    std::string name = file.stem().string();
    std::ranges::replace_if(
        name, [](char c) { return word_characters.find(c) == std::string_view::npos; }, '_');
    if (!is_identifier(name) || is_reserved_in_c(name)) name = "graph_" + name;
    return is_reserved(name) ? name + "_graph" : name;
}

using Bounds = std::map<std::string, DimBounds>;

Bounds parse_bounds(std::span<const std::string> dims) {
    Bounds all;
    for (const std::string_view text : dims) {
        const auto number_in = [&](std::string_view digits) {
            std::int64_t number = 0;
            const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
            if (error != std::errc() || end != digits.end() || text.find('=') == text.npos)
                fail<ValueError>("error: '{}' is neither NAME=MIN:MAX nor NAME=VALUE", text);
            return number;
        };
        const std::string_view range = text.substr(text.find('=') + 1);
        all[std::string(text.substr(0, text.find('=')))] = {
            number_in(range.substr(0, range.find(':'))),
            number_in(range.substr(range.find(':') + 1))};
    }
    return all;
}

// The models of one library share the bounds. Each takes those of its own sizes, and adds their
// names to `bounded`.
Graph load_with_bounds(const std::filesystem::path& file, const Bounds& bounds,
                       std::set<std::string>& bounded) {
    Graph graph = load_graph(file);
    if (file.extension() != ".onnx") return graph;
    OnnxOptions options;
    for (const Dim& size : graph.dims()) {
        if (const auto found = bounds.find(to_string(size)); found != bounds.end())
            bounded.insert(options.dims.insert(*found).first->first);
    }
    return options.dims.empty() ? graph : load_onnx(file, options);
}

Definition load_model(const std::filesystem::path& file, const Bounds& bounds,
                      std::set<std::string>& bounded) {
    Definition definition{.name = name_after(file), .file = file};
    try {
        definition.graph = load_with_bounds(file, bounds, bounded);
        detail::GraphParts::of(*definition.graph);  // throws for one that is interpreted
    } catch (const Error& error) {
        refuse_graph(definition, {}, error.what());
    }
    for (const Spec& input : definition.graph->inputs())
        definition.parameters.push_back({input.name, input.dtype, input.shape});
    return definition;
}

}  // namespace

void add_graph(std::string name, std::vector<Parameter> parameters, Function function,
               CallSite site) {
    definitions().push_back({std::move(name), std::move(parameters), std::move(function), site});
}

void refuse_graph(const Definition& graph, CallSite site, std::string_view reason) {
    if (!graph.file.empty())
        fail<ValueError>("{}: error: in the graph '{}': {}", graph.file.string(), graph.name,
                         reason);
    if (site.line == 0) site = graph.site;
    fail<ValueError>("{}:{}: error: in the graph '{}': {}", site.file, site.line, graph.name,
                     reason);
}

std::vector<Definition> checked_definitions(std::span<const std::filesystem::path> models,
                                            std::span<const std::string> dims) {
    std::vector<Definition> all = definitions();
    const Bounds bounds = parse_bounds(dims);
    std::set<std::string> bounded;
    for (const std::filesystem::path& file : models)
        all.push_back(load_model(file, bounds, bounded));
    for (const auto& [name, range] : bounds) {
        if (!bounded.contains(name))
            fail<ValueError>("error: no ONNX model has a size named '{}'", name);
    }
    if (all.empty()) throw ValueError("error: the sources define no graph; use FUSILE_GRAPH");
    std::ranges::stable_sort(all, {}, &Definition::name);
    std::set<std::string> names;
    for (const Definition& graph : all) {
        if (!is_identifier(graph.name))
            refuse_graph(graph, {}, "a name has only ASCII letters, digits and underscores");
        if (is_reserved_in_c(graph.name)) refuse_graph(graph, {}, "C or C++ reserves that name");
        if (is_reserved(graph.name)) refuse_graph(graph, {}, "generated code has that name itself");
        if (!names.insert(graph.name).second)
            refuse_graph(graph, {}, "another graph, or the type of its sizes, has that name");
        const auto is_symbolic = [](const Parameter& x) { return x.shape.is_symbolic(); };
        if (std::ranges::any_of(graph.parameters, is_symbolic)) names.insert(graph.name + "_sizes");
    }
    return all;
}

}  // namespace fusile::aot

namespace fusile::detail {

bool watch_loaded_files() {
    os::start_noting_files();
    return true;
}

void name_parameters(std::vector<aot::Parameter>& parameters, std::string_view declarations) {
    std::vector<std::string> pieces(1);
    int depth = 0;
    for (const char c : declarations) {
        depth += c == '<' ? 1 : c == '>' ? -1 : 0;
        c == ',' && depth == 0 ? void(pieces.emplace_back()) : pieces.back().push_back(c);
    }
    if (pieces.size() != parameters.size()) return;  // an extent has a shift or a comparison
    for (std::size_t i = 0; i < pieces.size(); ++i)
        parameters[i].name = aot::declared_name(pieces[i]);
}

}  // namespace fusile::detail
