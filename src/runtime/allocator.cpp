#include "runtime/allocator.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include <fusile/options.hpp>

#include "core/counters.hpp"
#include "core/error.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"
#include "runtime/scratch.hpp"

namespace fusile::runtime {
namespace {

constexpr std::int64_t smallest_block = 256;
constexpr std::int64_t sizes_per_doubling = 16;  // near sizes share blocks, and waste at most 1/16

constexpr std::int64_t ticks_per_look = 64;  // so that reading the clock costs next to nothing
constexpr std::int64_t first_patience = 256;
constexpr std::int64_t max_patience = 1 << 24;
constexpr std::int64_t patience_growth = 4;
// Allocating again after this long takes a negligible share of the time.
constexpr std::chrono::seconds max_idle_time{10};

std::atomic<Allocator::Reclaimer> reclaimer_of_all = nullptr;

}  // namespace

Allocator::Allocator(Driver& driver, std::string device_name)
    : driver_(driver),
      device_name_(std::move(device_name)),
      scratch_(std::make_unique<ScratchPool>(*this)),
      patience_(first_patience) {}

Allocator::~Allocator() {
    scratch_.reset();
    shrink_cache_to(0);
}

void Allocator::set_reclaimer(Reclaimer reclaimer) { reclaimer_of_all = reclaimer; }

std::int64_t Allocator::block_size(std::int64_t bytes) const {
    const auto magnitude = static_cast<std::int64_t>(std::bit_floor(std::uint64_t(bytes)));
    return std::min(round_up(std::max(bytes, smallest_block),
                             std::max(magnitude / sizes_per_doubling, smallest_block)),
                    driver_.target().max_buffer_bytes);
}

Memory Allocator::take(std::int64_t bytes) {
    if (const std::int64_t most = driver_.target().max_buffer_bytes; bytes > most) {
        fail<MemoryError>("{}: a tensor takes {}, and the device's limit for one is {}",
                          device_name_, format_bytes(bytes), format_bytes(most));
    }
    tick();
    const std::int64_t size = block_size(bytes);
    const std::int64_t limit = options().memory_limit;
    while (true) {
        if (void* handle = try_to_take(size, limit)) return {handle, size};
        if (scratch_->clear()) continue;
        const Reclaimer reclaim = reclaimer_of_all;
        if (reclaim == nullptr || !reclaim()) refuse(size, limit);
    }
}

void* Allocator::try_to_take(std::int64_t bytes, std::int64_t limit) {
    const std::lock_guard lock(mutex_);
    if (limit > 0 && used_bytes_ + bytes > limit) return nullptr;
    void* handle = nullptr;
    // The last of its size was freed last, and is the likeliest to be in the processor's caches.
    if (const auto [first, end] = cache_.equal_range(bytes); first != end) {
        spare_entry_ = cache_.extract(std::prev(end));
        handle = spare_entry_.mapped().handle;
        cached_bytes_ -= bytes;
        counters().cached_bytes -= bytes;
    }
    if (limit > 0) shrink_cache_to(limit - used_bytes_ - bytes);
    if (handle == nullptr) handle = take_from_device(bytes);
    if (handle == nullptr) return nullptr;
    used_bytes_ += bytes;
    peak_used_bytes_ = std::max(peak_used_bytes_, used_bytes_);
    return handle;
}

void* Allocator::take_from_device(std::int64_t bytes) {
    if (stale_sizes_.contains(bytes)) {
        patience_ = std::min(patience_ * patience_growth, max_patience);
        stale_sizes_.clear();
    }
    // A program whose sizes keep changing leaves no more in the cache than it once needed.
    shrink_cache_to(peak_used_bytes_ + cache_allowance);
    void* handle = driver_.allocate(bytes);
    if (handle == nullptr) {
        shrink_cache_to(0);
        handle = driver_.allocate(bytes);
    }
    if (handle != nullptr) ++counters().allocations;
    return handle;
}

void Allocator::refuse(std::int64_t bytes, std::int64_t limit) {
    const std::lock_guard lock(mutex_);
    if (limit > 0 && used_bytes_ + bytes > limit) {
        fail<MemoryError>(
            "{}: a buffer of {} would pass the option memory_limit, {}; tensors hold {}",
            device_name_, format_bytes(bytes), format_bytes(limit), format_bytes(used_bytes_));
    }
    fail<MemoryError>("{} has no room for a buffer of {}; its tensors hold {}", device_name_,
                      format_bytes(bytes), format_bytes(used_bytes_));
}

void Allocator::give_back(Memory block) noexcept {
    const std::lock_guard lock(mutex_);
    const Cached cached{block.handle, ticks_.load(std::memory_order_relaxed)};
    if (spare_entry_) {
        spare_entry_.key() = block.bytes;
        spare_entry_.mapped() = cached;
        cache_.insert(std::move(spare_entry_));
    } else {
        cache_.emplace(block.bytes, cached);
    }
    used_bytes_ -= block.bytes;
    cached_bytes_ += block.bytes;
    counters().cached_bytes += block.bytes;
}

void Allocator::free_cached(std::int64_t bytes, bool is_stale) noexcept {
    const std::lock_guard lock(mutex_);
    if (const auto [first, end] = cache_.equal_range(block_size(bytes)); first != end)
        free(std::prev(end));
    if (is_stale) stale_sizes_.insert(block_size(bytes));
}

void Allocator::empty_cache() {
    scratch_->clear();
    const std::lock_guard lock(mutex_);
    shrink_cache_to(0);
    peak_used_bytes_ = used_bytes_;
    patience_ = first_patience;
    stale_sizes_.clear();
}

Allocator::Cache::iterator Allocator::free(Cache::iterator block) noexcept {
    driver_.free({block->second.handle, block->first});
    cached_bytes_ -= block->first;
    counters().cached_bytes -= block->first;
    return cache_.erase(block);
}

void Allocator::shrink_cache_to(std::int64_t bytes) noexcept {
    while (cached_bytes_ > bytes) free(std::prev(cache_.end()));
}

// Two threads may count the same tick, which does no harm and spares them a locked instruction.
std::int64_t Allocator::tick() {
    const std::int64_t tick = ticks_.load(std::memory_order_relaxed) + 1;
    ticks_.store(tick, std::memory_order_relaxed);
    if (tick % ticks_per_look == 0) free_stale_blocks(tick);
    return tick;
}

void Allocator::free_stale_blocks(std::int64_t tick) {
    const auto now = std::chrono::steady_clock::now();
    std::unique_lock lock(mutex_);
    std::int64_t stale_before = tick - patience_;
    if (now - marked_time_ >= max_idle_time) {
        stale_before = std::max(stale_before, std::exchange(marked_tick_, tick));
        marked_time_ = now;
    } else if (tick - swept_tick_ < patience_ / 2) {
        return;
    }
    swept_tick_ = tick;
    for (auto block = cache_.end(); block != cache_.begin() && cached_bytes_ > cache_allowance;) {
        if ((--block)->second.tick >= stale_before) continue;
        stale_sizes_.insert(block->first);
        block = free(block);
    }
    lock.unlock();
    scratch_->free_unused_since(stale_before);
}

}  // namespace fusile::runtime
