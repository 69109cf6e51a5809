// The arguments are those that cmake/graphs.cmake passes:
// NAME OUTPUT_FOLDER LOADER_FILE THREADS TARGET...

#include <cstdio>

#include "aot/writers.hpp"
#include "base/os/files.hpp"
#include "base/types/error.hpp"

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

void generate_files(std::span<const std::string> arguments) {
    if (arguments.size() < 5) throw ValueError("this program is for fusile_add_graphs to run");
    const Model model = compile_model(arguments[0], arguments.subspan(4), std::stoi(arguments[3]));
    const auto file = [&](std::string_view ending) {
        return fs::path(arguments[1]) / (model.name + std::string(ending));
    };
    std::string rule = as_in_makefile(file(".cpp")) + ':';
    for (const fs::path& path : os::noted_files()) rule += ' ' + as_in_makefile(path);
    write_file(file(".d"), rule + '\n');

    for (const Variant& variant : model.variants) {
        if (variant.platform == Platform::cpu)
            write_file(file('.' + variant.name + ".o"), variant.object);
        if (variant.platform != Platform::web) continue;
        write_file(file(".js"), es_module(model, variant, os::read_file(arguments[2])));
        write_file(file(".bin"), model.web.bytes());
    }
    write_file(file(".embedded"), model.native.bytes());
    write_file(file(".h"), c_header(model));
    write_file(file(".hpp"), cpp_header(model));
    write_file(file(".cpp"), cpp_source(model, file(".embedded")));
}

}  // namespace
}  // namespace fusile::aot

namespace fusile::detail {

// share/fusile/generator_main.cpp calls it.
int generate_graphs(int count, char** arguments) try {
    aot::generate_files(std::vector<std::string>(arguments + 1, arguments + count));
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}

}  // namespace fusile::detail
