#include "runtime/allocator.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include <fusile/options.hpp>

#include "core/counters.hpp"
#include "core/error.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"

namespace fusile::runtime {
namespace {

constexpr std::int64_t smallest_block = 256;
constexpr std::int64_t sizes_per_doubling = 16;  // near sizes share blocks, and waste at most 1/16
constexpr std::int64_t cache_allowance = 64 << 20;

std::int64_t block_size(std::int64_t bytes) {
    const auto magnitude = static_cast<std::int64_t>(std::bit_floor(std::uint64_t(bytes)));
    return round_up(std::max(bytes, smallest_block),
                    std::max(magnitude / sizes_per_doubling, smallest_block));
}

}  // namespace

Allocator::Allocator(Driver& driver, std::string device_name)
    : driver_(driver), device_name_(std::move(device_name)) {}

Allocator::~Allocator() { shrink_cache_to(0); }

Memory Allocator::take(std::int64_t bytes) {
    if (const std::int64_t limit = driver_.target().max_buffer_bytes; bytes > limit) {
        fail<MemoryError>("{}: a tensor takes {}, and the device's limit for one is {}",
                          device_name_, format_bytes(bytes), format_bytes(limit));
    }
    Memory block{nullptr, std::min(block_size(bytes), driver_.target().max_buffer_bytes)};
    const std::int64_t allowed = options().memory_limit;
    const std::lock_guard lock(mutex_);
    if (allowed > 0 && used_bytes_ + block.bytes > allowed) {
        fail<MemoryError>(
            "{}: a buffer of {} would pass the option memory_limit, {}; tensors hold {}",
            device_name_, format_bytes(block.bytes), format_bytes(allowed),
            format_bytes(used_bytes_));
    }
    // The last of its size was freed last, and is the likeliest to be in the processor's caches.
    if (const auto [first, end] = cache_.equal_range(block.bytes); first != end) {
        spare_entry_ = cache_.extract(std::prev(end));
        block.handle = spare_entry_.mapped();
        cached_bytes_ -= block.bytes;
        counters().cached_bytes -= block.bytes;
    }
    if (allowed > 0) shrink_cache_to(allowed - used_bytes_ - block.bytes);
    if (block.handle == nullptr) block.handle = take_from_device(block.bytes);
    used_bytes_ += block.bytes;
    peak_used_bytes_ = std::max(peak_used_bytes_, used_bytes_);
    return block;
}

void* Allocator::take_from_device(std::int64_t bytes) {
    // A program whose sizes keep changing leaves no more in the cache than it once needed.
    shrink_cache_to(peak_used_bytes_ + cache_allowance);
    void* handle = driver_.allocate(bytes);
    if (handle == nullptr) {
        shrink_cache_to(0);
        handle = driver_.allocate(bytes);
    }
    if (handle == nullptr) {
        fail<MemoryError>("{} has no room for a buffer of {}; its tensors hold {}", device_name_,
                          format_bytes(bytes), format_bytes(used_bytes_));
    }
    ++counters().allocations;
    return handle;
}

void Allocator::give_back(Memory block) noexcept {
    const std::lock_guard lock(mutex_);
    if (spare_entry_) {
        spare_entry_.key() = block.bytes;
        spare_entry_.mapped() = block.handle;
        cache_.insert(std::move(spare_entry_));
    } else {
        cache_.emplace(block.bytes, block.handle);
    }
    used_bytes_ -= block.bytes;
    cached_bytes_ += block.bytes;
    counters().cached_bytes += block.bytes;
}

void Allocator::shrink_cache_to(std::int64_t bytes) noexcept {
    while (cached_bytes_ > bytes) {
        const auto largest = cache_.extract(std::prev(cache_.end()));
        driver_.free({largest.mapped(), largest.key()});
        cached_bytes_ -= largest.key();
        counters().cached_bytes -= largest.key();
    }
}

}  // namespace fusile::runtime
