#include "base/os/interrupts.hpp"

#include <utility>

namespace fusile {
namespace {

constexpr std::chrono::milliseconds time_between_checks{20};

thread_local InterruptScope* innermost_interrupt_scope = nullptr;  // null if it has no check
thread_local std::int64_t interrupts_of_thread = 0;

}  // namespace

InterruptScope::InterruptScope(std::function<void()> check)
    : check_(std::move(check)),
      outer_(std::exchange(innermost_interrupt_scope, check_ ? this : nullptr)) {}

InterruptScope::~InterruptScope() { innermost_interrupt_scope = outer_; }

// The time counts from the first poll, so a scope in which nothing runs never reads the clock.
void InterruptScope::poll() {
    InterruptScope* scope = innermost_interrupt_scope;
    if (scope == nullptr) return;
    const auto now = std::chrono::steady_clock::now();
    if (now < scope->due_) return;
    if (std::exchange(scope->due_, now + time_between_checks) == decltype(now)()) return;
    try {
        scope->check_();
    } catch (...) {
        ++interrupts_of_thread;
        throw;
    }
}

bool is_interruptible() { return innermost_interrupt_scope != nullptr; }

std::int64_t interrupt_count() { return interrupts_of_thread; }

}  // namespace fusile
