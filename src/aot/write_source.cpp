// The one C++ file of a generated library. What it calls is in runtime/.

#include <algorithm>

#include "aot/write_sizes.hpp"
#include "aot/writers.hpp"
#include "base/types/names.hpp"
#include "runtime/driver.hpp"

namespace fusile::aot {
namespace {

// In octal, so that nothing in a path means anything to the compiler or to the assembler.
std::string assembler_text(const std::string& text) {
    std::string escaped;
    for (const unsigned char c : text) {
        const bool is_plain = c >= '-' && c <= 'z' && c != '\\' && c != '?';
        escaped += is_plain ? std::string(1, static_cast<char>(c)) : fmt::format("\\\\{:03o}", c);
    }
    return escaped;
}

std::string piece_text(Piece piece) { return fmt::format("{{{}, {}}}", piece.offset, piece.bytes); }

std::string c_string(std::string_view text) {
    std::string escaped = "\"";
    for (const char c : text) {
        const bool is_plain = word_characters.find(c) != std::string_view::npos;
        escaped +=
            is_plain ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
    }
    return escaped + '"';
}

class SourceWriter {
public:
    explicit SourceWriter(const Model& model) : model_(model), gpus_(native_gpus(model)) {
        for (const TargetCode& target : model.targets) {
            if (target.platform == Platform::cpu) cpus_.push_back(&target);
        }
    }

    std::string write(const std::filesystem::path& blob) {
        out_.line("// {}\n#include \"{}.h\"\n", generated_notice, model_.name);
        out_.line("#include <fusile/runtime/{}.hpp>", cpus_.empty() ? "session" : "cpu");
        for (const TargetCode* gpu : gpus_)
            out_.line("#include <fusile/runtime/{}.hpp>", gpu->name);
        write_externals(blob);
        out_.line("\nnamespace {{\n\nusing namespace fusile::compiled;\n");
        out_.line(
            "[[maybe_unused]] void* embedded(std::size_t offset) {{ return "
            "const_cast<char*>({}_bytes) + offset; }}",
            model_.name);
        for (std::size_t graph = 0; graph < model_.graphs.size(); ++graph) write_graph(graph);
        for (const TargetCode* gpu : gpus_) write_tables(*gpu);
        out_.line("\n}}  // namespace\n");
        write_list_of_graphs();
        for (const TargetCode* gpu : gpus_) write_session(*gpu);
        return out_.text();
    }

private:
    void write_externals(const std::filesystem::path& blob) {
        out_.line(R"(
FUSILE_EMBED({0}_bytes, "{1}");
)",
                  model_.name, assembler_text(blob.string()));
        out_.line("#pragma GCC visibility push(hidden)");
        out_.line("extern \"C\" const char {}_bytes[];", model_.name);
        for (const TargetCode* cpu : cpus_) {
            for (const CompiledKernel& kernel : cpu->kernels)
                out_.line("extern \"C\" fusile::compiled::CpuKernel {};", kernel.binary.entry);
        }
        out_.line("#pragma GCC visibility pop");
    }

    void write_graph(std::size_t number) {
        const Signature& graph = model_.graphs[number];
        out_.line("\n// {}\nconstexpr fusile_parameter parameters_{}[] = {{", graph.name, number);
        for (const Port& port : graph.ports) {
            constexpr std::array roles = {"ARGUMENT", "STATE", "RESULT"};
            out_.line(R"(    {{{}, FUSILE_{}, "{}", {}}},)", c_string(port.name),
                      roles[static_cast<int>(port.role)], port.dtype, port.max_bytes);
        }
        out_.line("}};");
        if (!graph.sizes.empty()) write_measuring(number);
        for (const TargetCode& target : model_.targets) {
            if (!is_scripted(target.platform)) write_routine(out_, target, graph, number);
        }
        if (!cpus_.empty()) write_cpu_entry(number);
    }

