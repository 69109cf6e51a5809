#pragma once

#include <vector>

#include "backends/cuda/queue.hpp"
#include "runtime/driver.hpp"

namespace fusile::cuda {

class CudaKernel final : public runtime::LoadedKernel {
public:
    CudaKernel(Queue& queue, const runtime::KernelBinary& binary);
    ~CudaKernel() override;
    CudaKernel(const CudaKernel&) = delete;
    CudaKernel& operator=(const CudaKernel&) = delete;

    void launch(const runtime::Launch& launch) const override {
        const Queue::Turn cuda(queue_);
        launch_on(cuda, cuda.stream(), launch);
    }
    void launch_on(const ContextScope& cuda, Stream stream, const runtime::Launch& launch) const;
    /// Changes a launch that a graph has captured.
    void patch(const ContextScope& cuda, ReadyGraph graph, GraphNode node,
               const runtime::Launch& launch) const;

private:
    Queue& queue_;
    unsigned group_size_;
    unsigned dynamic_bytes_;
    Module module_ = nullptr;
    Function function_ = nullptr;
};

}  // namespace fusile::cuda
