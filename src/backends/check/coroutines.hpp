#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <vector>

namespace fusile::check {

/// Runs tasks in turns, one at a time. Each has a thread, only for its stack.
class Coroutines {
public:
    /// Returns when all have, or throws the first exception of any.
    void run(const std::vector<std::function<void()>>& tasks);

    bool are_running() const { return !has_ended_.empty(); }

    /// Gives every other task a turn.
    void yield();
    /// Yields until the condition holds. Returns false if no task can go on, so that it never will.
    bool wait_until(const std::function<bool()>& condition);

private:
    struct Cancelled {};

    void pass_turn();
    void await_turn(std::size_t task);

    std::mutex mutex_;
    std::condition_variable turn_changed_;
    std::size_t turn_ = 0;
    std::vector<bool> has_ended_;
    std::size_t idle_turns_ = 0;  // in a row
    std::exception_ptr failure_;
};

}  // namespace fusile::check
