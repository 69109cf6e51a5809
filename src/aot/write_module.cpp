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

void write_entry(LineWriter& out, const Signature& graph) {
    out.line("{}: {{ sizes: [", graph.name);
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

std::string script_piece(Piece piece) { return fmt::format("[{}, {}]", piece.offset, piece.bytes); }

void write_shaders(LineWriter& out, const TargetCode& target) {
    out.line("kernels: [");
    for (const auto& [binary, images] : target.kernels) {
        expect(binary.code.find_first_of("`$\\") == std::string::npos, "WGSL needs escaping");
        out.line(
            "{{ writes: [{}], code: `\n{}` }},",
            listed(binary.writes, [](bool is_written) { return is_written ? "true" : "false"; }),
            binary.code);
    }
    out.line("],");
}

void write_exports(LineWriter& out, const TargetCode& target) {
    out.line("module: {},\nkernels: [", script_piece(target.module));
    for (const auto& [binary, images] : target.kernels)
        out.line(R"({{ entry: "{}", sharedBytes: {} }},)", binary.entry, binary.shared_bytes);
    out.line("],");
}

void write_target(LineWriter& out, const TargetCode& target) {
    const bool is_wasm = target.platform == Platform::wasm;
    std::size_t graph = 0;
    out.line("{}: {{", is_wasm ? "wasm" : "webgpu");
    out.line("routines: [{}],",
             listed(target.graphs, [&](const auto&) { return routine_name(target, graph++); }));
    out.line("constants: [{}],", listed(target.constants, script_piece));
    out.line("temporaries: [{}],", join(target.temporaries(), ", "));
    (is_wasm ? write_exports : write_shaders)(out, target);
    out.line("}},");
}

}  // namespace

std::string es_module(const Model& model, const std::filesystem::path& runtime_folder) {
    LineWriter out;
    out.line("// {}", generated_notice);
    for (const char* file : {"sizes.js", "run.js", "webgpu.js", "wasm.js", "loader.js"})
        out.line("{}", os::read_file(runtime_folder / file));
    for (const TargetCode& target : model.targets) {
        if (!is_scripted(target.platform)) continue;
        for (std::size_t graph = 0; graph < model.graphs.size(); ++graph)
            write_routine(out, target, model.graphs[graph], graph);
    }
    out.line("\nconst library = {{");
    out.line(R"(url: new URL("{}.bin", import.meta.url),)", model.name);
    out.line("graphs: {{");
    for (const Signature& graph : model.graphs) write_entry(out, graph);
    out.line("}},");
    for (const TargetCode& target : model.targets) {
        if (is_scripted(target.platform)) write_target(out, target);
    }
    out.line("}};\n");
    out.line(
        R"(/** Gives an object with a method for each graph. `device` is a GPUDevice or "wasm". */)");
    out.line("export const open = (device) => openLibrary(library, device);");
    return out.text();
}

}  // namespace fusile::aot
