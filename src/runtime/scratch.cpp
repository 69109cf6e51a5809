#include "runtime/scratch.hpp"

namespace fusile::runtime {

void Scratch::limit_idle_spares() {
    constexpr std::int64_t max_idle_bytes = 2 * Allocator::cache_allowance;
    std::int64_t bytes = 0;
    for (const auto& [key, kept] : spares) bytes += kept.buffer ? key.first : 0;
    if (bytes > max_idle_bytes)
        std::erase_if(spares, [](const auto& spare) { return spare.second.buffer != nullptr; });
}

ScratchPool::Lease::Lease(ScratchPool& pool) : pool_(pool) {
    const std::lock_guard lock(pool_.mutex_);
    if (pool_.idle_.empty()) pool_.idle_.emplace_back();
    own_.splice(own_.end(), pool_.idle_, pool_.idle_.begin());
}

ScratchPool::Lease::~Lease() {
    const std::lock_guard lock(pool_.mutex_);
    pool_.idle_.splice(pool_.idle_.begin(), own_);
}

bool ScratchPool::clear() {
    std::list<Scratch> dropped;  // after the lock is released
    const std::lock_guard lock(mutex_);
    dropped.swap(idle_);
    return !dropped.empty();
}

void ScratchPool::free_unused_since(std::int64_t tick) {
    const std::lock_guard lock(mutex_);
    std::vector<BufferPtr*> stale;
    std::int64_t stale_bytes = 0;
    const auto consider = [&](Scratch::Kept& kept) {
        if (!kept.buffer || kept.tick >= tick) return;
        stale.push_back(&kept.buffer);
        stale_bytes += kept.buffer->memory().bytes;
    };
    for (Scratch& scratch : idle_) {
        for (Scratch::Kept& kept : scratch.temporaries) consider(kept);
        for (auto& [key, kept] : scratch.spares) consider(kept);
    }
    if (stale_bytes <= Allocator::cache_allowance) return;
    for (BufferPtr* buffer : stale) {
        const std::int64_t bytes = (*buffer)->memory().bytes;
        buffer->reset();
        allocator_.free_cached(bytes, true);
    }
    for (Scratch& scratch : idle_)
        std::erase_if(scratch.spares, [](const auto& spare) { return !spare.second.buffer; });
}

}  // namespace fusile::runtime
