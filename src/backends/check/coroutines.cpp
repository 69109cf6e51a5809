#include "backends/check/coroutines.hpp"

#include <thread>
#include <utility>

namespace fusile::check {

void Coroutines::run(const std::vector<std::function<void()>>& tasks) {
    has_ended_.assign(tasks.size(), false);
    turn_ = idle_turns_ = 0;
    const auto perform = [&](std::size_t task) {
        try {
            await_turn(task);
            tasks[task]();
        } catch (...) {
            if (!failure_) failure_ = std::current_exception();
        }
        has_ended_[task] = true;
        idle_turns_ = 0;
        pass_turn();
    };
    {
        std::vector<std::jthread> threads;
        for (std::size_t task = 1; task < tasks.size(); ++task) threads.emplace_back(perform, task);
        perform(0);
    }
    has_ended_.clear();
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Coroutines::pass_turn() {
    const std::lock_guard lock(mutex_);
    for (std::size_t tried = 0; tried < has_ended_.size(); ++tried) {
        turn_ = (turn_ + 1) % has_ended_.size();
        if (!has_ended_[turn_]) break;
    }
    turn_changed_.notify_all();
}

void Coroutines::await_turn(std::size_t task) {
    std::unique_lock lock(mutex_);
    turn_changed_.wait(lock, [&] { return turn_ == task; });
    if (failure_) throw Cancelled();
}

void Coroutines::yield() {
    idle_turns_ = 0;
    if (!are_running()) return;
    const std::size_t own = turn_;
    pass_turn();
    await_turn(own);
}

bool Coroutines::wait_until(const std::function<bool()>& condition) {
    for (const std::size_t own = turn_; !condition();) {
        if (++idle_turns_ > has_ended_.size()) return false;
        pass_turn();
        await_turn(own);
    }
    idle_turns_ = 0;
    return true;
}

}  // namespace fusile::check
