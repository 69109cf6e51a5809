// The arguments are those that cmake/graphs.cmake passes:
// NAME OUTPUT_FOLDER RUNTIME_FOLDER THREADS [TARGET | model=FILE | vendor_libraries]...

#include <cstdio>

#include "aot/writers.hpp"
#include "base/os/files.hpp"
#include "base/types/error.hpp"
#include "base/types/names.hpp"

namespace fusile::aot {
namespace {

namespace fs = std::filesystem;

void write_file(const fs::path& path, std::string_view bytes) {
    os::write_atomically(path, {std::as_bytes(std::span(bytes))}, os::Durability::disposable);
}

std::string as_in_makefile(const fs::path& path) {
    std::string text;
    for (const char c : path.string()) {
        if (c == ' ' || c == '#' || c == '$') text += c == '$' ? '$' : '\\';
        text += c;
    }
    return text;
}

detail::LibraryOptions options_in(std::span<const std::string> arguments) {
    constexpr std::string_view model = "model=";
    constexpr std::string_view dim = "dim=";
    if (arguments.size() < 5) throw ValueError("this program is for fusile_add_graphs to run");
    detail::LibraryOptions options{arguments[0], arguments[1], arguments[2]};
    options.threads = std::stoi(arguments[3]);
    for (const std::string& argument : arguments.subspan(4)) {
        if (argument.starts_with(model)) {
            options.models.emplace_back(argument.substr(model.size()));
        } else if (argument.starts_with(dim)) {
            options.dims.push_back(argument.substr(dim.size()));
        } else if (argument == "vendor_libraries") {
            options.vendor_libraries = true;
        } else {
            options.targets.push_back(argument);
        }
    }
    return options;
}

void write_dependencies(const detail::LibraryOptions& options) {
    std::string rule = as_in_makefile(options.folder / (options.name + ".cpp")) + ':';
    for (const fs::path& path : os::noted_files()) rule += ' ' + as_in_makefile(path);
    write_file(options.folder / (options.name + ".d"), rule + '\n');
}

}  // namespace
}  // namespace fusile::aot

namespace fusile::detail {

std::vector<std::filesystem::path> write_library(const LibraryOptions& options) {
    using namespace aot;
    if (!is_identifier(options.name) || is_reserved_in_c(options.name)) {
        fail<ValueError>(
            "error: a library cannot be named '{:.60}'; use an identifier that C and C++ leave "
            "free",
            options.name);
    }
    const Model model = compile_model(options);
    const auto file = [&](const std::string& ending) {
        return fs::absolute(options.folder / (model.name + ending));
    };
    std::vector<fs::path> objects;
    for (const TargetCode& target : model.targets) {
        if (target.platform == Platform::cpu)
            write_file(objects.emplace_back(file('.' + target.name + ".o")), target.object);
    }
    if (model.has(Platform::web) || model.has(Platform::wasm)) {
        write_file(file(".js"), es_module(model, options.runtime_folder));
        write_file(file(".bin"), model.web.bytes());
    }
    write_file(file(".embedded"), model.native.bytes());
    write_file(file(".h"), c_header(model));
    write_file(file(".hpp"), cpp_header(model));
    write_file(file(".cpp"), cpp_source(model, file(".embedded")));
    return objects;
}

// share/fusile/generator_main.cpp calls it.
int generate_graphs(int count, char** arguments) try {
    const LibraryOptions options =
        aot::options_in(std::vector<std::string>(arguments + 1, arguments + count));
    write_library(options);
    aot::write_dependencies(options);
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}

}  // namespace fusile::detail
