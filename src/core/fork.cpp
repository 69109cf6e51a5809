#include "core/fork.hpp"

#include <pthread.h>

#include <atomic>
#include <thread>

#include "core/error.hpp"

namespace fusile::os {
namespace {

constexpr int forking = -1;

std::atomic<int> guards = 0;
std::atomic<int> generation = 0;

// New guards are let in while the fork waits: a guarded thread may be waiting for one of them.
void before_fork() {
    for (int idle = 0; !guards.compare_exchange_weak(idle, forking); idle = 0) {
        std::this_thread::yield();
    }
}

void after_fork() { guards = 0; }

void after_fork_in_child() {
    ++generation;
    after_fork();
}

[[maybe_unused]] const int registered =
    pthread_atfork(before_fork, after_fork, after_fork_in_child);

}  // namespace

void ForkGuard::enter() {
    int seen = guards.load(std::memory_order_relaxed);
    while (seen == forking || !guards.compare_exchange_weak(seen, seen + 1)) {
        if (seen == forking) std::this_thread::yield();
        seen = guards.load(std::memory_order_relaxed);
    }
}

void ForkGuard::leave() { --guards; }

int fork_generation() { return generation.load(std::memory_order_relaxed); }

void Unforkable::require_usable() const {
    if (is_usable()) return;
    fail<DeviceError>(
        "{0} cannot be used after a fork. Use the CPU in the child, or fork before {0} is first "
        "used",
        name_);
}

}  // namespace fusile::os
