#include "stand_in.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <utility>

#include "runtime/cuda/api.hpp"

namespace fusile::cuda {

/// What it is, its function, its extent, and then its addresses and arguments. A conditional node
/// has its handle and the ends of its bodies, whose nodes follow it in the same graph.
struct OpaqueGraphNode {
    std::array<std::uint64_t, 12> words;
};

struct OpaqueGraph {
    bool is_live;
    std::size_t size;
    std::array<OpaqueGraphNode, 4096> nodes;
};

struct OpaqueGraphExec : OpaqueGraph {
    Graph source;
};

struct OpaqueStream {
    bool is_live;
    Graph capture;
    GraphNode last;
    std::uint64_t* end_of_body;  // where a conditional node notes it, if this captures its body
};

}  // namespace fusile::cuda

namespace {

using namespace fusile::cuda;

constexpr Code invalid_value = 1;
constexpr Code capture_invalidated = 901;
enum : std::uint64_t { kernel_node, fill_node, copy_node, loop_node, branch_node };

CudaStandIn state;
std::array<OpaqueGraph, 128> graphs;
std::array<OpaqueGraphExec, 128> execs;
std::array<OpaqueStream, 8> streams;
std::uintptr_t next_address = 1 << 20;
std::uintptr_t functions = 0;
Graph latest_capture = nullptr;
ConditionHandle handles = 0;
std::array<bool, 1024> condition_values;  // by handle

// A function's handle has the number of its parameters in its lowest digit.
constexpr std::uintptr_t max_parameters = 8;
constexpr std::uintptr_t condition_reader = 3;

template <class T, std::size_t count>
T* take_from(std::array<T, count>& pool) {
    T* const found = std::ranges::find(pool, false, &T::is_live);
    if (found == pool.end()) std::abort();
    found->is_live = true;
    return found;
}

std::uint64_t word_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

OpaqueGraphNode node_of(const KernelNode& kernel) {
    OpaqueGraphNode node{{kernel_node, word_of(kernel.function), kernel.grid[0]}};
    for (std::size_t i = 0; i < word_of(kernel.function) % max_parameters; ++i)
        std::memcpy(&node.words[3 + i], kernel.parameters[i], sizeof node.words[0]);
    return node;
}

void run(const OpaqueGraphNode& node) {
    for (const std::uint64_t word : node.words) state.digest = state.digest * 1'000'003 + word;
}

bool read_condition(std::uint64_t address) {
    run({{address}});
    return (std::exchange(state.conditions, state.conditions >> 1) & 1) != 0;
}

void run(const OpaqueGraph& graph, std::size_t begin, std::size_t end) {
    while (begin < end) {
        const OpaqueGraphNode& node = graph.nodes[begin++];
        const auto& words = node.words;
        if (words[0] == loop_node) {
            while (condition_values[words[1]]) run(graph, begin, words[2]);
            begin = words[2];
        } else if (words[0] == branch_node) {
            condition_values[words[1]] ? run(graph, begin, words[2])
                                       : run(graph, words[2], words[3]);
            begin = words[3];
        } else if (words[0] == kernel_node && words[1] == condition_reader) {
            condition_values[words[5]] = read_condition(words[3]);
        } else {
            run(node);
        }
    }
}

Code enqueue(Stream stream, const OpaqueGraphNode& node) {
    if (node.words[2] == 0) return invalid_value;
    if (stream != nullptr && stream->capture != nullptr) {
        stream->last = &(stream->capture->nodes.at(stream->capture->size++) = node);
    } else {
        ++state.plain_launches;
        run(node);
    }
    return success;
}

// As in CUDA, a node keeps its kind and its function, and a fill may refuse to grow.
Code patch(GraphExec exec, GraphNode original, const OpaqueGraphNode& node) {
    const auto index = static_cast<std::size_t>(original - exec->source->nodes.data());
    if (!exec->is_live || !exec->source->is_live || index >= exec->size) std::abort();
    const auto& words = original->words;
    if (words[0] != node.words[0] || words[1] != node.words[1] || node.words[2] == 0 ||
        (words[0] == fill_node && node.words[2] > 4 * words[2]))
        return invalid_value;
    exec->nodes[index] = node;
    ++state.patches;
    if (state.graph_launches == 0) ++state.patches_before_first_launch;
    return success;
}

}  // namespace

CudaStandIn& cuda_stand_in() { return state; }

