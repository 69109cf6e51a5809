// Surviving a fork. The child has only the thread that forked, so a lock that another thread held
// would stay held for ever. A fork therefore waits until no thread is inside a ForkGuard.
#pragma once

#include <mutex>

namespace fusile::os {

/// Holds back forks while it lives. Guards may nest.
class ForkGuard {
public:
    ForkGuard() { enter(); }
    ~ForkGuard() { leave(); }
    ForkGuard(const ForkGuard&) = delete;
    ForkGuard& operator=(const ForkGuard&) = delete;

    static void enter();
    static void leave();
};

/// A mutex that is never held across a fork.
class Mutex {
public:
    void lock() {
        ForkGuard::enter();
        mutex_.lock();
    }
    void unlock() {
        mutex_.unlock();
        ForkGuard::leave();
    }

private:
    std::mutex mutex_;
};

/// How many forks lie between the process that loaded Fusile and this one.
int fork_generation();

}  // namespace fusile::os
