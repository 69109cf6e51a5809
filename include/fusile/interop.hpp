// Working on a program's own memory, with no copy. The CPU and CUDA can.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <fusile/tensor.hpp>

namespace fusile {

struct BorrowOptions {
    /// In elements, for each axis; they may be 0 or negative. By default, row-major.
    std::optional<std::vector<std::int64_t>> strides = {};
    /// Called once no tensor and no kernel needs the memory. It must not throw.
    std::function<void()> release = {};
};

/// A tensor whose first element is at `data`, in the memory of `device`. Fusile never writes there.
/// The memory is read when something that depends on it is evaluated, so it must last, unchanged,
/// until then. A bool must be 0 or 1.
Tensor borrow(const void* data, DType dtype, const Shape& shape, Device device = Device("cpu"),
              BorrowOptions options = {});

template <Element T>
Tensor borrow(const T* data, const Shape& shape, Device device = Device("cpu"),
              BorrowOptions options = {}) {
    return borrow(data, dtype_of<T>, shape, device, std::move(options));
}

/// The address of the elements, in row-major order, for as long as the tensor lives. It starts the
/// evaluation; on a GPU, order other streams after it with an Event. Null for an empty tensor.
const void* data_pointer(const Tensor& tensor);
/// The same for kernels on one of the program's CUDA streams, which is made to wait for the values.
/// Those kernels may outlast the tensor: its memory is not used again before they are done.
const void* data_pointer(const Tensor& tensor, void* stream);

/// The context and the stream that a CUDA device works on. Null for other devices.
NativeHandles native_handles(Device device);
/// Makes what is put on `stream` from now on wait for the work that was started on a CUDA device.
void make_stream_wait(Device device, void* stream);
/// Makes what is started on a CUDA device from now on wait for the work that `stream` has now.
void wait_for_stream(Device device, void* stream);
/// Waits for the program's own streams on the device too.
void synchronize_all_streams(Device device);

/// A tensor, and room for its elements in the memory of its device.
struct Destination {
    Destination(Tensor wanted, void* first) : tensor(std::move(wanted)), data(first) {}
    /// These check the dtype, and the size where they know it.
    template <Element T>
    Destination(Tensor wanted, T* first) : Destination(std::move(wanted), first, dtype_of<T>, {}) {}
    template <Element T>
    Destination(Tensor wanted, std::span<T> room)
        : Destination(std::move(wanted), room.data(), dtype_of<T>, room.size()) {}
    template <Element T>
    Destination(Tensor wanted, std::vector<T>& room)
        : Destination(std::move(wanted), std::span(room)) {}

    Tensor tensor;
    void* data;

private:
    Destination(Tensor wanted, void* first, DType dtype, std::optional<std::size_t> count);
};

/// Computes tensors into the caller's memory, in row-major order, and waits. That memory may be
/// what they borrow: they read its old values.
void eval_into(const std::vector<Destination>& destinations);
/// The same without the wait, unless there are indices to check.
void async_eval_into(const std::vector<Destination>& destinations);

template <class Room>
void eval_into(const Tensor& tensor, Room&& room) {
    eval_into({Destination(tensor, room)});
}

template <class Room>
void async_eval_into(const Tensor& tensor, Room&& room) {
    async_eval_into({Destination(tensor, room)});
}

}  // namespace fusile
