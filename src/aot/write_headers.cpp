#include <algorithm>

#include "aot/writers.hpp"
#include "base/types/shape.hpp"

namespace fusile::aot {
namespace {

std::string c_type(DType dtype) {
    if (dtype == bool_) return "bool";
    if (is_integer(dtype)) return fmt::format("{}_t", dtype);
    if (is_float8(dtype)) return "uint8_t";
    return is_half(dtype) ? "uint16_t" : real_like(dtype) == float32 ? "float" : "double";
}

std::string cpp_type(DType dtype) {
    if (is_half(dtype)) return dtype == float16 ? "fusile::Float16" : "fusile::BFloat16";
    if (is_complex(dtype)) return "std::complex<" + c_type(dtype) + '>';
    return (is_integer(dtype) || is_float8(dtype) ? "std::" : "") + c_type(dtype);
}

const char* constness(const Port& port) { return port.role == Role::argument ? "const " : ""; }

bool is_span(const Port& port, bool is_handle) { return !is_handle && port.shape.is_symbolic(); }

std::string view_of(const Port& port, bool is_handle) {
    const std::string element = (is_handle ? "" : constness(port)) + cpp_type(port.dtype);
    if (is_span(port, is_handle))
        return fmt::format("fusile::Span<{}> {}", element, port.identifier);
    const std::string extents = listed(port.shape, [](const Dim& extent) {
        return extent.is_symbolic() ? "fusile::any_extent" : to_string(extent);
    });
    return fmt::format("fusile::{}<{}{}{}> {}", is_handle ? "BufferView" : "View", element,
                       extents.empty() ? "" : ", ", extents, port.identifier);
}

std::string address_in(const Port& port, bool is_handle) {
    if (is_handle) return port.identifier + ".handle()";
    if (port.role != Role::argument) return port.identifier + ".data()";
    return fmt::format("const_cast<{}*>({}.data())", cpp_type(port.dtype), port.identifier);
}

std::string describe_bounds(const Size& size) {
    const DimBounds bounds = size.symbol.bounds();
    return fmt::format("{} to {}", bounds.min, *bounds.max);
}

std::string in_capitals(std::string name) {
    for (char& c : name) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
    return name;
}

void describe_ports(LineWriter& out, const Signature& graph) {
    for (const Size& size : graph.sizes)
        out.line("/* {}: {} */", size.symbol, describe_bounds(size));
    out.line("/* {} */", listed(graph.ports, [](const Port& port) {
                 return fmt::format("{}: {} {}{}", port.identifier, port.dtype,
                                    format_shape(port.shape),
                                    port.role == Role::state ? " updated in place" : "");
             }));
}

void write_sizes_type(LineWriter& out, const Signature& graph) {
    out.line("\nstruct {}_sizes {{", graph.name);
    for (const Size& size : graph.sizes)
        out.line("    std::int64_t {};  ///< {}", size.identifier, describe_bounds(size));
    out.line("}};");
}

// Only here are the spans' lengths known.
void write_size_checks(LineWriter& out, const Model& model, std::size_t number, bool are_handles) {
    const Signature& graph = model.graphs[number];
    out.line("std::int64_t values[] = {{{}}};",
             listed(graph.sizes, [](const Size& size) { return "sizes." + size.identifier; }));
    if (are_handles) return;
    out.line("fusile_parameter measured[{}];", graph.ports.size());
    out.line(
        "if (::{}_graphs[{}].measure(values, measured) != FUSILE_OK) return FUSILE_SHAPE_ERROR;",
        model.name, number);
    for (std::size_t i = 0; const Port& port : graph.ports) {
        if (is_span(port, are_handles))
            out.line("if (!{}.holds(measured[{}])) return FUSILE_SHAPE_ERROR;", port.identifier, i);
        ++i;
    }
}

void write_function(LineWriter& out, std::string_view head, const Model& model, std::size_t number,
                    bool are_handles, std::string_view more, std::string_view call) {
    const Signature& graph = model.graphs[number];
    const bool has_sizes = !graph.sizes.empty();
    out.line("{}({}{}{}) noexcept {{", head, has_sizes ? graph.name + "_sizes sizes, " : "",
             listed(graph.ports, [&](const Port& port) { return view_of(port, are_handles); }),
             more);
    out.indented([&] {
        if (has_sizes) write_size_checks(out, model, number, are_handles);
        out.line(
            "void* const buffers[] = {{{}{}}};",
            listed(graph.ports, [&](const Port& port) { return address_in(port, are_handles); }),
            has_sizes ? ", values" : "");
        out.line("return {};", call);
    });
    out.line("}}");
}

void write_session_class(LineWriter& out, const Model& model, const TargetCode& target) {
    const std::string prefix = fmt::format("::{}_{}", model.name, target.name);
    const char* name = class_name(target.platform);
    out.line("\n/// The graphs on a GPU, for one thread at a time.");
    out.line("class {} {{\npublic:", name);
    out.indented([&] {
        out.line("/// On the caller's {}, or by default on the first device.",
                 target.platform == Platform::cuda     ? "stream"
                 : target.platform == Platform::opencl ? "in-order cl_command_queue"
                                                       : "WGPUDevice");
        out.line(
            "explicit {}(void* queue = nullptr) noexcept : status_({}_open(queue, &session_)) {{}}",
            name, prefix);
        out.line("~{}() {{ {}_close(session_); }}", name, prefix);
        out.line("{0}(const {0}&) = delete;", name);
        out.line("{0}& operator=(const {0}&) = delete;", name);
        out.line("/// Whether it opened.");
        out.line("fusile::Status status() const noexcept {{ return status_; }}");
        for (std::size_t number = 0; const Signature& graph : model.graphs) {
            for (const std::string suffix : {"", "_from_host"}) {
                write_function(
                    out, "fusile::Status " + graph.name + suffix, model, number,
                    suffix.empty() && target.platform != Platform::cuda, "",
                    fmt::format("{}_run{}(session_, {}, buffers)", prefix, suffix, number));
            }
            ++number;
        }
    });
    out.line("\nprivate:\n    {}* session_ = nullptr;\n    fusile::Status status_;\n}};", prefix);
}

}  // namespace

std::vector<const TargetCode*> native_gpus(const Model& model) {
    std::vector<const TargetCode*> gpus;
    for (const TargetCode& target : model.targets) {
        if (target.platform != Platform::cpu && !is_scripted(target.platform))
            gpus.push_back(&target);
    }
    return gpus;
}

std::string c_parameters(const Signature& graph, bool are_handles) {
    std::string text;
    for (const Size& size : graph.sizes) text += "int64_t " + size.identifier + ", ";
    return text + listed(graph.ports, [&](const Port& port) {
               return (are_handles ? "void" : constness(port) + c_type(port.dtype)) + "* " +
                      port.identifier;
           });
}

std::string c_header(const Model& model) {
    LineWriter out;
    out.line("/* {} */\n#pragma once\n\n#include <fusile/compiled.h>\n", generated_notice);
    out.line("#ifdef __cplusplus\nextern \"C\" {{\n#endif\n");
    out.line("extern const fusile_graph {}_graphs[{}];", model.name, model.graphs.size() + 1);
    for (std::size_t number = 0; number < model.graphs.size() && model.has(Platform::cpu);
         ++number) {
        const Signature& graph = model.graphs[number];
        const std::string name = model.name + '_' + graph.name;
        const Needs needs = needs_of(model, number);
        out.line("\n#define {}_WORKSPACE_BYTES {}", in_capitals(name), needs.workspace_bytes);
        out.line("#define {}_THREAD_BYTES {}", in_capitals(name), needs.thread_bytes);
        describe_ports(out, graph);
        out.line("fusile_status {}({}, const fusile_resources* resources);", name,
                 c_parameters(graph, false));
    }
    for (const TargetCode* gpu : native_gpus(model)) {
        const std::string prefix = model.name + '_' + gpu->name;
        out.line("\ntypedef struct {0} {0};", prefix);
        out.line("fusile_status {0}_open(void* queue, {0}** session);", prefix);
        out.line("void {0}_close({0}* session);", prefix);
        out.line(
            "/* A graph by its place in {}_graphs, on the device's buffers or on the host's. */",
            model.name);
        for (const char* suffix : {"", "_from_host"})
            out.line("fusile_status {0}_run{1}({0}* session, int graph, void* const* buffers);",
                     prefix, suffix);
        for (const Signature& graph : model.graphs) {
            describe_ports(out, graph);
            out.line("fusile_status {0}_{1}({0}* session, {2});", prefix, graph.name,
                     c_parameters(graph, gpu->platform != Platform::cuda));
        }
    }
    out.line("\n#ifdef __cplusplus\n}}\n#endif");
    return out.text();
}

std::string cpp_header(const Model& model) {
    const bool has_complex = std::ranges::any_of(model.graphs, [](const Signature& graph) {
        return std::ranges::any_of(graph.ports, is_complex, &Port::dtype);
    });
    LineWriter out;
    out.line("// {}\n#pragma once\n{}", generated_notice,
             has_complex ? "\n#include <complex>\n" : "");
    out.line("#include <fusile/compiled.hpp>\n\n#include \"{0}.h\"\n\nnamespace {0} {{",
             model.name);
    for (const Signature& graph : model.graphs) {
        if (!graph.sizes.empty()) write_sizes_type(out, graph);
    }
    for (std::size_t number = 0; number < model.graphs.size() && model.has(Platform::cpu);
         ++number) {
        const Signature& graph = model.graphs[number];
        const Needs needs = needs_of(model, number);
        out.line("\ninline constexpr std::size_t {}_workspace_bytes = {};", graph.name,
                 needs.workspace_bytes);
        out.line("inline constexpr std::size_t {}_thread_bytes = {};", graph.name,
                 needs.thread_bytes);
        write_function(
            out, "inline fusile::Status " + graph.name, model, number, false,
            fmt::format(", const fusile::Resources& resources{}",
                        needs.workspace_bytes <= max_stack_bytes ? " = {}" : ""),
            fmt::format("::{}_graphs[{}].run(buffers, resources.get())", model.name, number));
    }
    for (const TargetCode* gpu : native_gpus(model)) write_session_class(out, model, *gpu);
    out.line("\n}}  // namespace {}", model.name);
    return out.text();
}

}  // namespace fusile::aot
