#pragma once

#include <memory>
#include <type_traits>

namespace fusile {

template <auto dispose>
struct Disposer {
    void operator()(auto* handle) const { dispose(handle); }
};

/// A C library's handle, which is a pointer, with the function that releases it.
template <class Handle, auto dispose>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Disposer<dispose>>;

}  // namespace fusile
