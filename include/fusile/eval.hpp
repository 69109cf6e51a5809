// Running pending work. Tensors that are evaluated together can share kernels.
#pragma once

#include <memory>
#include <vector>

#include <fusile/tensor.hpp>

namespace fusile {

namespace runtime {
class Marker;
}

/// Computes and stores the tensors, and waits for them.
void eval(const std::vector<Tensor>& tensors);

template <TensorLike... Rest>
void eval(const Tensor& first, const Rest&... rest) {
    eval(std::vector<Tensor>{first, rest...});
}

/// The same without the wait: on a GPU it returns once the kernels are launched.
void async_eval(const std::vector<Tensor>& tensors);

template <TensorLike... Rest>
void async_eval(const Tensor& first, const Rest&... rest) {
    async_eval(std::vector<Tensor>{first, rest...});
}

/// Waits for all the work that was started on the device.
void synchronize(Device device = default_device());

/// Gives the device back the memory that no tensor holds: the cache of freed buffers, and the
/// scratch memory of `jit` functions. Both also shrink by themselves when they go unused.
void empty_cache(Device device = default_device());

/// The end of the work that had been started on a device when the event was made.
class Event {
public:
    explicit Event(Device device = default_device());

    bool is_done() const;
    void wait() const;
    /// On CUDA a `cudaEvent_t`, for the program's other streams to wait for. Elsewhere null.
    void* native_handle() const;

private:
    std::shared_ptr<const runtime::Marker> marker_;
};

}  // namespace fusile
