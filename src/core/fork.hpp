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

/// A vendor's library that was started in this process, and whose threads a child does not have.
class Unforkable {
public:
    explicit Unforkable(const char* name) : name_(name) {}

    bool is_usable() const { return generation_ == fork_generation(); }
    /// Throws DeviceError in a child.
    void require_usable() const;

private:
    const char* name_;
    int generation_ = fork_generation();
};

/// Releases a handle of the Unforkable that `library()` gives. A child leaves what it inherited
/// alone.
template <auto library, auto release>
struct ReleaseUnlessForked {
    void operator()(auto* handle) const {
        if (library().is_usable()) release(handle);
    }
};

}  // namespace fusile::os
