#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "base/os/fork.hpp"
#include "runtime/driver.hpp"

namespace fusile::runtime {

/// Who may reuse a block once its buffer is gone.
enum class Reuse : std::uint8_t {
    by_any,
    by_same_stream,  // the program's own kernels may use it, and only that stream orders them
    never,           // other streams may be reading it, and only freeing it waits for them
};

/// A caching allocator, since asking the device for memory costs more than most kernels do. A
/// driver works in order, so it can reuse a block while its own kernels still use it. The drivers
/// of one GPU's streams share a pool, and take each other's blocks once the last user is idle. It
/// is thread-safe.
///
/// Blocks that go unused are freed. Their age is counted in ticks, one for each allocation or
/// replay. If the program asks for such a block again, it was freed too soon, and from then on
/// blocks are kept longer.
class MemoryPool {
public:
    /// This much is kept however long it goes unused.
    static constexpr std::int64_t allowance = 64 << 20;

    /// Returns null if there is no room on the device, or within a `limit` that is not 0.
    void* take(Driver& driver, std::int64_t bytes, std::int64_t limit);
    /// The size of a cached block that is not much larger. If there is none it is `bytes`, and a
    /// somewhat smaller block is freed, since the new one will stand in for that too.
    std::int64_t loosely_fitting(std::int64_t bytes);
    void give_back(Driver& driver, Memory block, Reuse reuse) noexcept;
    /// Frees the block of this size that was last given back.
    void free_latest(std::int64_t bytes, bool is_stale) noexcept;
    void empty() noexcept;

    std::int64_t used_bytes();

    /// Advances the clock by which blocks age, and returns its new value.
    std::int64_t tick();
    /// Call this every so many ticks. If a sweep is due, it frees the blocks that have gone unused
    /// since some tick, and returns that tick.
    std::optional<std::int64_t> free_stale_blocks(std::int64_t tick);

private:
    struct Cached {
        void* handle = nullptr;
        Driver* driver = nullptr;
        std::int64_t tick = 0;
        std::optional<void*> only_stream;
    };
    using Cache = std::multimap<std::int64_t, Cached>;  // by size, and then by age

    static constexpr std::int64_t first_patience = 256;

    Cache::iterator find_own(Driver& driver, std::int64_t bytes);
    Cache::iterator find_idle(std::int64_t bytes);
    void* take_from_device(Driver& driver, std::int64_t bytes, std::unique_lock<os::Mutex>& lock);

    void count_cached(std::int64_t bytes) noexcept;
    Cache::iterator free(Cache::iterator block) noexcept;
    void free_retired() noexcept;
    void shrink_to(std::int64_t bytes) noexcept;

    std::atomic<std::int64_t> ticks_ = 0;

    os::Mutex mutex_;
    Cache cache_;
    Cache::node_type spare_entry_;  // so that a block's round trip allocates nothing
    /// Blocks that may not be reused. They are freed in batches, since freeing waits for the
    /// device.
    std::vector<std::pair<Driver*, Memory>> retired_;
    std::int64_t retired_bytes_ = 0;
    std::int64_t cached_bytes_ = 0;  // with the retired ones
    std::int64_t used_bytes_ = 0;
    std::int64_t peak_used_bytes_ = 0;

    std::int64_t patience_ = first_patience;  // the age at which a block is stale
    std::set<std::int64_t> stale_sizes_;      // of the blocks that were freed for their age
    std::int64_t swept_tick_ = 0;
    /// A moment some seconds ago. A block that has been idle since then is stale, whatever the
    /// patience.
    std::int64_t marked_tick_ = 0;
    std::chrono::steady_clock::time_point marked_time_ = std::chrono::steady_clock::now();
};

}  // namespace fusile::runtime
