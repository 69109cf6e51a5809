// Runs a generated library's graphs for targets.py, on the target that its argument names.
//
// It first lists the graphs' parameters. Then for each line of input, which is a graph's number and
// is followed by its arguments' bytes, it writes the status and the bytes of the states and the
// results.

#include <cstdio>
#include <string>
#include <vector>

#include FUSILE_LIBRARY_HEADER

#define FUSILE_JOINED(library, name) library##_##name
#define FUSILE_NAMED(library, name) FUSILE_JOINED(library, name)
#define FUSILE_OWN(name) FUSILE_NAMED(FUSILE_LIBRARY, name)

namespace {

const fusile_graph* const all_graphs = FUSILE_OWN(graphs);

template <class Run>
int serve_graphs(const Run& run) {
    for (const fusile_graph* graph = all_graphs; graph->name != nullptr; ++graph) {
        std::printf("%s", graph->name);
        for (int i = 0; i < graph->parameter_count; ++i) {
            const fusile_parameter& parameter = graph->parameters[i];
            std::printf(" %d:%s:%zu", parameter.role, parameter.dtype, parameter.bytes);
        }
        std::printf(";");
    }
    std::printf("\n");
    for (int number = 0; std::fflush(stdout) == 0 && std::scanf("%d%*c", &number) == 1;) {
        const fusile_graph& graph = all_graphs[number];
        std::vector<std::string> contents(graph.parameter_count);
        std::vector<void*> buffers;
        for (const fusile_parameter* parameter = graph.parameters; std::string & bytes : contents) {
            bytes.resize(parameter->bytes, '?');
            buffers.push_back(bytes.data());
            if (parameter++->role != FUSILE_RESULT &&
                std::fread(bytes.data(), bytes.size(), 1, stdin) != 1)
                return 1;
        }
        std::putchar(run(number, buffers.data()));
        for (const fusile_parameter* parameter = graph.parameters;
             const std::string& bytes : contents) {
            if (parameter++->role != FUSILE_ARGUMENT)
                std::fwrite(bytes.data(), bytes.size(), 1, stdout);
        }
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
