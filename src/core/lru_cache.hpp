#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "core/fork.hpp"
#include "core/hash.hpp"

namespace fusile {

/// Keeps the `capacity` values that were used last. Thread-safe.
template <class T>
class LruCache {
public:
    explicit LruCache(std::size_t capacity) : capacity_(capacity) {}

    /// Null if there is none.
    std::shared_ptr<const T> find(Digest key) {
        const std::lock_guard lock(mutex_);
        const auto found = positions_.find(key);
        if (found == positions_.end()) return nullptr;
        entries_.splice(entries_.begin(), entries_, found->second);
        return found->second->second;
    }

    /// Returns what the cache then holds, which is another thread's value if that came first.
    std::shared_ptr<const T> insert(Digest key, T value) {
        Entries evicted;  // destroyed after the lock is released
        const std::lock_guard lock(mutex_);
        const auto [position, is_new] = positions_.try_emplace(key);
        if (!is_new) return position->second->second;
        entries_.emplace_front(key, std::make_shared<const T>(std::move(value)));
        position->second = entries_.begin();
        if (entries_.size() > capacity_) {
            positions_.erase(entries_.back().first);
            evicted.splice(evicted.end(), entries_, std::prev(entries_.end()));
        }
        return entries_.front().second;
    }

private:
    using Entries = std::list<std::pair<Digest, std::shared_ptr<const T>>>;

    os::Mutex mutex_;
    std::size_t capacity_;
    Entries entries_;  // the latest first
    std::map<Digest, typename Entries::iterator> positions_;
};

}  // namespace fusile
