// Keeps Fusile safe across a fork. The child has only the thread that forked, so a lock that
// another thread held would stay held for ever. A fork therefore waits until no thread is inside a
// ForkGuard.
#pragma once

#include <mutex>

namespace fusile::os {

/// Delays forks while it lives. Guards may nest.
class ForkGuard {
public:
    struct OnBehalf {};

    ForkGuard() { enter(); }
    /// Use this in a thread that a guarded thread waits for. It does not let a waiting fork go
    /// first.
    explicit ForkGuard(OnBehalf);
    ~ForkGuard() { leave(); }
    ForkGuard(const ForkGuard&) = delete;
    ForkGuard& operator=(const ForkGuard&) = delete;

    static void enter();
    static void leave();
    /// Whether this thread is inside a guard.
    static bool is_held();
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

/// Call this after loading a library that stops its threads in a fork handler of its own. A fork
/// then waits for the guards before that handler runs. It also calls `stop`, unless that is null,
/// since a fork that was already waiting does not see the new handler.
void stop_threads_before_forks(void (*stop)());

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

}  // namespace fusile::os