    void write_measuring(std::size_t number) {
        const Signature& graph = model_.graphs[number];
        out_.line("constexpr fusile_size bounds_{}[] = {{{}}};", number,
                  listed(graph.sizes, [](const Size& size) {
                      const DimBounds bounds = size.symbol.bounds();
                      return fmt::format(R"({{"{}", {}, {}}})", size.symbol, bounds.min,
                                         *bounds.max);
                  }));
        sizes::SizeProgram program(graph.symbols());
        std::vector<int> bytes;
        for (const Port& port : graph.ports) bytes.push_back(program.add(port.bytes()));

        out_.line(
            "\n[[gnu::always_inline]] inline fusile_status measure_{}(const std::int64_t* sizes, "
            "fusile_parameter* measured) {{",
            number);
        out_.indented([&] {
            out_.line(
                "if (const fusile_status status = check_sizes(bounds_{}, sizes)) return status;",
                number);
            SizeWriter size(out_, Language::cpp, program, graph.sizes.size());
            for (std::size_t i = 0; i < bytes.size(); ++i)
                out_.line("measured[{0}] = with_bytes(parameters_{1}[{0}], {2});", i, number,
                          size(bytes[i]));
            out_.line("return FUSILE_OK;");
        });
        out_.line("}}");
    }

    void write_cpu_entry(std::size_t number) {
        const Signature& graph = model_.graphs[number];
        const Needs needs = needs_of(model_, number);
        out_.line(
            "\nfusile_status cpu_{}(void* const* given, const fusile_resources* resources) {{",
            number);
        out_.indented([&] {
            std::string parameters = fmt::format("parameters_{}", number);
            if (!graph.sizes.empty()) {
                parameters = "measured";
                out_.line("fusile_parameter measured[{}];", graph.ports.size());
                out_.line(
                    "if (const fusile_status status = measure_{}(sizes_in(given, {}), measured)) "
                    "return status;",
                    number, graph.ports.size());
            }
            out_.line("const auto routine =");
            for (const TargetCode* cpu : cpus_)
                out_.line("    runs_{}() ? {} :", symbol_of(cpu->name), routine_name(*cpu, number));
            out_.line("    nullptr;");
            out_.line("return run_on_cpu<{}, {}, {}>(routine, {}, given, resources);",
                      needs.workspace_bytes, needs.thread_bytes,
                      cpus_[0]->graphs[number].flushes_subnormals, parameters);
        });
        out_.line("}}");
    }

    // Each list has a last entry that is not counted, since C++ has no empty arrays.
    void write_tables(const TargetCode& gpu) {
        const char* api = class_name(gpu.platform);
        out_.line("\nconstexpr Kernel {}_kernels[] = {{", gpu.name);
        for (const auto& [binary, images] : gpu.kernels) {
            out_.line(R"(    {{"{}", {}, {}, {}, {:#x}, {}, {}, {}, {{{}}}}},)", binary.entry,
                      binary.group_size, binary.shared_bytes, binary.writes.size(),
                      runtime::code_of(binary).writes, binary.flushes_subnormals,
                      binary.has_grid_barriers, binary.waits_for_launches,
                      listed(images, piece_text));
        }
        out_.line("    {{}}}};");
        const auto with_end = [](const std::string& items) {
            return items + (items.empty() ? "{}" : ", {}");
        };
        const std::vector<std::int64_t> temporaries = gpu.temporaries();
        out_.line("constexpr Piece {}_constants[] = {{{}}};", gpu.name,
                  with_end(listed(gpu.constants, piece_text)));
        out_.line("constexpr std::size_t {}_temporaries[] = {{{}}};", gpu.name,
                  with_end(join(temporaries, ", ")));
        std::vector<std::string> recordings;
        std::int64_t status_bytes = 0;
        for (const CompiledGraph& graph : gpu.graphs) {
            for (const Variant& variant : graph.variants) {
                recordings.push_back('{' + join(variant.recording_size, ", ") + '}');
                const runtime::LoweredPlan& plan = variant.plan;
                if (const auto slot = plan.status_slot)
                    status_bytes =
                        std::max(status_bytes, *plan.sizes.constant_in(plan.places[*slot].bytes));
            }
        }
        out_.line("constexpr RecordingSize {}_recordings[] = {{{}}};", gpu.name,
                  join(recordings, ", "));
        std::size_t number = 0;
        out_.line("constexpr Routine<{}> {}_routines[] = {{{}}};", api, gpu.name,
                  listed(model_.graphs, [&](const auto&) { return routine_name(gpu, number++); }));
        out_.line(
            "constexpr Library<{0}> {1}_library = {{\n    {2}_bytes, {2}_graphs, {{{1}_routines, "
            "{3}}}, {{{1}_kernels, {4}}},\n    {{{1}_constants, {5}}}, {{{1}_temporaries, {6}}}, "
            "{7}, {1}_recordings, {{{8}, {9}, {10}}}}};",
            api, gpu.name, model_.name, model_.graphs.size(), gpu.kernels.size(),
            gpu.constants.size(), temporaries.size(), status_bytes, gpu.vendor.multiplies,
            gpu.vendor.convolves, gpu.vendor.workspace_bytes);
    }

