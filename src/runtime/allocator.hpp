#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/memory_pool.hpp"

namespace fusile::runtime {

class ScratchPool;

/// How much larger than its buffer a block may be.
enum class BlockFit : std::uint8_t {
    close,
    /// For a size that keeps changing, of which the cache would otherwise keep a block of each.
    loose,
};

/// Supplies the blocks of a device's buffers, and reclaims memory when there are none.
class Allocator {
public:
    static constexpr std::int64_t cache_allowance = MemoryPool::allowance;

    /// Frees buffers by other means, and returns whether there were any.
    using Reclaimer = bool (*)();

    /// It shares the pool of `sibling`, if there is one. Siblings are destroyed together.
    Allocator(Driver& driver, std::string device_name, const Allocator* sibling = nullptr);
    ~Allocator();
    Allocator(const Allocator&) = delete;
    Allocator& operator=(const Allocator&) = delete;

    /// Returns a block of at least `bytes`. Before it throws MemoryError, it empties the cache and
    /// the scratch pools, and calls the reclaimer.
    Memory take(std::int64_t bytes, BlockFit fit = BlockFit::close);
    void give_back(Memory block, Reuse reuse = Reuse::by_any) noexcept;
    /// Frees the block that was last given back for a buffer of this size.
    void free_cached(std::int64_t bytes, bool is_stale) noexcept;
    void empty_cache();

    /// Advances the clock by which blocks age, and returns its new value.
    std::int64_t tick();

    std::int64_t block_size(std::int64_t bytes) const;
    /// The bytes in blocks that have not been given back.
    std::int64_t used_bytes() const { return shared_->pool.used_bytes(); }
    Driver& driver() const { return driver_; }
    ScratchPool& scratch() const { return *scratch_; }

    /// Sets the reclaimer of all allocators.
    static void set_reclaimer(Reclaimer reclaimer);

private:
    struct Shared {
        MemoryPool pool;
        os::Mutex mutex;
        std::vector<ScratchPool*> scratch_pools;
    };

    [[noreturn]] void refuse(std::int64_t bytes, std::int64_t limit);
    /// Clears its own pool and its siblings'. Returns whether they held anything.
    bool clear_scratch_pools();

    Driver& driver_;
    std::string device_name_;
    std::shared_ptr<Shared> shared_;
    std::unique_ptr<ScratchPool> scratch_;
};

}  // namespace fusile::runtime
