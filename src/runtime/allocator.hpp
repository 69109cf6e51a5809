#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "core/fork.hpp"
#include "runtime/driver.hpp"

namespace fusile::runtime {

class ScratchPool;

/// Keeps a device's freed blocks for reuse: asking the device costs more than most kernels do.
/// A device works in order, so a block can be handed out again while kernels still use it.
///
/// Blocks that go unused are given back. Their age is counted in ticks, one for each allocation or
/// replay. If the program asks for such a block again, it was given back too soon, and from then on
/// blocks are kept longer.
class Allocator {
public:
    /// This much is kept however long it goes unused.
    static constexpr std::int64_t cache_allowance = 64 << 20;

    /// Frees buffers by other means, and returns whether there were any.
    using Reclaimer = bool (*)();

    Allocator(Driver& driver, std::string device_name);
    ~Allocator();
    Allocator(const Allocator&) = delete;
    Allocator& operator=(const Allocator&) = delete;

    /// A block of at least `bytes`. Before it gives up with MemoryError it empties the cache and
    /// the scratch pool, and calls the reclaimer.
    Memory take(std::int64_t bytes);
    void give_back(Memory block) noexcept;
    /// Frees the block that was last given back for a buffer of this size.
    void free_cached(std::int64_t bytes, bool is_stale) noexcept;
    void empty_cache();

    /// Returns the count so far.
    std::int64_t tick();

    Driver& driver() const { return driver_; }
    ScratchPool& scratch() const { return *scratch_; }

    /// For all allocators.
    static void set_reclaimer(Reclaimer reclaimer);

private:
    struct Cached {
        void* handle = nullptr;
        std::int64_t tick = 0;
    };
    using Cache = std::multimap<std::int64_t, Cached>;  // by size, and then by age

    std::int64_t block_size(std::int64_t bytes) const;
    /// These two return null if there is no room.
    void* try_to_take(std::int64_t bytes, std::int64_t limit);
    void* take_from_device(std::int64_t bytes);
    [[noreturn]] void refuse(std::int64_t bytes, std::int64_t limit);

    Cache::iterator free(Cache::iterator block) noexcept;
    void shrink_cache_to(std::int64_t bytes) noexcept;
    void free_stale_blocks(std::int64_t tick);

    Driver& driver_;
    std::string device_name_;
    std::unique_ptr<ScratchPool> scratch_;
    std::atomic<std::int64_t> ticks_ = 0;

    os::Mutex mutex_;
    Cache cache_;
    Cache::node_type spare_entry_;  // so that a block's round trip allocates nothing
    std::int64_t cached_bytes_ = 0;
    std::int64_t used_bytes_ = 0;
    std::int64_t peak_used_bytes_ = 0;

    std::int64_t patience_;               // the age at which a block is stale
    std::set<std::int64_t> stale_sizes_;  // of the blocks that were freed for their age
    std::int64_t swept_tick_ = 0;
    /// A moment some seconds ago. What has been idle since then is stale, whatever the patience.
    std::int64_t marked_tick_ = 0;
    std::chrono::steady_clock::time_point marked_time_ = std::chrono::steady_clock::now();
};

}  // namespace fusile::runtime
