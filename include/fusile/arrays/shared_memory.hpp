// What a binding needs for arrays whose memory another library may read and write at any time.
// Programs never name any of it, and <fusile/fusile.hpp> does not include it.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include <fusile/arrays/strided.hpp>

namespace fusile::detail {

/// The same values, evaluated, in a buffer that no tensor but `x` has.
Tensor in_own_buffer(const Tensor& x);

/// The status words of the index checks that these evaluated tensors still wait for, as int32
/// tensors. A word that is not 0 tells of a bad index. It throws for a check that is known to have
/// failed.
std::vector<Tensor> open_status_words(std::span<const Tensor> tensors);

/// Row-major elements that others can change. On a GPU, each access is ordered with the work of the
/// default stream, which is where other libraries put theirs.
struct SharedMemory {
    void* data = nullptr;
    DType dtype = bool_;
    Shape shape;
    Device device;

    /// The memory of a tensor that is in its own buffer. It waits for the tensor's index checks.
    static SharedMemory of(const Tensor& x);
    /// Only its address, and with no wait.
    static void* address_of(const Tensor& x);

    void wait_for_others() const;

    /// A tensor that reads the memory when it is evaluated. Then call `finish_reading`.
    Tensor start_reading() const;
    void finish_reading() const;

    /// Waits for the values, which have the layout's shape and are not in this memory.
    void write(const Strided& layout, const Tensor& values) const;
};

/// Lets ops read shared memory, and makes sure that their results have its values at the op.
class SharedReads {
public:
    /// What an op takes in place of `live`, which is a view of the memory that `owner` keeps.
    Tensor add(const SharedMemory& memory, const Tensor& live, std::shared_ptr<const void> owner);

    /// Once the op has let go of its operands. It evaluates the results, or else copies what they
    /// read, whichever stores less.
    void settle(std::span<Tensor* const> results);

    bool empty() const { return reads_.empty(); }

private:
    struct Read {
        SharedMemory memory;
        Tensor live;
        Tensor operand;
        std::shared_ptr<const void> owner;
    };

    std::vector<Read> reads_;
};

}  // namespace fusile::detail
