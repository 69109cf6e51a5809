#include "base/os/fork.hpp"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "base/types/error.hpp"

namespace fusile::os {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int forking = -1;
constexpr std::chrono::microseconds fork_poll_interval{50};
constexpr std::chrono::milliseconds least_patience{50};

std::atomic<int> guarded_threads = 0;
std::atomic<int> waiting_forks = 0;
std::atomic<Clock::time_point> waiting_since;
std::atomic<int> generation = 0;
std::atomic<void (*)()> stop_threads = nullptr;
thread_local int guard_depth = 0;
thread_local int handler_depth = 0;  // the handlers are registered several times

// A thread that has no guard yet lets a waiting fork go first, or busy threads would starve the
// fork. It stops waiting eventually, since a guarded thread may be waiting for it. The longer the
// fork has waited, the longer the thread does.
void give_way_to_forks() {
    if (waiting_forks.load(std::memory_order_relaxed) == 0) return;
    const Clock::time_point now = Clock::now();
    const Clock::time_point give_up = now + (now - waiting_since.load()) + least_patience;
    while (waiting_forks > 0 && Clock::now() < give_up)
        std::this_thread::sleep_for(fork_poll_interval);
}

void count_this_thread() {
    int seen = guarded_threads.load(std::memory_order_relaxed);
    while (seen == forking || !guarded_threads.compare_exchange_weak(seen, seen + 1)) {
        if (seen == forking) std::this_thread::sleep_for(fork_poll_interval);
        seen = guarded_threads.load(std::memory_order_relaxed);
    }
}

int own_count() { return guard_depth > 0 ? 1 : 0; }

void before_fork() {
    if (handler_depth++ > 0) return;
    waiting_since = Clock::now();
    ++waiting_forks;
    for (int idle = own_count(); !guarded_threads.compare_exchange_strong(idle, forking);
         idle = own_count())
        std::this_thread::sleep_for(fork_poll_interval);
    if (const auto stop = stop_threads.load()) stop();
}

void after_fork() {
    if (--handler_depth > 0) return;
    guarded_threads = own_count();
    --waiting_forks;
}

void after_fork_in_child() {
    if (handler_depth == 1) {
        ++generation;
        waiting_forks = 1;
    }
    after_fork();
}

int register_fork_handlers() {
    return pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

[[maybe_unused]] const int registered = register_fork_handlers();

}  // namespace

ForkGuard::ForkGuard(OnBehalf /*tag*/) {
    if (guard_depth++ == 0) count_this_thread();
}

void ForkGuard::enter() {
    if (guard_depth++ > 0) return;
    give_way_to_forks();
    count_this_thread();
}

void ForkGuard::leave() {
    if (--guard_depth == 0) --guarded_threads;
}

bool ForkGuard::is_held() { return guard_depth > 0; }

// The handlers that were registered last run first.
void stop_threads_before_forks(void (*stop)()) {
    stop_threads = stop;
    register_fork_handlers();
}

int fork_generation() { return generation.load(std::memory_order_relaxed); }

void Unforkable::require_usable() const {
    if (is_usable()) return;
    fail<DeviceError>(
        "{0} cannot be used after a fork. Use the CPU in the child, or fork before {0} is first "
        "used",
        name_);
}

}  // namespace fusile::os
