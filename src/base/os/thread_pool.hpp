// The one pool of threads, which runs CPU kernels and compiles kernels for every device.
#pragma once

#include <cstdint>
#include <functional>

namespace fusile::os {

/// FUSILE_THREADS, or else the number of cores that this process may use, within its control
/// group's quota. The pool, with its caller, has no more threads.
int thread_count();

/// How many of those the options allow one call.
int allowed_threads();

/// How long all of a job's tasks would take one thread.
enum class Duration : std::uint8_t {
    brief,  // no longer than waking the others
    any,
};

/// Calls `task(i)` for each `i` below `count`, on as many cores as the options allow, and waits. If
/// the pool is busy with another caller, this caller does the work alone. Rethrows the first
/// exception of a task.
void parallel_for(std::int64_t count, const std::function<void(std::int64_t)>& task,
                  Duration duration = Duration::any);

/// Runs a long task that calls code which never polls, such as a compiler. The task gets a thread
/// of its own while the caller waits and polls. After an interrupt the task continues until its own
/// next poll, so it must own all that it uses. If nothing can interrupt the caller, or it may use
/// only one thread, the caller runs the task itself.
void run_interruptibly(std::function<void()> task);

}  // namespace fusile::os
