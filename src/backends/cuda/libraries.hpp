// cuBLASLt, cuDNN and NCCL, declared by hand and loaded when they are first wanted.
#pragma once

#include <memory>

#include "backends/cuda/queue.hpp"
#include "runtime/driver.hpp"

namespace fusile::cuda {

/// cuBLASLt and cuDNN add exit handlers whenever they first use a kernel, so no handler of Fusile's
/// can be sure to come before theirs.
[[nodiscard]] inline os::ExitGuard enter_library() {
    return {os::Teardown::early, "a CUDA library"};
}

/// A call that can also go to another stream than its queue's, to be captured.
class CudaCall : public runtime::PreparedCall {
public:
    explicit CudaCall(Queue& queue) : queue_(queue) {}

    void run(std::span<const runtime::Memory, 3> buffers, runtime::Memory workspace) const final {
        const Queue::Turn cuda(queue_);
        run_on(cuda.stream(), buffers, workspace);
    }
    virtual void run_on(Stream stream, std::span<const runtime::Memory, 3> buffers,
                        runtime::Memory workspace) const = 0;

private:
    Queue& queue_;
};

/// One library's state for one queue. Thread-safe.
template <class Call>
class Library {
public:
    virtual ~Library() = default;
    /// Null if the library is not installed, or has no routine for the call.
    virtual std::unique_ptr<runtime::PreparedCall> prepare(const Call& call) = 0;
};

std::unique_ptr<Library<runtime::MatmulCall>> make_cublas(Queue& queue);
std::unique_ptr<Library<runtime::ConvCall>> make_cudnn(Queue& queue);

bool has_nccl();
std::unique_ptr<runtime::Channel> open_nccl(Queue& queue, runtime::Transport& host);

/// The address of 0 or 1, as both libraries take the scale of a result: a float or a double, which
/// is followed by an imaginary part.
inline const void* scale_of(DType dtype, int value) {
    static constexpr float floats[2][2] = {{0, 0}, {1, 0}};
    static constexpr double doubles[2][2] = {{0, 0}, {1, 0}};
    return real_like(dtype) == float64 ? static_cast<const void*>(doubles[value]) : floats[value];
}

}  // namespace fusile::cuda
