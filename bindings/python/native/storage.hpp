// What an array and all its views share: the tensor that holds their values for now.
//
// A write replaces that tensor, so ops that are still pending keep the values that they were given.
// The exception is memory that another library has too. That is written at once, and ops take its
// values before they return.

#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include <fusile/arrays/shared_memory.hpp>

#include "view.hpp"

namespace fusile::python {

/// The GIL guards it. A write lets go of the GIL on its way, and so holds the lock as well.
class Storage {
public:
    using Lock = std::unique_lock<std::recursive_mutex>;

    explicit Storage(Tensor tensor);
    /// Another library's memory, which lasts as long as `owner` does.
    Storage(Tensor owner, detail::SharedMemory memory);

    const Dims& shape() const { return tensor_.dims(); }
    DType dtype() const { return tensor_.dtype(); }
    Device device() const { return tensor_.device(); }
    /// The number of the last Scope that had begun when it was made.
    std::uint64_t birth() const { return birth_; }
    /// From now on every Scope takes it for an array that its function captures.
    void backdate() { birth_ = 0; }
    /// It differs after anything that may have changed the values.
    std::uint64_t version() const { return version_; }
    /// Null unless another library can change the values now.
    const detail::SharedMemory* shared_memory() const;

    bool is_foreign() const { return foreign_owner_ != nullptr; }

    Lock lock();
    Lock try_lock() { return {mutex_, std::try_to_lock}; }

    /// A null view is the whole. With `reads`, shared memory is left for it to settle.
    Tensor read(const View* view, detail::SharedReads* reads = nullptr);
    void write(const View* view, Tensor values);

    /// Keeps a view's tensor until the next write, so that its uses are one op of the graph.
    void remember(const View& view, Tensor tensor) { views_[view.id] = std::move(tensor); }
    void forget(const View& view) { views_.erase(view.id); }

    /// Puts the values in memory of their own, which is shared while the result lives.
    std::shared_ptr<const Tensor> share();

    /// Lets go of the tensor, so that its buffer can be updated in place. Readers wait for the
    /// lock, which the caller holds until it has written the whole again.
    void lend();

private:
    void replace(Tensor tensor);
    void end_sharing();

    Tensor tensor_;
    std::uint64_t birth_;
    std::uint64_t version_ = 0;
    bool is_lent_ = false;
    std::unordered_map<std::uint64_t, Tensor> views_;
    std::optional<detail::SharedMemory> memory_;
    std::weak_ptr<const Tensor> sharers_;
    std::shared_ptr<const Tensor> foreign_owner_;
    std::recursive_mutex mutex_;
};

using StoragePtr = std::shared_ptr<Storage>;

}  // namespace fusile::python
