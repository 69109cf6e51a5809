#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "core/fork.hpp"
#include "runtime/driver.hpp"

namespace fusile::runtime {

/// Keeps a device's freed blocks for reuse: asking the device costs more than most kernels do.
/// A device works in order, so a block can be handed out again while kernels still use it.
class Allocator {
public:
    Allocator(Driver& driver, std::string device_name);
    ~Allocator();
    Allocator(const Allocator&) = delete;
    Allocator& operator=(const Allocator&) = delete;

    /// A block of at least `bytes`. Empties the cache before it gives up with MemoryError.
    Memory take(std::int64_t bytes);
    void give_back(Memory block) noexcept;

    Driver& driver() const { return driver_; }

private:
    void shrink_cache_to(std::int64_t bytes) noexcept;
    void* take_from_device(std::int64_t bytes);

    Driver& driver_;
    std::string device_name_;
    os::Mutex mutex_;
    std::multimap<std::int64_t, void*> cache_;  // by size
    decltype(cache_)::node_type spare_entry_;   // so that a block's round trip allocates nothing
    std::int64_t cached_bytes_ = 0;
    std::int64_t used_bytes_ = 0;
    std::int64_t peak_used_bytes_ = 0;
};

}  // namespace fusile::runtime
