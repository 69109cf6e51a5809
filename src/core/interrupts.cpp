#include <fusile/interrupts.hpp>

#include <utility>

namespace fusile {
namespace {

constexpr std::chrono::milliseconds time_between_checks{20};

thread_local InterruptScope* innermost_interrupt_scope = nullptr;

}  // namespace

InterruptScope::InterruptScope(std::function<void()> check)
    : check_(std::move(check)), outer_(std::exchange(innermost_interrupt_scope, this)) {}

InterruptScope::~InterruptScope() { innermost_interrupt_scope = outer_; }

// The time counts from the first poll, so a scope in which nothing runs never reads the clock.
void InterruptScope::poll() {
    InterruptScope* scope = innermost_interrupt_scope;
    if (scope == nullptr || !scope->check_) return;
    const auto now = std::chrono::steady_clock::now();
    if (now < scope->due_) return;
    if (std::exchange(scope->due_, now + time_between_checks) != decltype(now)()) scope->check_();
}

}  // namespace fusile
