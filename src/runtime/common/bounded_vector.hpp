#pragma once

#include <cstdlib>
#include <new>
#include <span>
#include <type_traits>

namespace fusile::runtime {

/// A vector of plain values that allocates only when it is told to, and reports a failure to.
template <class T>
class BoundedVector {
public:
    static_assert(std::is_trivially_destructible_v<T>);

    BoundedVector() = default;
    ~BoundedVector() { std::free(items_); }
    BoundedVector(const BoundedVector&) = delete;
    BoundedVector& operator=(const BoundedVector&) = delete;

    /// Empties it, and makes room for `capacity` items. Returns false if there is no memory.
    [[nodiscard]] bool reset(std::size_t capacity) noexcept {
        size_ = 0;
        if (capacity <= capacity_) return true;
        std::free(items_);
        // NOLINTNEXTLINE(bugprone-sizeof-expression): some items are handles
        items_ = static_cast<T*>(std::malloc(capacity * sizeof(T)));
        capacity_ = items_ != nullptr ? capacity : 0;
        return items_ != nullptr;
    }

    [[nodiscard]] bool assign(std::size_t count, const T& item) noexcept {
        if (!reset(count)) return false;
        while (size_ < count) push_back(item);
        return true;
    }

    /// These two need room. What they return stays valid until the next `reset`.
    T& push_back(const T& item) noexcept { return *new (items_ + size_++) T(item); }
    std::span<T> append(std::span<const T> items) noexcept {
        T* const first = end();
        for (const T& item : items) push_back(item);
        return {first, items.size()};
    }

    void clear() noexcept { size_ = 0; }

    std::size_t size() const noexcept { return size_; }
    std::size_t room() const noexcept { return capacity_ - size_; }
    T* data() const noexcept { return items_; }
    T* begin() const noexcept { return items_; }
    T* end() const noexcept { return items_ + size_; }
    T& operator[](std::size_t i) const noexcept { return items_[i]; }

private:
    T* items_ = nullptr;
    std::size_t size_ = 0;
    std::size_t capacity_ = 0;
};

}  // namespace fusile::runtime
