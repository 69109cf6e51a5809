#pragma once

#include "backends/cuda/queue.hpp"
#include "runtime/driver.hpp"

namespace fusile::cuda {

class CudaKernel final : public runtime::LoadedKernel {
public:
    CudaKernel(Queue& queue, const runtime::KernelBinary& binary) : queue_(queue) {
        const ContextScope cuda(queue_.context());
        check(queue_.driver(cuda).load(runtime::code_of(binary), kernel_));
    }
    ~CudaKernel() override {
        release_in(queue_.context(), [&](const ContextScope& cuda) {
            queue_.finish(cuda);
            queue_.driver(cuda).unload(kernel_);
        });
    }
    CudaKernel(const CudaKernel&) = delete;
    CudaKernel& operator=(const CudaKernel&) = delete;

    void launch(const Launch& launch) const override {
        check(Queue::Turn(queue_).driver().launch(kernel_, launch));
    }

    const Kernel& kernel() const { return kernel_; }

private:
    Queue& queue_;
    Kernel kernel_;
};

}  // namespace fusile::cuda
