#include "allocations.hpp"

#include <cstddef>

thread_local int allocations_of_thread = 0;

// NOLINTBEGIN(readability-identifier-naming): glibc's names
extern "C" {
void* __libc_malloc(std::size_t);
void* __libc_calloc(std::size_t, std::size_t);
void* __libc_memalign(std::size_t, std::size_t);

void* malloc(std::size_t bytes) noexcept { return ++allocations_of_thread, __libc_malloc(bytes); }
void* calloc(std::size_t count, std::size_t bytes) noexcept {
    return ++allocations_of_thread, __libc_calloc(count, bytes);
}
void* aligned_alloc(std::size_t alignment, std::size_t bytes) noexcept {
    return ++allocations_of_thread, __libc_memalign(alignment, bytes);
}
}
// NOLINTEND(readability-identifier-naming)
