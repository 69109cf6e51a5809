#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "runtime/allocator.hpp"

namespace fusile::runtime {

enum class Ownership : std::uint8_t {
    owned,     // from the allocator, and known only to Fusile
    borrowed,  // the caller's memory
    exported,  // from the allocator, but the caller knows its address
};

/// Memory on a device, which is released with the last reference.
class Buffer {
public:
    Buffer(Allocator& allocator, std::int64_t bytes, BlockFit fit = BlockFit::close);
    /// Borrows the caller's memory, and calls `release` when it is no longer used.
    Buffer(Allocator& allocator, Memory memory, std::function<void()> release);
    ~Buffer();
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;

    Memory memory() const { return {block_.handle, bytes_}; }
    Driver& driver() const { return allocator_.driver(); }
    Ownership ownership() const { return ownership_; }

    /// Whether destroying the buffer lets anyone use its memory again.
    bool frees_memory() const { return ownership_ != Ownership::borrowed || release_; }

    /// Returns the memory for use outside Fusile. Afterwards no kernel writes to it.
    Memory export_memory();
    /// Keeps the memory from being reused before the kernels of these readers are done.
    void add_readers(Readers readers);

    /// Records that an update in place failed part way, so the contents are neither old nor new.
    void poison() { is_poisoned_ = true; }
    /// Throws DeviceError if that has happened.
    void require_unpoisoned() const;

private:
    Allocator& allocator_;
    Memory block_;
    std::int64_t bytes_;
    std::atomic<Ownership> ownership_;
    std::atomic<bool> is_poisoned_ = false;
    std::atomic<Readers> readers_ = Readers::own_stream;
    std::function<void()> release_;
};

using BufferPtr = std::shared_ptr<Buffer>;

/// Whether a kernel may overwrite the buffer: it is owned, and the caller knows of every reference.
inline bool is_reusable(const BufferPtr& buffer, int known_references = 1) {
    return buffer.use_count() == known_references && buffer->ownership() == Ownership::owned;
}

}  // namespace fusile::runtime
