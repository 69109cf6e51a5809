#include "aot/write_sizes.hpp"
#include "aot/writers.hpp"
#include "base/os/files.hpp"
#include "base/types/error.hpp"
#include "base/types/names.hpp"

namespace fusile::aot {
namespace {

// By its bytes, so that no text can end the string.
std::string script_string(std::string_view text) {
    if (is_identifier(text)) return fmt::format(R"("{}")", text);
    return fmt::format("new TextDecoder().decode(Uint8Array.of({}))",
                       listed(text, [](unsigned char c) { return std::to_string(c); }));
}

void write_shapes(LineWriter& out, const Signature& graph) {
    sizes::SizeProgram program(graph.symbols());
    std::vector<std::vector<int>> shapes;
    for (const Port& port : graph.ports) {
        std::vector<int>& extents = shapes.emplace_back();
        for (const Dim& extent : port.shape) extents.push_back(program.add(extent));
    }
    SizeWriter size(out, Language::javascript, program, graph.sizes.size());
    out.line("return [{}];", listed(shapes, [&](const std::vector<int>& extents) {
                 return '[' + listed(extents, [&](int extent) { return size(extent); }) + ']';
             }));
}

void write_entry(LineWriter& out, const Signature& graph, const std::string& routine) {
    out.line("{}: {{ routine: {}, sizes: [", graph.name, routine);
    for (const Size& size : graph.sizes) {
        const DimBounds bounds = size.symbol.bounds();
        out.line(R"(    {{ name: "{}", min: {}, max: {} }},)", size.symbol, bounds.min,
                 *bounds.max);
    }
    out.line("], ports: [");
    for (const Port& port : graph.ports) {
        constexpr std::array roles = {"argument", "state", "result"};
        out.line(R"(    {{ name: {}, role: "{}", dtype: "{}", itemsize: {} }},)",
                 script_string(port.name), roles[static_cast<int>(port.role)], port.dtype,
                 bytes_of(port.dtype));
    }
    out.line("], shapes(sizes) {{");
    out.indented([&] { write_shapes(out, graph); });
    out.line("}} }},");
}

}  // namespace

std::string es_module(const Model& model, const TargetCode& target,
                      const std::filesystem::path& runtime_folder) {
    LineWriter out;
    out.line("// {}", generated_notice);
    for (const char* file : {"sizes.js", "loader.js"})
        out.line("{}", os::read_file(runtime_folder / file));
    for (std::size_t graph = 0; graph < model.graphs.size(); ++graph)
        write_routine(out, target, model.graphs[graph], graph);
    out.line("\nconst library = {{");
    out.line(R"(url: new URL("{}.bin", import.meta.url),)", model.name);
    out.line("constants: [{}],", listed(target.constants, [](Piece piece) {
                 return fmt::format("[{}, {}]", piece.offset, piece.bytes);
             }));
    out.line("temporaries: [{}],\ngraphs: {{", join(target.temporaries(), ", "));
    for (std::size_t graph = 0; graph < model.graphs.size(); ++graph)
        write_entry(out, model.graphs[graph], routine_name(target, graph));
    out.line("}},\nkernels: [");
    for (const auto& [binary, images] : target.kernels) {
        expect(binary.code.find_first_of("`$\\") == std::string::npos, "WGSL needs escaping");
        out.line(
            "{{ writes: [{}], code: `\n{}` }},",
            listed(binary.writes, [](bool is_written) { return is_written ? "true" : "false"; }),
            binary.code);
    }
    out.line("]}};\n");
    out.line(
        "/** Gives an object with a method for each graph, on this GPUDevice or on a new one. */");
    out.line("export const open = (device) => openLibrary(library, device);");
    return out.text();
}

}  // namespace fusile::aot
