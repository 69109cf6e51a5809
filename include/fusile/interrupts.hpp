#pragma once

#include <chrono>
#include <functional>

namespace fusile {

/// While it lives, this thread's long evaluations and compiles call `check` about every 20 ms. What
/// that throws ends the evaluation, which can be started again: no tensor is left half updated. A
/// GPU's kernel and a library call run to their ends.
class InterruptScope {
public:
    explicit InterruptScope(std::function<void()> check);
    ~InterruptScope();
    InterruptScope(const InterruptScope&) = delete;
    InterruptScope& operator=(const InterruptScope&) = delete;

    /// Calls the check of this thread's innermost scope, if that is due.
    static void poll();

private:
    std::function<void()> check_;
    std::chrono::steady_clock::time_point due_;
    InterruptScope* outer_;
};

}  // namespace fusile
