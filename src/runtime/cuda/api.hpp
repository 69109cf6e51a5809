// The part of NVIDIA's driver API that Fusile calls, declared here so that no toolkit is needed.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "runtime/common/result.hpp"
#include "runtime/cuda/loader.hpp"

namespace fusile::cuda {

using runtime::Result;

using Code = int;
using DevicePointer = void*;
using Context = struct OpaqueContext*;
using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;
using Module = struct OpaqueModule*;
using Function = struct OpaqueFunction*;
using Graph = struct OpaqueGraph*;
using GraphNode = struct OpaqueGraphNode*;
using GraphExec = struct OpaqueGraphExec*;
using ConditionHandle = std::uint64_t;

inline constexpr Code success = 0;
inline constexpr Code out_of_memory = 2;
inline constexpr Code not_ready = 600;
inline constexpr Code not_supported = 801;
inline constexpr Code too_many_resident_groups = 720;
inline constexpr unsigned non_blocking_stream = 1;
inline constexpr unsigned timed_event = 0;
inline constexpr unsigned untimed_event = 2;
inline constexpr int address_on_device = 3;     // an attribute of a pointer
inline constexpr int dynamic_shared_limit = 8;  // an attribute of a function
inline constexpr int prohibited_mode = 2;       // a device's compute mode
inline constexpr unsigned mapped_host_memory = 2;
inline constexpr unsigned replace_dependencies = 1;
inline constexpr int relaxed_capture = 2;
inline constexpr int capture_is_off = 0;
inline constexpr int capture_is_active = 1;
inline Stream const legacy_stream = reinterpret_cast<Stream>(1);
inline Stream const per_thread_stream = reinterpret_cast<Stream>(2);

struct alignas(64) EncodedTensorMap {
    std::array<std::uint64_t, 16> words;
};

struct KernelNode {
    Function function;
    std::array<unsigned, 3> grid;
    std::array<unsigned, 3> block;
    unsigned shared_bytes;
    const void** parameters;
    void** extra = nullptr;
};

struct LaunchAttribute {
    /// It lets a kernel start once the one before it allows that. Its value is 1.
    static constexpr int programmatic_serialization = 6;

    int id;
    alignas(8) std::array<int, 16> value;
};
static_assert(sizeof(LaunchAttribute) == 72);

struct LaunchConfig {
    std::array<unsigned, 3> grid;
    std::array<unsigned, 3> block;
    unsigned shared_bytes;
    Stream stream;
    const LaunchAttribute* attributes;
    unsigned attribute_count;
};

struct CopyNode {
    struct Side {
        std::array<std::size_t, 4> start = {};
        int memory_type = 2;  // the device's
        const void* host = nullptr;
        void* address = nullptr;
        std::array<std::size_t, 4> of_arrays = {};
    };

    Side source;
    Side destination;
    std::array<std::size_t, 3> extents;
};

struct FillNode {
    void* address;
    std::size_t pitch = 0;
    unsigned value = 0;
    unsigned element_bytes = 1;
    std::size_t width;
    std::size_t height = 1;
};

struct ConditionalNode {
    enum class Kind : int { branch, loop };

    int node_type = 13;
    std::array<int, 3> reserved = {};
    ConditionHandle handle;
    Kind kind;
    unsigned body_count;
    Graph* bodies = nullptr;  // CUDA makes them
    Context context;
    std::array<std::uint64_t, 26> rest = {};
};
static_assert(sizeof(ConditionalNode) == 256);

enum class Attribute : int {
    multiprocessor_count = 16,
    compute_mode = 20,
    l2_cache_size = 38,
    compute_capability_major = 75,
    compute_capability_minor = 76,
    most_shared_bytes = 97,
};

inline Result result_of(Code code, const char* action) noexcept {
    if (code == success) return {};
    return {code == out_of_memory ? FUSILE_MEMORY_ERROR : FUSILE_DEVICE_ERROR, code, action};
}

/// Constructing it loads NVIDIA's driver. Nothing else may be called until `start` has succeeded.
struct Api {
    static constexpr const char* library_name = "libcuda.so.1";

    Result start() const noexcept {
        if (library.missing() != nullptr) return {FUSILE_DEVICE_ERROR, 0, "load its driver"};
        return result_of(init(0), "start");
    }

