// Runs a generated library's graphs for targets.py, on the target that its argument names.
//
// It first lists the graphs' sizes and parameters. Then for each line of input, which is a graph's
// number and its sizes and is followed by its arguments' bytes, it writes the status, and the
// length and the bytes of each state and result.

#include <cinttypes>
#include <cstdio>
#include <string>
#include <vector>

#include FUSILE_LIBRARY_HEADER

#define FUSILE_JOINED(library, name) library##_##name
#define FUSILE_NAMED(library, name) FUSILE_JOINED(library, name)
#define FUSILE_OWN(name) FUSILE_NAMED(FUSILE_LIBRARY, name)

namespace {

const fusile_graph* const all_graphs = FUSILE_OWN(graphs);

void list_graphs() {
    for (const fusile_graph* graph = all_graphs; graph->name != nullptr; ++graph) {
        std::printf("%s", graph->name);
        for (int i = 0; i < graph->size_count; ++i) std::printf(" %s", graph->sizes[i].name);
        for (int i = 0; i < graph->parameter_count; ++i)
            std::printf(" %d:%s", graph->parameters[i].role, graph->parameters[i].dtype);
        std::printf(";");
    }
    std::printf("\n");
}

// False if the input ends early.
template <class Run>
bool serve_call(int number, const Run& run) {
    const fusile_graph& graph = all_graphs[number];
    std::vector<std::int64_t> sizes(graph.size_count);
    for (std::int64_t& size : sizes) {
        if (std::scanf("%" SCNd64 "%*c", &size) != 1) return false;
    }
    std::vector parameters(graph.parameters, graph.parameters + graph.parameter_count);
    if (!sizes.empty() && graph.measure(sizes.data(), parameters.data()) != FUSILE_OK) {
        for (fusile_parameter& parameter : parameters) parameter.bytes = 0;
    }

    // The byte after each buffer must stay as it is.
    std::vector<std::string> contents(parameters.size());
    std::vector<void*> buffers;
    for (auto parameter = parameters.begin(); std::string & bytes : contents) {
        bytes.resize(parameter->bytes + 1, '?');
        buffers.push_back(parameter->bytes > 0 ? bytes.data() : nullptr);
        const std::size_t wanted = parameter++->role != FUSILE_RESULT ? bytes.size() - 1 : 0;
        if (std::fread(bytes.data(), 1, wanted, stdin) != wanted) return false;
    }
    buffers.push_back(sizes.data());
    fusile_status status = run(number, buffers.data());
    for (const std::string& bytes : contents) {
        if (bytes.back() != '?') status = FUSILE_INTERNAL_ERROR;
    }
    std::putchar(status);
    for (std::size_t i = 0; i < parameters.size(); ++i) {
        if (parameters[i].role == FUSILE_ARGUMENT) continue;
        std::printf("%zu\n", parameters[i].bytes);
        std::fwrite(contents[i].data(), 1, parameters[i].bytes, stdout);
    }
    return true;
}

template <class Run>
int serve_graphs(const Run& run) {
    list_graphs();
    for (int number = 0; std::fflush(stdout) == 0 && std::scanf("%d%*c", &number) == 1;) {
        if (!serve_call(number, run)) return 1;
    }
    return 0;
}

template <class Session>
int serve_on(fusile_status (*open)(void*, Session**), void (*close)(Session*),
             fusile_status (*run)(Session*, int, void* const*)) {
    Session* session = nullptr;
    if (const fusile_status status = open(nullptr, &session); status != FUSILE_OK) return status;
    const int result =
        serve_graphs([&](int graph, void* const* buffers) { return run(session, graph, buffers); });
    close(session);
    return result;
}

}  // namespace

#define FUSILE_SERVE(gpu)                                            \
    if (target == #gpu)                                              \
    return serve_on(FUSILE_OWN(gpu##_open), FUSILE_OWN(gpu##_close), \
                    FUSILE_OWN(gpu##_run_from_host))

int main(int count, char** arguments) {
    const std::string target = count > 1 ? arguments[1] : "cpu";
#ifdef FUSILE_HAS_CUDA
    FUSILE_SERVE(cuda);
#endif
#ifdef FUSILE_HAS_OPENCL
    FUSILE_SERVE(opencl);
#endif
#ifdef FUSILE_HAS_WEBGPU
    FUSILE_SERVE(webgpu);
#endif
    if (target != "cpu") return 1;
    return serve_graphs([](int number, void* const* buffers) {
        // Off any alignment, and with a byte after it that must stay as it is.
        const std::size_t bytes = all_graphs[number].workspace_bytes;
        std::string workspace(bytes + 2, '!');
        const fusile_resources resources{workspace.data() + 1, bytes, nullptr, nullptr, 1};
        const fusile_status status = all_graphs[number].run(buffers, &resources);
        return workspace.front() == '!' && workspace.back() == '!' ? status : FUSILE_INTERNAL_ERROR;
    });
}
