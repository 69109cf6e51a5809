#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "base/os/fork.hpp"
#include "base/types/hash.hpp"

namespace fusile {

/// Keeps the most recently used values up to a total weight of `capacity`, and always the latest
/// one. It is thread-safe.
template <class T>
class LruCache {
public:
    explicit LruCache(std::size_t capacity) : capacity_(capacity) {}

    /// Returns null if the key is not cached.
    std::shared_ptr<const T> find(Digest key) {
        const std::lock_guard lock(mutex_);
        const auto found = positions_.find(key);
        if (found == positions_.end()) return nullptr;
        entries_.splice(entries_.begin(), entries_, found->second);
        return found->second->value;
    }

    /// Returns what the cache then holds, which is another thread's value if that came first.
    std::shared_ptr<const T> insert(Digest key, T value, std::size_t weight = 1) {
        Entries evicted;  // destroyed after the lock is released
        const std::lock_guard lock(mutex_);
        const auto [position, is_new] = positions_.try_emplace(key);
        if (!is_new) {
            entries_.splice(entries_.begin(), entries_, position->second);
            return position->second->value;
        }
        entries_.push_front({key, std::make_shared<const T>(std::move(value)), weight});
        position->second = entries_.begin();
        for (weight_ += weight; weight_ > capacity_ && entries_.size() > 1;) {
            weight_ -= entries_.back().weight;
            positions_.erase(entries_.back().key);
            evicted.splice(evicted.end(), entries_, std::prev(entries_.end()));
        }
        return entries_.front().value;
    }

private:
    struct Entry {
        Digest key;
        std::shared_ptr<const T> value;
        std::size_t weight;
    };
    using Entries = std::list<Entry>;

    os::Mutex mutex_;
    std::size_t capacity_;
    std::size_t weight_ = 0;
    Entries entries_;  // the latest first
    std::map<Digest, typename Entries::iterator> positions_;
};

}  // namespace fusile
