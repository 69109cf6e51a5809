// How a kernel is called on the CPU, and how its groups are shared among threads. The threads and
// the memory are the caller's, so nothing here allocates. It needs only C++17.
#pragma once

#include <cstdint>

namespace fusile::cpu {

/// A compiled kernel. It runs the groups from `begin` up to `end`, with `shared` for their arrays.
using EntryPoint = void(void* const* buffers, const std::uint64_t* arguments, void* shared,
                        std::int64_t begin, std::int64_t end);

/// A launch, split into tasks that any threads may run in any order.
class Job {
public:
    /// `work` is roughly in additions.
    Job(EntryPoint* kernel, std::int64_t groups, std::int64_t work, void* const* buffers,
        const std::uint64_t* arguments, int threads) noexcept
        : kernel_(kernel),
          groups_(groups),
          tasks_(count_tasks(groups, work, threads)),
          buffers_(buffers),
          arguments_(arguments) {}

    std::int64_t tasks() const noexcept { return tasks_; }

    /// `shared` is for this thread alone. The caller has set the floating-point mode.
    void run_task(std::int64_t task, void* shared) const noexcept {
        kernel_(buffers_, arguments_, shared, groups_ * task / tasks_,
                groups_ * (task + 1) / tasks_);
    }

    /// In place of all the tasks.
    void run_whole(void* shared) const noexcept {
        if (groups_ > 0) kernel_(buffers_, arguments_, shared, 0, groups_);
    }

private:
    // A few microseconds of vector additions: less is done before the threads could answer.
    static constexpr std::int64_t min_shared_work = 1 << 17;
    // About as long as it takes to give one more thread its share.
    static constexpr std::int64_t work_per_thread = 1 << 14;
    // A thread's share is divided only if each part hides the cost of taking it.
    static constexpr std::int64_t work_per_task = 1 << 17;
    // Enough that a core which is slowed down holds up little, and few enough to keep streams long.
    static constexpr std::int64_t tasks_per_thread = 8;
    // A fraction of a second, which an interrupt may have to wait.
    static constexpr std::int64_t max_work_per_task = 1 << 30;
    static constexpr std::int64_t max_tasks = 1 << 14;

    static std::int64_t least(std::int64_t a, std::int64_t b) noexcept { return a < b ? a : b; }

    static std::int64_t count_tasks(std::int64_t groups, std::int64_t work, int threads) noexcept {
        if (work < min_shared_work) return least(groups, 1);
        if (work < threads * work_per_thread) return least(groups, work / work_per_thread);
        const std::int64_t for_balance =
            threads * least(work / (threads * work_per_task) + 1, tasks_per_thread);
        const std::int64_t for_interrupts = least(work / max_work_per_task, max_tasks);
        return least(groups, for_balance > for_interrupts ? for_balance : for_interrupts);
    }

    EntryPoint* kernel_;
    std::int64_t groups_;
    std::int64_t tasks_;
    void* const* buffers_;
    const std::uint64_t* arguments_;
};

}  // namespace fusile::cpu