// NOLINTBEGIN(readability-identifier-naming): CUDA's names
extern "C" {

Code cuDeviceGetCount(int* count) {
    *count = 1;
    return success;
}

Code cuDriverGetVersion(int* version) {
    *version = state.driver_version;
    return success;
}

Code cuDevicePrimaryCtxRetain(Context*, int) {
    ++state.retained_contexts;
    return success;
}

// An H100's.
Code cuDeviceGetAttribute(int* value, Attribute attribute, int) {
    switch (attribute) {
    case Attribute::multiprocessor_count: *value = 132; break;
    case Attribute::l2_cache_size: *value = 50 << 20; break;
    case Attribute::compute_capability_major: *value = state.capability / 10; break;
    case Attribute::compute_capability_minor: *value = state.capability % 10; break;
    case Attribute::compute_mode: *value = state.compute_mode; break;
    case Attribute::most_shared_bytes: *value = 227 << 10; break;
    }
    return success;
}

Code cuDeviceTotalMem_v2(std::size_t* bytes, int) {
    *bytes = std::size_t{80} << 30;
    return success;
}

Code cuStreamGetCtx(Stream, Context* context) {
    *context = reinterpret_cast<Context>(&state);
    return success;
}

Code cuMemAlloc_v2(void** address, std::size_t bytes) {
    *address = reinterpret_cast<void*>(next_address);
    next_address += (bytes / 256 + 1) * 256;
    return success;
}

Code cuMemcpyDtoHAsync_v2(void* destination, void* source, std::size_t bytes, Stream) {
    ++state.downloads;
    std::memset(destination, bytes == 1 && read_condition(word_of(source)) ? 1 : 0, bytes);
    return success;
}

Code cuMemHostAlloc(void** address, std::size_t bytes, unsigned) {
    *address = state.host_memory = std::malloc(bytes);
    return success;
}

Code cuMemFreeHost(void* address) {
    std::free(address);
    return success;
}

Code cuEventQuery(Event) { return state.is_busy ? not_ready : success; }

Code cuStreamSynchronize(Stream) {
    if (state.is_busy) state.is_busy = *static_cast<const std::uint32_t*>(state.host_memory) == 0;
    return success;
}

Code cuModuleLoadData(Module* module, const void* image) {
    state.has_loaded_ptx |= *static_cast<const char*>(image) == '/';
    *module = reinterpret_cast<Module>(&state);
    return success;
}

Code cuModuleGetFunction(Function* function, Module, const char* name) {
    *function = reinterpret_cast<Function>(name == std::string_view("read_condition")
                                               ? condition_reader
                                               : ++functions * max_parameters +
                                                     std::max(std::atoi(name), 1));
    return success;
}

Code cuLaunchKernel(Function function, unsigned groups, unsigned, unsigned, unsigned, unsigned,
                    unsigned, unsigned, Stream stream, const void** parameters, void**) {
    return enqueue(stream, node_of({function, {groups}, {}, 0, parameters}));
}

Code cuOccupancyMaxActiveBlocksPerMultiprocessor(int* groups, Function, int, std::size_t) {
    *groups = 1;
    return success;
}

Code cuLaunchCooperativeKernel(Function function, unsigned groups, unsigned, unsigned, unsigned,
                               unsigned, unsigned, unsigned, Stream stream,
                               const void** parameters) {
    if (groups > state.usable_multiprocessors) return too_many_resident_groups;
    state.last_cooperative_groups = groups;
    return enqueue(stream, node_of({function, {groups}, {}, 0, parameters}));
}

Code cuMemsetD8Async(void* address, unsigned char, std::size_t bytes, Stream stream) {
    return enqueue(stream, {{fill_node, 0, bytes, word_of(address)}});
}

Code cuMemcpyDtoDAsync_v2(void* to, void* from, std::size_t bytes, Stream stream) {
    return enqueue(stream, {{copy_node, 0, bytes, word_of(to), word_of(from)}});
}

Code cuStreamCreate(Stream* stream, unsigned) {
    *stream = take_from(streams);
    ++state.live_streams;
    return success;
}

Code cuStreamDestroy_v2(Stream stream) {
    *stream = {};
    --state.live_streams;
    return success;
}

Code cuStreamBeginCapture_v2(Stream stream, int) {
    stream->capture = latest_capture = take_from(graphs);
    stream->capture->size = 0;
    ++state.captures;
    return success;
}

Code cuGraphConditionalHandleCreate(ConditionHandle* handle, Graph, Context, unsigned, unsigned) {
    *handle = ++handles % condition_values.size();
    return state.has_conditional_nodes ? success : invalid_value;
}

Code cuGraphAddNode(GraphNode* added, Graph graph, const GraphNode*, std::size_t,
                    ConditionalNode* conditional) {
    const bool is_loop = conditional->kind == ConditionalNode::Kind::loop;
    auto& words = (*added = &graph->nodes.at(graph->size++))->words;
    words = {is_loop ? loop_node : branch_node,
             conditional->handle,
             0,
             0,
             word_of(&words[2]),
             word_of(&words[3])};
    conditional->bodies = reinterpret_cast<Graph*>(&words[4]);
    return success;
}

Code cuStreamBeginCaptureToGraph(Stream stream, Graph body, const GraphNode*, const void*,
                                 std::size_t, int) {
    stream->capture = latest_capture;
    stream->end_of_body = reinterpret_cast<std::uint64_t*>(body);
    return success;
}

Code cuStreamEndCapture(Stream stream, Graph* graph) {
    if (stream->end_of_body != nullptr) {
        *stream->end_of_body = stream->capture->size;
        *graph = reinterpret_cast<Graph>(stream->end_of_body);
        return success;
    }
    stream->capture->is_live = !state.spoils_captures;
    *graph = state.spoils_captures ? nullptr : stream->capture;
    stream->capture = nullptr;
    if (state.spoils_captures) return capture_invalidated;
    ++state.live_graphs;
    return success;
}

Code cuStreamIsCapturing(Stream stream, int* status) {
    *status = stream != nullptr && stream->capture != nullptr ? capture_is_active : capture_is_off;
    return success;
}

Code cuStreamGetCaptureInfo_v2(Stream stream, int* status, unsigned long long*, Graph* graph,
                               const GraphNode** last, std::size_t* count) {
    *graph = stream->capture;
    *last = &stream->last;
    *count = 1;
    return cuStreamIsCapturing(stream, status);
}

Code cuGraphInstantiateWithFlags(GraphExec* exec, Graph graph, unsigned long long) {
    *exec = take_from(execs);
    (*exec)->source = graph;
    (*exec)->size = graph->size;
    std::copy_n(graph->nodes.begin(), graph->size, (*exec)->nodes.begin());
    ++state.live_graphs;
    return success;
}

Code cuGraphExecKernelNodeSetParams(GraphExec exec, GraphNode node, const KernelNode* kernel) {
    return patch(exec, node, node_of(*kernel));
}

Code cuGraphExecMemsetNodeSetParams(GraphExec exec, GraphNode node, const FillNode* fill, Context) {
    return patch(exec, node, {{fill_node, 0, fill->width, word_of(fill->address)}});
}

Code cuGraphExecMemcpyNodeSetParams(GraphExec exec, GraphNode node, const CopyNode* copy, Context) {
    return patch(exec, node,
                 {{copy_node, 0, copy->extents[0], word_of(copy->destination.address),
                   word_of(copy->source.address)}});
}

Code cuGraphLaunch(GraphExec exec, Stream stream) {
    if (!exec->is_live || (stream != nullptr && stream->capture != nullptr)) return invalid_value;
    run(*exec, 0, exec->size);
    ++state.graph_launches;
    return success;
}

Code cuGraphDestroy(Graph graph) {
    graph->is_live = false;
    --state.live_graphs;
    return success;
}

Code cuGraphExecDestroy(GraphExec exec) { return cuGraphDestroy(exec); }

// The rest only have to be there.
#define FUSILE_SUCCEEDS(name) \
    Code name() { return success; }
FUSILE_SUCCEEDS(cuInit)
FUSILE_SUCCEEDS(cuGetErrorString)
FUSILE_SUCCEEDS(cuDeviceGet)
FUSILE_SUCCEEDS(cuDeviceGetName)
FUSILE_SUCCEEDS(cuCtxGetDevice)
FUSILE_SUCCEEDS(cuCtxPushCurrent_v2)
FUSILE_SUCCEEDS(cuCtxPopCurrent_v2)
FUSILE_SUCCEEDS(cuCtxSynchronize)
FUSILE_SUCCEEDS(cuEventCreate)
FUSILE_SUCCEEDS(cuEventRecord)
FUSILE_SUCCEEDS(cuEventSynchronize)
FUSILE_SUCCEEDS(cuEventElapsedTime)
FUSILE_SUCCEEDS(cuEventDestroy_v2)
FUSILE_SUCCEEDS(cuStreamCreateWithPriority)
FUSILE_SUCCEEDS(cuStreamQuery)
FUSILE_SUCCEEDS(cuStreamWaitEvent)
FUSILE_SUCCEEDS(cuStreamUpdateCaptureDependencies)
FUSILE_SUCCEEDS(cuMemFree_v2)
FUSILE_SUCCEEDS(cuMemcpyHtoDAsync_v2)
FUSILE_SUCCEEDS(cuPointerGetAttribute)
FUSILE_SUCCEEDS(cuModuleUnload)
FUSILE_SUCCEEDS(cuFuncSetAttribute)
}
// NOLINTEND(readability-identifier-naming)