    Loader library{library_name};
    Code (*init)(unsigned flags) = library.function("cuInit");
    Code (*driver_version)(int* version) = library.function("cuDriverGetVersion");
    Code (*error_string)(Code, const char** text) = library.function("cuGetErrorString");
    Code (*device_count)(int* count) = library.function("cuDeviceGetCount");
    Code (*get_device)(int* device, int ordinal) = library.function("cuDeviceGet");
    Code (*device_name)(char* name, int capacity, int device) = library.function("cuDeviceGetName");
    Code (*attribute)(int* value, Attribute, int device) = library.function("cuDeviceGetAttribute");
    Code (*total_memory)(std::size_t* bytes, int device) = library.function("cuDeviceTotalMem_v2");
    Code (*retain_context)(Context*, int device) = library.function("cuDevicePrimaryCtxRetain");
    Code (*device_of_context)(int* device) = library.function("cuCtxGetDevice");
    Code (*push_context)(Context) = library.function("cuCtxPushCurrent_v2");
    Code (*pop_context)(Context*) = library.function("cuCtxPopCurrent_v2");
    Code (*create_stream)(Stream*, unsigned flags) = library.function("cuStreamCreate");
    Code (*create_urgent_stream)(Stream*, unsigned flags,
                                 int priority) = library.function("cuStreamCreateWithPriority");
    Code (*context_of_stream)(Stream, Context*) = library.function("cuStreamGetCtx");
    Code (*create_event)(Event*, unsigned flags) = library.function("cuEventCreate");
    Code (*record_event)(Event, Stream) = library.function("cuEventRecord");
    Code (*query_event)(Event) = library.function("cuEventQuery");
    Code (*wait_for_event)(Event) = library.function("cuEventSynchronize");
    Code (*time_between)(float* milliseconds, Event,
                         Event) = library.function("cuEventElapsedTime");
    Code (*destroy_event)(Event) = library.function("cuEventDestroy_v2");
    Code (*synchronize)(Stream) = library.function("cuStreamSynchronize");
    Code (*query_stream)(Stream) = library.function("cuStreamQuery");
    Code (*synchronize_context)() = library.function("cuCtxSynchronize");
    Code (*make_stream_wait)(Stream, Event, unsigned flags) = library.function("cuStreamWaitEvent");
    Code (*allocate)(DevicePointer*, std::size_t bytes) = library.function("cuMemAlloc_v2");
    Code (*free)(DevicePointer) = library.function("cuMemFree_v2");
    Code (*allocate_host)(void**, std::size_t bytes,
                          unsigned flags) = library.function("cuMemHostAlloc");
    Code (*free_host)(void*) = library.function("cuMemFreeHost");
    Code (*upload)(DevicePointer, const void*, std::size_t,
                   Stream) = library.function("cuMemcpyHtoDAsync_v2");
    Code (*download)(void*, DevicePointer, std::size_t,
                     Stream) = library.function("cuMemcpyDtoHAsync_v2");
    Code (*copy)(DevicePointer, DevicePointer, std::size_t,
                 Stream) = library.function("cuMemcpyDtoDAsync_v2");
    Code (*pointer_attribute)(void* value, int attribute,
                              const void* address) = library.function("cuPointerGetAttribute");
    Code (*fill)(DevicePointer, unsigned char, std::size_t,
                 Stream) = library.function("cuMemsetD8Async");
    Code (*load_module)(Module*, const void* image) = library.function("cuModuleLoadData");
    Code (*unload_module)(Module) = library.function("cuModuleUnload");
    Code (*get_function)(Function*, Module,
                         const char* name) = library.function("cuModuleGetFunction");
    Code (*set_attribute)(Function, int attribute,
                          int value) = library.function("cuFuncSetAttribute");
    Code (*launch)(Function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, Stream,
                   const void** parameters, void** extra) = library.function("cuLaunchKernel");
    Code (*launch_with)(const LaunchConfig*, Function, const void** parameters,
                        void** extra) = library.optional_function("cuLaunchKernelEx");
    Code (*launch_cooperative)(Function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                               unsigned block_x, unsigned block_y, unsigned block_z,
                               unsigned shared_bytes, Stream, const void** parameters) =
        library.function("cuLaunchCooperativeKernel");
    Code (*occupancy)(int* groups, Function, int group_size, std::size_t shared_bytes) =
        library.function("cuOccupancyMaxActiveBlocksPerMultiprocessor");

    Code (*destroy_stream)(Stream) = library.function("cuStreamDestroy_v2");
    Code (*is_capturing)(Stream, int* status) = library.function("cuStreamIsCapturing");
    Code (*begin_capture)(Stream, int mode) = library.function("cuStreamBeginCapture_v2");
    Code (*end_capture)(Stream, Graph*) = library.function("cuStreamEndCapture");
    Code (*capture_state)(Stream, int* status, unsigned long long* id, Graph*,
                          const GraphNode** last,
                          std::size_t* count) = library.function("cuStreamGetCaptureInfo_v2");
    Code (*instantiate)(GraphExec*, Graph,
                        unsigned long long flags) = library.function("cuGraphInstantiateWithFlags");
    Code (*patch_kernel)(GraphExec, GraphNode,
                         const KernelNode*) = library.function("cuGraphExecKernelNodeSetParams");
    Code (*patch_copy)(GraphExec, GraphNode, const CopyNode*,
                       Context) = library.function("cuGraphExecMemcpyNodeSetParams");
    Code (*patch_fill)(GraphExec, GraphNode, const FillNode*,
                       Context) = library.function("cuGraphExecMemsetNodeSetParams");
    Code (*launch_graph)(GraphExec, Stream) = library.function("cuGraphLaunch");
    Code (*destroy_graph)(Graph) = library.function("cuGraphDestroy");
    Code (*destroy_graph_exec)(GraphExec) = library.function("cuGraphExecDestroy");

    // Every driver for Hopper has it.
    Code (*encode_tensor_map)(EncodedTensorMap*, int element_type, unsigned rank, void* address,
                              const std::uint64_t* extents, const std::uint64_t* byte_strides,
                              const unsigned* box, const unsigned* steps, int interleave,
                              int swizzle, int l2_promotion,
                              int fill) = library.optional_function("cuTensorMapEncodeTiled");

    // A driver that has the first has them all.
    Code (*create_condition)(ConditionHandle*, Graph, Context, unsigned initial, unsigned flags) =
        library.optional_function("cuGraphConditionalHandleCreate");
    Code (*add_node)(GraphNode*, Graph, const GraphNode* dependencies, std::size_t count,
                     ConditionalNode*) = library.optional_function("cuGraphAddNode");
    Code (*set_dependencies)(Stream, GraphNode*, std::size_t count, unsigned flags) =
        library.optional_function("cuStreamUpdateCaptureDependencies");
    Code (*begin_capture_to)(Stream, Graph, const GraphNode* dependencies, const void* edges,
                             std::size_t count,
                             int mode) = library.optional_function("cuStreamBeginCaptureToGraph");
};

}  // namespace fusile::cuda
