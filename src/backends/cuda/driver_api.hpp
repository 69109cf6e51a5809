// The part of NVIDIA's driver API that Fusile calls, declared here so that no toolkit is needed.
#pragma once

#include <array>
#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/gpu_library.hpp"
#include "base/os/library.hpp"

namespace fusile::cuda {

using Result = int;
using DevicePointer = void*;
using Context = struct OpaqueContext*;
using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;
using Module = struct OpaqueModule*;
using Function = struct OpaqueFunction*;
using Graph = struct OpaqueGraph*;
using GraphNode = struct OpaqueGraphNode*;
using ReadyGraph = struct OpaqueReadyGraph*;

inline constexpr Result success = 0;
inline constexpr Result out_of_memory = 2;
inline constexpr Result not_ready = 600;
inline constexpr unsigned non_blocking_stream = 1;
inline constexpr unsigned timed_event = 0;
inline constexpr unsigned untimed_event = 2;
inline constexpr int address_on_device = 3;     // an attribute of a pointer
inline constexpr int dynamic_shared_limit = 8;  // an attribute of a function
inline constexpr int relaxed_capture = 2;
inline constexpr int capture_is_active = 1;
inline Stream const legacy_stream = reinterpret_cast<Stream>(1);
inline Stream const per_thread_stream = reinterpret_cast<Stream>(2);

struct KernelNode {
    Function function;
    std::array<unsigned, 3> grid;
    std::array<unsigned, 3> block;
    unsigned shared_bytes;
    const void** parameters;
    void** extra = nullptr;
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

enum class Attribute : int {
    multiprocessor_count = 16,
    l2_cache_size = 38,
    compute_capability_major = 75,
    compute_capability_minor = 76,
    most_shared_bytes = 97,
};

struct DriverApi {
    /// Loads and starts the driver. Throws DeviceError if there is none, or no GPU.
    DriverApi();

    /// Throws DeviceError unless `result` is success.
    void check(Result result, std::string_view doing) const;

    os::Library library;
    Result (*init)(unsigned flags) = library.function("cuInit");
    Result (*error_string)(Result, const char** text) = library.function("cuGetErrorString");
    Result (*device_count)(int* count) = library.function("cuDeviceGetCount");
    Result (*get_device)(int* device, int ordinal) = library.function("cuDeviceGet");
    Result (*device_name)(char* name, int capacity,
                          int device) = library.function("cuDeviceGetName");
    Result (*attribute)(int* value, Attribute,
                        int device) = library.function("cuDeviceGetAttribute");
    Result (*total_memory)(std::size_t* bytes,
                           int device) = library.function("cuDeviceTotalMem_v2");
    Result (*retain_context)(Context*, int device) = library.function("cuDevicePrimaryCtxRetain");
    Result (*device_of_context)(int* device) = library.function("cuCtxGetDevice");
    Result (*push_context)(Context) = library.function("cuCtxPushCurrent_v2");
    Result (*pop_context)(Context*) = library.function("cuCtxPopCurrent_v2");
    Result (*create_stream)(Stream*, unsigned flags) = library.function("cuStreamCreate");
    Result (*context_of_stream)(Stream, Context*) = library.function("cuStreamGetCtx");
    Result (*create_event)(Event*, unsigned flags) = library.function("cuEventCreate");
    Result (*record_event)(Event, Stream) = library.function("cuEventRecord");
    Result (*query_event)(Event) = library.function("cuEventQuery");
    Result (*wait_for_event)(Event) = library.function("cuEventSynchronize");
    Result (*time_between)(float* milliseconds, Event,
                           Event) = library.function("cuEventElapsedTime");
    Result (*destroy_event)(Event) = library.function("cuEventDestroy_v2");
    Result (*synchronize)(Stream) = library.function("cuStreamSynchronize");
    Result (*query_stream)(Stream) = library.function("cuStreamQuery");
    Result (*synchronize_context)() = library.function("cuCtxSynchronize");
    Result (*make_stream_wait)(Stream, Event,
                               unsigned flags) = library.function("cuStreamWaitEvent");
    Result (*allocate)(DevicePointer*, std::size_t bytes) = library.function("cuMemAlloc_v2");
    Result (*free)(DevicePointer) = library.function("cuMemFree_v2");
    Result (*upload)(DevicePointer, const void*, std::size_t,
                     Stream) = library.function("cuMemcpyHtoDAsync_v2");
    Result (*download)(void*, DevicePointer, std::size_t,
                       Stream) = library.function("cuMemcpyDtoHAsync_v2");
    Result (*copy)(DevicePointer, DevicePointer, std::size_t,
                   Stream) = library.function("cuMemcpyDtoDAsync_v2");
    Result (*pointer_attribute)(void* value, int attribute,
                                const void* address) = library.function("cuPointerGetAttribute");
    Result (*fill)(DevicePointer, unsigned char, std::size_t,
                   Stream) = library.function("cuMemsetD8Async");
    Result (*load_module)(Module*, const void* image) = library.function("cuModuleLoadData");
    Result (*unload_module)(Module) = library.function("cuModuleUnload");
    Result (*get_function)(Function*, Module,
                           const char* name) = library.function("cuModuleGetFunction");
    Result (*set_attribute)(Function, int attribute,
                            int value) = library.function("cuFuncSetAttribute");
    Result (*launch)(Function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                     unsigned block_y, unsigned block_z, unsigned shared_bytes, Stream,
                     const void** parameters, void** extra) = library.function("cuLaunchKernel");

    Result (*destroy_stream)(Stream) = library.function("cuStreamDestroy_v2");
    Result (*begin_capture)(Stream, int mode) = library.function("cuStreamBeginCapture_v2");
    Result (*end_capture)(Stream, Graph*) = library.function("cuStreamEndCapture");
    Result (*capture_state)(Stream, int* status, unsigned long long* id, Graph*,
                            const GraphNode** last,
                            std::size_t* count) = library.function("cuStreamGetCaptureInfo_v2");
    Result (*instantiate)(ReadyGraph*, Graph, unsigned long long flags) =
        library.function("cuGraphInstantiateWithFlags");
    Result (*patch_kernel)(ReadyGraph, GraphNode,
                           const KernelNode*) = library.function("cuGraphExecKernelNodeSetParams");
    Result (*patch_copy)(ReadyGraph, GraphNode, const CopyNode*,
                         Context) = library.function("cuGraphExecMemcpyNodeSetParams");
    Result (*patch_fill)(ReadyGraph, GraphNode, const FillNode*,
                         Context) = library.function("cuGraphExecMemsetNodeSetParams");
    Result (*launch_graph)(ReadyGraph, Stream) = library.function("cuGraphLaunch");
    Result (*destroy_graph)(Graph) = library.function("cuGraphDestroy");
    Result (*destroy_ready_graph)(ReadyGraph) = library.function("cuGraphExecDestroy");
};

/// The driver and the toolkit's libraries, which are called only inside its guard.
const os::GpuLibrary& library();

/// The names to try for a library of the toolkit: these versions, and then the toolkit's own
/// folder.
std::vector<std::string> toolkit_library(const std::string& name,
                                         std::initializer_list<int> versions);

/// The one instance.
const DriverApi& driver_api();

}  // namespace fusile::cuda
