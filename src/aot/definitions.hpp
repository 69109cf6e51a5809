// The graphs of a library: those that a generator's static initialisers add, and those of files.
#pragma once

#include <span>

#include <fusile/aot.hpp>

namespace fusile::aot {

struct Definition {
    std::string name;
    std::vector<Parameter> parameters = {};
    // Either these two,
    Function function = {};
    CallSite site = {};
    // or these.
    std::optional<Graph> graph = {};
    std::filesystem::path file = {};
};

/// In the order of their names. Throws for a name that generated code cannot have.
std::vector<Definition> checked_definitions(std::span<const std::filesystem::path> models,
                                            std::span<const std::string> dims);

/// A mistake in a graph, as a compiler would report it.
[[noreturn]] void refuse_graph(const Definition& graph, CallSite site, std::string_view reason);

}  // namespace fusile::aot
