// The graphs that a generator's static initialisers have added, and their names.

#include <algorithm>
#include <set>

#include "aot/model.hpp"
#include "base/os/files.hpp"
#include "base/types/error.hpp"
#include "base/types/names.hpp"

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

}  // namespace

void add_graph(std::string name, std::vector<Parameter> parameters, Function function,
               CallSite site) {
    definitions().push_back({std::move(name), std::move(parameters), std::move(function), site});
}

void refuse_graph(const Definition& graph, CallSite site, std::string_view reason) {
    if (site.line == 0) site = graph.site;
    fail<ValueError>("{}:{}: error: in the graph '{}': {}", site.file, site.line, graph.name,
                     reason);
}

std::vector<Definition> checked_definitions() {
    std::vector<Definition> all = definitions();
    if (all.empty()) throw ValueError("error: the sources define no graph; use FUSILE_GRAPH");
    std::ranges::stable_sort(all, {}, &Definition::name);
    std::set<std::string> names;
    for (Definition& graph : all) {
        if (!is_identifier(graph.name))
            refuse_graph(graph, {}, "a name has only ASCII letters, digits and underscores");
        if (is_reserved_in_c(graph.name)) refuse_graph(graph, {}, "C or C++ reserves that name");
        if (is_reserved(graph.name)) refuse_graph(graph, {}, "generated code has that name itself");
        if (!names.insert(graph.name).second)
            refuse_graph(graph, {}, "another graph has that name");
        // A parameter's name is only a courtesy.
        std::set<std::string> taken = {"resources", "session", "buffers"};
        for (int place = 1; Parameter & parameter : graph.parameters) {
            if (!is_identifier(parameter.name) || is_reserved_in_c(parameter.name) ||
                parameter.name.starts_with("result") || parameter.name.starts_with("argument_") ||
                !taken.insert(parameter.name).second)
                parameter.name = fmt::format("argument_{}", place);
            ++place;
        }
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