    void write_forwarder(std::string_view head, const Signature& graph, std::string_view call) {
        const auto address = [](const Port& port) {
            return fmt::format("const_cast<void*>(static_cast<const void*>({}))", port.identifier);
        };
        out_.line("\nfusile_status {} {{", head);
        if (!graph.sizes.empty())
            out_.line("    std::int64_t values[] = {{{}}};",
                      listed(graph.sizes, [](const Size& size) { return size.identifier; }));
        out_.line("    void* const buffers[] = {{{}{}}};", listed(graph.ports, address),
                  graph.sizes.empty() ? "" : ", values");
        out_.line("    return {};\n}}", call);
    }

    void write_list_of_graphs() {
        out_.line("const fusile_graph {}_graphs[] = {{", model_.name);
        for (std::size_t number = 0; const Signature& graph : model_.graphs) {
            const Needs needs = needs_of(model_, number);
            out_.line(R"(    {{"{}", {}, parameters_{}, {}, {}, {}, {}, {}}},)", graph.name,
                      graph.ports.size(), number, needs.workspace_bytes, needs.thread_bytes,
                      cpus_.empty() ? "nullptr" : fmt::format("cpu_{}", number), graph.sizes.size(),
                      graph.sizes.empty() ? "nullptr, nullptr"
                                          : fmt::format("bounds_{0}, measure_{0}", number));
            ++number;
        }
        out_.line("    {{}}}};");
        if (cpus_.empty()) return;
        for (std::size_t number = 0; const Signature& graph : model_.graphs) {
            write_forwarder(fmt::format("{}_{}({}, const fusile_resources* resources)", model_.name,
                                        graph.name, c_parameters(graph, false)),
                            graph, fmt::format("::cpu_{}(buffers, resources)", number++));
        }
    }

    void write_session(const TargetCode& gpu) {
        const std::string prefix = model_.name + '_' + gpu.name;
        out_.line(R"(
struct {0} : fusile::compiled::Session<fusile::compiled::{1}> {{}};

fusile_status {0}_open(void* queue, {0}** session) {{
    return open_session({2}_library, queue, session);
}}

void {0}_close({0}* session) {{ close_session(session); }})",
                  prefix, class_name(gpu.platform), gpu.name);
        for (const char* suffix : {"", "_from_host"}) {
            out_.line(R"(
fusile_status {0}_run{1}({0}* session, int graph, void* const* buffers) {{
    return session != nullptr ? session->run{1}(graph, buffers) : FUSILE_DEVICE_ERROR;
}})",
                      prefix, suffix);
        }
        for (std::size_t number = 0; const Signature& graph : model_.graphs) {
            write_forwarder(fmt::format("{0}_{1}({0}* session, {2})", prefix, graph.name,
                                        c_parameters(graph, gpu.platform != Platform::cuda)),
                            graph, fmt::format("::{}_run(session, {}, buffers)", prefix, number++));
        }
    }

    const Model& model_;
    std::vector<const TargetCode*> cpus_;
    std::vector<const TargetCode*> gpus_;
    LineWriter out_;
};

}  // namespace

std::string cpp_source(const Model& model, const std::filesystem::path& blob) {
    return SourceWriter(model).write(blob);
}

}  // namespace fusile::aot
