#include "backends/cuda/kernel.hpp"

namespace fusile::cuda {
namespace {

std::vector<const void*> parameters_of(const runtime::Launch& launch) {
    std::vector<const void*> parameters;
    parameters.reserve(launch.buffers.size() + launch.arguments.size());
    for (const runtime::Memory& memory : launch.buffers) parameters.push_back(&memory.handle);
    for (const std::uint64_t& argument : launch.arguments) parameters.push_back(&argument);
    return parameters;
}

}  // namespace

CudaKernel::CudaKernel(Queue& queue, const runtime::KernelBinary& binary)
    : queue_(queue),
      group_size_(binary.group_size),
      dynamic_bytes_(binary.shared_bytes > static_shared_bytes ? binary.shared_bytes : 0) {
    const ContextScope cuda(queue_.context());
    cuda->check(cuda->load_module(&module_, binary.code.c_str()), "load a kernel");
    Result found = cuda->get_function(&function_, module_, binary.entry.c_str());
    if (found == success && dynamic_bytes_ > 0)
        found =
            cuda->set_attribute(function_, dynamic_shared_limit, static_cast<int>(dynamic_bytes_));
    if (found != success) cuda->unload_module(module_);
    cuda->check(found, "find a kernel in its module");
}

CudaKernel::~CudaKernel() {
    release_in(queue_.context(), [&](const ContextScope& cuda) {
        queue_.finish(cuda);
        cuda->unload_module(module_);
    });
}

void CudaKernel::launch_on(const ContextScope& cuda, Stream stream,
                           const runtime::Launch& launch) const {
    cuda->check(cuda->launch(function_, static_cast<unsigned>(launch.groups), 1, 1, group_size_, 1,
                             1, dynamic_bytes_, stream, parameters_of(launch).data(), nullptr),
                "launch a kernel");
}

void CudaKernel::patch(const ContextScope& cuda, ReadyGraph graph, GraphNode node,
                       const runtime::Launch& launch) const {
    std::vector<const void*> parameters = parameters_of(launch);
    const KernelNode patched{function_,
                             {static_cast<unsigned>(launch.groups), 1, 1},
                             {group_size_, 1, 1},
                             dynamic_bytes_,
                             parameters.data()};
    cuda->check(cuda->patch_kernel(graph, node, &patched), "change a graph's kernel");
}

}  // namespace fusile::cuda
