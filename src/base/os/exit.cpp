#include "base/os/exit.hpp"

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <thread>
#include <vector>

#include "base/os/fork.hpp"
#include "base/types/error.hpp"

namespace fusile::os {
namespace {

// A process that has not exited after this long is probably waiting for the sleeping thread.
constexpr std::chrono::seconds time_to_exit{5};
constexpr std::chrono::microseconds time_between_looks{200};

struct Gate {
    std::atomic<int> guards = 0;
    std::atomic<bool> is_closed = false;
    std::atomic<std::uint64_t> calls = 0;
    std::vector<std::function<void()>>* finishers = nullptr;
};

constexpr std::size_t gate_count = 3;
std::array<Gate, gate_count> gates;
Mutex finishers_mutex;
thread_local std::array<int, gate_count> guards_of_thread = {};
thread_local bool is_exiting = false;

std::size_t index_of(Teardown teardown) { return static_cast<std::size_t>(teardown); }

bool try_to_enter(std::size_t index) {
    Gate& gate = gates[index];
    ++gate.guards;
    if (gate.is_closed && guards_of_thread[index] == 0) {
        --gate.guards;
        return false;
    }
    ++guards_of_thread[index];
    return true;
}

void leave_gate(std::size_t index) {
    --guards_of_thread[index];
    --gates[index].guards;
}

// The exit must not wait for the other guards of a thread that sleeps.
void sleep_through_exit() {
    for (std::size_t i = 0; i < gate_count; ++i) gates[i].guards -= guards_of_thread[i];
    // Sleep in steps, so that time does not count while the process is stopped or starved.
    constexpr std::chrono::milliseconds step{10};
    for (auto left = time_to_exit / step; left > 0; --left) std::this_thread::sleep_for(step);
    for (std::size_t i = 0; i < gate_count; ++i) gates[i].guards += guards_of_thread[i];
}

void run_finishers(const Gate& gate) {
    std::unique_lock lock(finishers_mutex);
    const auto finishers =
        gate.finishers != nullptr ? *gate.finishers : std::vector<std::function<void()>>();
    lock.unlock();
    for (const auto& finish : finishers) {
        try {
            finish();
        } catch (const DeviceError&) {
            // A device that has failed, or that a fork made unusable, has no work to finish.
        }
    }
}

template <Teardown teardown>
void close_gate() {
    const std::size_t index = index_of(teardown);
    Gate& gate = gates[index];
    is_exiting = true;
    if (gate.is_closed.exchange(true)) return;
    // A signal's handler may call `exit` from inside a guard, and perhaps with a device's lock.
    const int own = guards_of_thread[index];
    while (gate.guards > own) std::this_thread::sleep_for(time_between_looks);
    if (own > 0) return;
    ++guards_of_thread[index];
    run_finishers(gate);
    --guards_of_thread[index];
}

// The first thing that `exit` does is to destroy the variables of the thread that called it. Those
// of the main thread are destroyed at no other time.
bool watch_for_exit() {
    struct Watch {
        ~Watch() { close_gate<Teardown::early>(); }
    };
    if (::gettid() == ::getpid()) {
        [[maybe_unused]] thread_local const Watch watch;
    }
    pthread_atfork(nullptr, nullptr, [] {
        for (std::size_t i = 0; i < gate_count; ++i) gates[i].guards = guards_of_thread[i];
    });
    return true;
}

[[maybe_unused]] const bool is_watching_for_exit = watch_for_exit();

[[gnu::destructor]] void close_on_unload() { close_gate<Teardown::on_unload>(); }

}  // namespace

ExitGuard::ExitGuard(Teardown teardown, std::nothrow_t /*tag*/) noexcept
    : teardown_(teardown), is_held_(try_to_enter(index_of(teardown))) {}

ExitGuard::ExitGuard(Teardown teardown, const char* library) : ExitGuard(teardown, std::nothrow) {
    if (is_held_) return;
    if (!is_exiting) sleep_through_exit();
    fail<DeviceError>(
        "{} cannot be used while the process exits. Evaluate tensors and join threads before main "
        "returns",
        library);
}

ExitGuard::~ExitGuard() {
    if (!is_held_) return;
    // If a thread other than the main one exits, only an exit handler can close the gate. It must
    // run before the handlers that compilers register, so it is registered again at growing
    // intervals.
    const std::size_t index = index_of(teardown_);
    if (teardown_ == Teardown::early && std::has_single_bit(++gates[index].calls))
        close_before_exit_handlers(teardown_);
    leave_gate(index);
}

void close_before_exit_handlers(Teardown teardown) {
    switch (teardown) {
    case Teardown::early: std::atexit(close_gate<Teardown::early>); return;
    case Teardown::by_handler: std::atexit(close_gate<Teardown::by_handler>); return;
    case Teardown::on_unload: return;
    }
}

void finish_before(Teardown teardown, std::function<void()> finish) {
    const std::lock_guard lock(finishers_mutex);
    auto*& finishers = gates[index_of(teardown)].finishers;
    if (finishers == nullptr) finishers = new std::vector<std::function<void()>>;
    finishers->push_back(std::move(finish));
}

bool is_exiting_thread() { return is_exiting; }

void skip_exit_handlers_in_children() {
    static const int parent = fork_generation();
    const auto end_child = [](int status, void* /*argument*/) {
        if (fork_generation() == parent) return;
        std::cout.flush();
        std::clog.flush();
        std::fflush(nullptr);
        std::_Exit(status);
    };
    ::on_exit(end_child, nullptr);
}

}  // namespace fusile::os
