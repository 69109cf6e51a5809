// cuBLASLt, cuDNN and cuSOLVER, behind locks and guards.
#pragma once

#include <memory>

#include "backends/cuda/cudnn_attention.hpp"
#include "backends/cuda/queue.hpp"
#include "runtime/cuda/cusolver.hpp"
#include "runtime/cuda/libraries.hpp"
#include "runtime/driver.hpp"

namespace fusile::cuda {

/// A call that can also go to another stream than its queue's, to be captured.
class CudaCall : public runtime::PreparedCall {
public:
    CudaCall(Queue& queue, const runtime::LibraryCall& call) : queue_(queue), call_(call) {}

    const runtime::LibraryCall& call() const { return call_; }

    void run(std::span<const Memory> buffers, Memory workspace) const final {
        run_on(Queue::Turn(queue_).stream(), buffers, workspace);
    }
    /// The queue's context must be current.
    virtual void run_on(Stream stream, std::span<const Memory> buffers, Memory workspace) const = 0;

private:
    Queue& queue_;
    runtime::LibraryCall call_;
};

template <class Vendor>
struct LockedLibrary {
    os::Mutex mutex;
    Library<Vendor> library;
};

/// Those of one queue, which stay open as long as it does. Thread-safe.
class Libraries {
public:
    explicit Libraries(Queue& queue) : queue_(queue) {}

    /// Returns null if the library is not installed, or has no algorithm for the call.
    std::unique_ptr<runtime::PreparedCall> prepare(const runtime::LibraryCall& call);

private:
    Queue& queue_;
    LockedLibrary<Cublas> cublas_;
    LockedLibrary<Cudnn> cudnn_;
    LockedLibrary<CudnnAttention> attention_;
    LockedLibrary<Cusolver> cusolver_;
};

}  // namespace fusile::cuda
