#include "runtime/allocator.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include <fusile/options.hpp>

#include "base/types/error.hpp"
#include "base/types/shape.hpp"
#include "base/types/text.hpp"
#include "runtime/scratch.hpp"

namespace fusile::runtime {
namespace {

constexpr std::int64_t smallest_block = 256;
constexpr std::int64_t sizes_per_doubling = 16;  // near sizes share blocks, and waste at most 1/16

constexpr std::int64_t ticks_per_look = 64;  // so that reading the clock costs next to nothing

std::atomic<Allocator::Reclaimer> reclaimer_of_all = nullptr;

}  // namespace

Allocator::Allocator(Driver& driver, std::string device_name, const Allocator* sibling)
    : driver_(driver),
      device_name_(std::move(device_name)),
      shared_(sibling != nullptr ? sibling->shared_ : std::make_shared<Shared>()),
      scratch_(std::make_unique<ScratchPool>(*this)) {
    clear_scratch_pools();  // those of streams that have ended would otherwise add up
    const std::lock_guard lock(shared_->mutex);
    shared_->scratch_pools.push_back(scratch_.get());
}

Allocator::~Allocator() {
    std::erase(shared_->scratch_pools, scratch_.get());
    scratch_.reset();
    shared_->pool.empty();
}

void Allocator::set_reclaimer(Reclaimer reclaimer) { reclaimer_of_all = reclaimer; }

std::int64_t Allocator::block_size(std::int64_t bytes) const {
    const auto magnitude = static_cast<std::int64_t>(std::bit_floor(std::uint64_t(bytes)));
    return std::min(round_up(std::max(bytes, smallest_block),
                             std::max(magnitude / sizes_per_doubling, smallest_block)),
                    driver_.target().max_tensor_bytes());
}

Memory Allocator::take(std::int64_t bytes, BlockFit fit) {
    if (const std::int64_t most = driver_.target().max_tensor_bytes(); bytes > most) {
        fail<MemoryError>("{}: a tensor takes {}, and the device's limit for one is {}",
                          device_name_, format_bytes(bytes), format_bytes(most));
    }
    tick();
    std::int64_t size = block_size(bytes);
    const std::int64_t limit = options().memory_limit;
    if (fit == BlockFit::loose && limit == 0) size = shared_->pool.loosely_fitting(size);
    while (true) {
        if (void* handle = shared_->pool.take(driver_, size, limit)) return {handle, size};
        if (clear_scratch_pools()) continue;
        const Reclaimer reclaim = reclaimer_of_all;
        if (reclaim == nullptr || !reclaim()) refuse(size, limit);
    }
}

void Allocator::refuse(std::int64_t bytes, std::int64_t limit) {
    const std::int64_t used = shared_->pool.used_bytes();
    if (limit > 0 && used + bytes > limit) {
        fail<MemoryError>(
            "{}: a buffer of {} would pass the option memory_limit, {}; tensors hold {}",
            device_name_, format_bytes(bytes), format_bytes(limit), format_bytes(used));
    }
    fail<MemoryError>("{} has no room for a buffer of {}; its tensors hold {}", device_name_,
                      format_bytes(bytes), format_bytes(used));
}

void Allocator::give_back(Memory block, Reuse reuse) noexcept {
    shared_->pool.give_back(driver_, block, reuse);
}

void Allocator::free_cached(std::int64_t bytes, bool is_stale) noexcept {
    shared_->pool.free_latest(block_size(bytes), is_stale);
}

bool Allocator::clear_scratch_pools() {
    const std::lock_guard lock(shared_->mutex);
    bool had_any = false;
    for (ScratchPool* scratch : shared_->scratch_pools) had_any |= scratch->clear();
    return had_any;
}

void Allocator::empty_cache() {
    clear_scratch_pools();
    shared_->pool.empty();
}

std::int64_t Allocator::tick() {
    const std::int64_t tick = shared_->pool.tick();
    if (tick % ticks_per_look != 0) return tick;
    if (const auto stale_before = shared_->pool.free_stale_blocks(tick)) {
        const std::lock_guard lock(shared_->mutex);
        for (ScratchPool* scratch : shared_->scratch_pools)
            scratch->free_unused_since(*stale_before);
    }
    return tick;
}

}  // namespace fusile::runtime
