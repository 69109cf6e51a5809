// What the C++ headers of graphs that were compiled ahead of time share. It needs no library.

#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include <fusile/compiled.h>
#include <fusile/half.hpp>

namespace fusile {

using Status = fusile_status;

/// Row-major elements, held in place.
template <class T, std::int64_t... extents>
struct Array {
    static constexpr std::size_t size() noexcept { return (std::size_t{1} * ... * extents); }
    constexpr T* data() noexcept { return elements; }
    constexpr const T* data() const noexcept { return elements; }
    constexpr T* begin() noexcept { return elements; }
    constexpr const T* begin() const noexcept { return elements; }
    constexpr T* end() noexcept { return elements + size(); }
    constexpr const T* end() const noexcept { return elements + size(); }
    constexpr T& operator[](std::size_t position) noexcept { return elements[position]; }
    constexpr const T& operator[](std::size_t position) const noexcept {
        return elements[position];
    }

    // A vector that straddles two cache lines costs two accesses.
    alignas(sizeof(T) * (std::size_t{1} * ... * extents) >= 64
                ? 64
                : alignof(T)) T elements[(std::size_t{1} * ... * extents)];
};

/// Row-major elements anywhere. Only a bare pointer's shape is taken on trust.
template <class T, std::int64_t... extents>
class View {
    using Mutable = std::remove_const_t<T>;
    using Whole = std::conditional_t<std::is_const_v<T>, const Array<Mutable, extents...>,
                                     Array<Mutable, extents...>>;

public:
    constexpr explicit View(T* first) noexcept : first_(first) {}
    constexpr View(Whole& array) noexcept : first_(array.data()) {}
    template <class U, class = std::enable_if_t<std::is_same_v<const U, T>>>
    constexpr View(View<U, extents...> other) noexcept : first_(other.data()) {}

    static constexpr std::size_t size() noexcept { return Whole::size(); }
    constexpr T* data() const noexcept { return first_; }

private:
    T* first_;
};

/// Row-major elements of a shape that depends on a call's sizes. There may be more than it needs.
template <class T>
class Span {
    template <class Container>
    using Pointer = decltype(std::declval<Container&>().data());

public:
    constexpr Span(T* first, std::size_t count) noexcept : first_(first), count_(count) {}
    /// An Array, a vector, or anything else with `data` and `size`.
    template <class Container,
              class = std::enable_if_t<std::is_convertible_v<Pointer<Container>, T*>>>
    constexpr Span(Container&& whole) noexcept : Span(whole.data(), whole.size()) {}

    constexpr std::size_t size() const noexcept { return count_; }
    constexpr T* data() const noexcept { return first_; }
    constexpr bool holds(const fusile_parameter& parameter) const noexcept {
        return count_ >= parameter.bytes / sizeof(T);
    }

private:
    T* first_;
    std::size_t count_;
};

/// In a BufferView, for an extent that depends on a call's sizes.
inline constexpr std::int64_t any_extent = -1;

/// A `cl_mem` or a `WGPUBuffer` with such elements.
template <class T, std::int64_t... extents>
class BufferView {
public:
    constexpr explicit BufferView(void* handle) noexcept : handle_(handle) {}

    constexpr void* handle() const noexcept { return handle_; }

private:
    void* handle_;
};

/// `static fusile::Workspace<model::score_workspace_bytes> workspace;`
template <std::size_t bytes>
using Workspace = Array<std::byte, (bytes > 0 ? bytes : 1)>;

/// The caller's threads.
struct ParallelFor {
    fusile_parallel_for* function = nullptr;
    void* pool = nullptr;
    int threads = 1;
};

/// What a call on the CPU may use: `workspace`, or `{workspace, {function, pool, threads}}`.
class Resources {
public:
    constexpr Resources(void* workspace, std::size_t bytes, ParallelFor parallel = {}) noexcept
        : given_{workspace, bytes, parallel.function, parallel.pool, parallel.threads} {}
    template <std::int64_t bytes>
    constexpr Resources(Array<std::byte, bytes>& workspace, ParallelFor parallel = {}) noexcept
        : Resources(workspace.data(), bytes, parallel) {}
    constexpr Resources(ParallelFor parallel = {}) noexcept : Resources(nullptr, 0, parallel) {}

    constexpr const fusile_resources* get() const noexcept { return &given_; }

private:
    fusile_resources given_;
};

}  // namespace fusile
