#include "runtime/memory_pool.hpp"

#include <algorithm>
#include <utility>

#include "base/os/host.hpp"
#include "base/types/counters.hpp"

namespace fusile::runtime {
namespace {

constexpr std::int64_t max_patience = 1 << 24;
constexpr std::int64_t patience_growth = 4;
// Allocating again after this long takes a negligible share of the time.
constexpr std::chrono::seconds max_idle_time{10};
constexpr std::size_t max_retired_blocks = 256;
constexpr int max_compared_blocks = 512;
// The blocks that serve every size up to some largest then add up to a third more than that.
constexpr std::int64_t max_loose_ratio = 4;

}  // namespace

void* MemoryPool::take(Driver& driver, std::int64_t bytes, std::int64_t limit) {
    std::unique_lock lock(mutex_);
    if (limit > 0 && used_bytes_ + bytes > limit) return nullptr;
    auto found = find_own(driver, bytes);
    if (found == cache_.end()) found = find_idle(bytes);
    void* handle = nullptr;
    if (found != cache_.end()) {
        spare_entry_ = cache_.extract(found);
        handle = spare_entry_.mapped().handle;
        count_cached(-bytes);
        used_bytes_ += bytes;
    }
    if (limit > 0) shrink_to(limit - used_bytes_ - (handle == nullptr ? bytes : 0));
    if (handle == nullptr) handle = take_from_device(driver, bytes, lock);
    peak_used_bytes_ = std::max(peak_used_bytes_, used_bytes_);
    return handle;
}

std::int64_t MemoryPool::loosely_fitting(std::int64_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto larger = cache_.lower_bound(bytes);
    if (larger != cache_.end() && larger->first / max_loose_ratio <= bytes) return larger->first;
    if (larger != cache_.begin() && std::prev(larger)->first >= bytes / max_loose_ratio)
        free(std::prev(larger));
    return bytes;
}

// The last block of a size was freed most recently, so it is the likeliest to be in the caches. But
// a recording serves only the addresses that it was made with. There the lowest is taken, so that
// each pass of a loop gets the same blocks, in whatever order it frees them.
MemoryPool::Cache::iterator MemoryPool::find_own(Driver& driver, std::int64_t bytes) {
    int left = driver.has_recordings() ? max_compared_blocks : 1;
    auto best = cache_.end();
    for (auto [first, block] = cache_.equal_range(bytes); block != first && left > 0;) {
        const Cached& cached = (--block)->second;
        if (cached.driver != &driver ||
            (cached.only_stream && cached.only_stream != driver.native_handles().stream))
            continue;
        if (best == cache_.end() || std::less()(cached.handle, best->second.handle)) best = block;
        --left;
    }
    return best;
}

// Blocks that are reserved for another stream are retired, or they would pile up as streams come
// and go.
MemoryPool::Cache::iterator MemoryPool::find_idle(std::int64_t bytes) {
    std::set<Driver*> busy;
    for (auto [block, end] = cache_.equal_range(bytes); block != end;) {
        const Cached& cached = block->second;
        if (cached.only_stream) {
            retired_.emplace_back(cached.driver, Memory{cached.handle, bytes});
            retired_bytes_ += bytes;
            block = cache_.erase(block);
        } else if (busy.contains(cached.driver) || !cached.driver->is_idle()) {
            busy.insert(cached.driver);
            ++block;
        } else {
            return block;
        }
    }
    return cache_.end();
}

void* MemoryPool::take_from_device(Driver& driver, std::int64_t bytes,
                                   std::unique_lock<os::Mutex>& lock) {
    if (stale_sizes_.contains(bytes)) {
        patience_ = std::min(patience_ * patience_growth, max_patience);
        stale_sizes_.clear();
    }
    if (retired_bytes_ > allowance || retired_.size() > max_retired_blocks) free_retired();
    // A program whose sizes keep changing leaves no more in the cache than it once needed.
    shrink_to(peak_used_bytes_ + allowance);

    // The lock is released, since the driver may not return during an exit and static tensors need
    // the pool.
    const auto allocate = [&] {
        used_bytes_ += bytes;
        lock.unlock();
        void* handle = nullptr;
        try {
            handle = driver.allocate(bytes);
        } catch (...) {
            lock.lock();
            used_bytes_ -= bytes;
            throw;
        }
        lock.lock();
        if (handle == nullptr) used_bytes_ -= bytes;
        return handle;
    };
    void* handle = allocate();
    if (handle == nullptr) {
        shrink_to(0);
        handle = allocate();
    }
    if (handle != nullptr) ++counters().allocations;
    return handle;
}

void MemoryPool::give_back(Driver& driver, Memory block, Reuse reuse) noexcept {
    Cached cached{block.handle, &driver, ticks_.load(std::memory_order_relaxed), std::nullopt};
    if (reuse == Reuse::by_same_stream) cached.only_stream = driver.native_handles().stream;
    const std::lock_guard lock(mutex_);
    if (reuse == Reuse::never) {
        retired_.emplace_back(&driver, block);
        retired_bytes_ += block.bytes;
    } else if (spare_entry_) {
        spare_entry_.key() = block.bytes;
        spare_entry_.mapped() = cached;
        cache_.insert(std::move(spare_entry_));
    } else {
        cache_.emplace(block.bytes, cached);
    }
    used_bytes_ -= block.bytes;
    count_cached(block.bytes);
}

void MemoryPool::free_latest(std::int64_t bytes, bool is_stale) noexcept {
    const std::lock_guard lock(mutex_);
    if (const auto [first, end] = cache_.equal_range(bytes); first != end) free(std::prev(end));
    if (is_stale) stale_sizes_.insert(bytes);
}

void MemoryPool::empty() noexcept {
    const std::lock_guard lock(mutex_);
    shrink_to(0);
    os::trim_heap();
    peak_used_bytes_ = used_bytes_;
    patience_ = first_patience;
    stale_sizes_.clear();
}

std::int64_t MemoryPool::used_bytes() {
    const std::lock_guard lock(mutex_);
    return used_bytes_;
}

void MemoryPool::count_cached(std::int64_t bytes) noexcept {
    cached_bytes_ += bytes;
    counters().cached_bytes += bytes;
}

MemoryPool::Cache::iterator MemoryPool::free(Cache::iterator block) noexcept {
    block->second.driver->free({block->second.handle, block->first});
    count_cached(-block->first);
    return cache_.erase(block);
}

void MemoryPool::free_retired() noexcept {
    for (const auto& [driver, block] : retired_) driver->free(block);
    retired_.clear();
    count_cached(-std::exchange(retired_bytes_, 0));
}

void MemoryPool::shrink_to(std::int64_t bytes) noexcept {
    if (cached_bytes_ > bytes) free_retired();
    while (cached_bytes_ > bytes) free(std::prev(cache_.end()));
}

// Two threads may count the same tick, which does no harm and spares them a locked instruction.
std::int64_t MemoryPool::tick() {
    const std::int64_t tick = ticks_.load(std::memory_order_relaxed) + 1;
    ticks_.store(tick, std::memory_order_relaxed);
    return tick;
}

std::optional<std::int64_t> MemoryPool::free_stale_blocks(std::int64_t tick) {
    const auto now = std::chrono::steady_clock::now();
    const std::lock_guard lock(mutex_);
    std::int64_t stale_before = tick - patience_;
    if (now - marked_time_ >= max_idle_time) {
        stale_before = std::max(stale_before, std::exchange(marked_tick_, tick));
        marked_time_ = now;
    } else if (tick - swept_tick_ < patience_ / 2) {
        return std::nullopt;
    }
    swept_tick_ = tick;
    const std::int64_t cached_before = cached_bytes_;
    if (retired_bytes_ > allowance) free_retired();
    for (auto block = cache_.end(); block != cache_.begin() && cached_bytes_ > allowance;) {
        if ((--block)->second.tick >= stale_before) continue;
        stale_sizes_.insert(block->first);
        block = free(block);
    }
    if (cached_before - cached_bytes_ > allowance) os::trim_heap();
    return stale_before;
}

}  // namespace fusile::runtime
