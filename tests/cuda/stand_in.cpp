#include "stand_in.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <span>

#include "runtime/cuda/api.hpp"

namespace fusile::cuda {

/// What it is, its function, its extent, and then its addresses and arguments.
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
};

}  // namespace fusile::cuda

namespace {

using namespace fusile::cuda;

constexpr Code invalid_value = 1;
constexpr Code capture_invalidated = 901;
enum : std::uint64_t { kernel_node, fill_node, copy_node };

CudaStandIn state;
std::array<OpaqueGraph, 128> graphs;
std::array<OpaqueGraphExec, 128> execs;
std::array<OpaqueStream, 8> streams;
std::uintptr_t next_address = 1 << 20;
std::uintptr_t functions = 0;

// A function's handle has the number of its parameters in its lowest digit.
constexpr std::uintptr_t max_parameters = 8;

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

// An H100's.
Code cuDeviceGetAttribute(int* value, Attribute attribute, int) {
    switch (attribute) {
    case Attribute::multiprocessor_count: *value = 132; break;
    case Attribute::l2_cache_size: *value = 50 << 20; break;
    case Attribute::compute_capability_major: *value = 9; break;
    case Attribute::compute_capability_minor: *value = 0; break;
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

Code cuMemcpyDtoHAsync_v2(void* destination, void*, std::size_t bytes, Stream) {
    std::memset(destination, 0, bytes);
    return success;
}

Code cuModuleGetFunction(Function* function, Module, const char* name) {
    *function =
        reinterpret_cast<Function>(++functions * max_parameters + std::max(std::atoi(name), 1));
    return success;
}

Code cuLaunchKernel(Function function, unsigned groups, unsigned, unsigned, unsigned, unsigned,
                    unsigned, unsigned, Stream stream, const void** parameters, void**) {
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
    stream->capture = take_from(graphs);
    stream->capture->size = 0;
    ++state.captures;
    return success;
}

Code cuStreamEndCapture(Stream stream, Graph* graph) {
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

Code cuStreamGetCaptureInfo_v2(Stream stream, int* status, unsigned long long*, Graph*,
                               const GraphNode** last, std::size_t* count) {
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
    for (const OpaqueGraphNode& node : std::span(exec->nodes).first(exec->size)) run(node);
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
FUSILE_SUCCEEDS(cuDevicePrimaryCtxRetain)
FUSILE_SUCCEEDS(cuCtxGetDevice)
FUSILE_SUCCEEDS(cuCtxPushCurrent_v2)
FUSILE_SUCCEEDS(cuCtxPopCurrent_v2)
FUSILE_SUCCEEDS(cuCtxSynchronize)
FUSILE_SUCCEEDS(cuEventCreate)
FUSILE_SUCCEEDS(cuEventRecord)
FUSILE_SUCCEEDS(cuEventQuery)
FUSILE_SUCCEEDS(cuEventSynchronize)
FUSILE_SUCCEEDS(cuEventElapsedTime)
FUSILE_SUCCEEDS(cuEventDestroy_v2)
FUSILE_SUCCEEDS(cuStreamSynchronize)
FUSILE_SUCCEEDS(cuStreamQuery)
FUSILE_SUCCEEDS(cuStreamWaitEvent)
FUSILE_SUCCEEDS(cuMemFree_v2)
FUSILE_SUCCEEDS(cuMemcpyHtoDAsync_v2)
FUSILE_SUCCEEDS(cuPointerGetAttribute)
FUSILE_SUCCEEDS(cuModuleLoadData)
FUSILE_SUCCEEDS(cuModuleUnload)
FUSILE_SUCCEEDS(cuFuncSetAttribute)
}
// NOLINTEND(readability-identifier-naming)
