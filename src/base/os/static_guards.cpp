// A function's static variable is initialised under a lock of the C++ runtime, which a fork would
// leave held for ever in the child. The linker sends Fusile's uses of that lock through here.

#include <cstdint>

#include "base/os/fork.hpp"

// NOLINTBEGIN(readability-identifier-naming): the linker chooses these names
extern "C" {

int __real___cxa_guard_acquire(std::int64_t* guard);
void __real___cxa_guard_release(std::int64_t* guard);
void __real___cxa_guard_abort(std::int64_t* guard);

// Returns whether this thread is to initialise the variable, and then call one of the other two.
int __wrap___cxa_guard_acquire(std::int64_t* guard) {
    fusile::os::ForkGuard::enter();
    const int is_first = __real___cxa_guard_acquire(guard);
    if (is_first == 0) fusile::os::ForkGuard::leave();
    return is_first;
}

void __wrap___cxa_guard_release(std::int64_t* guard) {
    __real___cxa_guard_release(guard);
    fusile::os::ForkGuard::leave();
}

void __wrap___cxa_guard_abort(std::int64_t* guard) {
    __real___cxa_guard_abort(guard);
    fusile::os::ForkGuard::leave();
}
}
// NOLINTEND(readability-identifier-naming)
