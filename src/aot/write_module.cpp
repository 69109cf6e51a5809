#include "aot/writers.hpp"
#include "base/types/error.hpp"

namespace fusile::aot {

std::string es_module(const Model& model, const Variant& variant, std::string_view loader) {
    LineWriter out;
    out.line("// {}\n{}\nconst library = {{", generated_notice, loader);
    out.line(R"(url: new URL("{}.bin", import.meta.url),)", model.name);
    out.line("constants: [{}],", listed(variant.constants, [](Piece piece) {
                 return fmt::format("[{}, {}]", piece.offset, piece.bytes);
             }));
    out.line("temporaries: [{}],\ngraphs: {{", join(variant.temporaries(), ", "));
    for (std::size_t number = 0; const Signature& graph : model.graphs) {
        out.line("{}: {{ ports: [", graph.name);
        for (const Port& port : graph.ports) {
            constexpr std::array roles = {"argument", "state", "result"};
            out.line(R"(    {{ name: "{}", role: "{}", dtype: "{}", shape: [{}], bytes: {} }},)",
                     port.name, roles[static_cast<int>(port.role)], port.dtype,
                     join(port.shape, ", "), port.bytes());
        }
        out.line("], async routine(run, given) {{");
        out.indented([&] { write_routine(out, variant, variant.routines[number++]); });
        out.line("}} }},");
    }
    out.line("}},\nkernels: [");
    for (const auto& [binary, images] : variant.kernels) {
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
