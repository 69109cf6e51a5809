// The one pool of threads, which runs CPU kernels and compiles kernels for every device.
#pragma once

#include <cstdint>
#include <functional>

namespace fusile::os {

/// The cores that this process may use. The pool has at most as many threads, the caller counted.
int thread_count();

/// Calls `task(i)` for each `i` below `count`, on as many cores as the options allow, and waits. If
/// the pool is busy with another caller, this caller does the work alone. Rethrows the first
/// exception of a task.
void parallel_for(std::int64_t count, const std::function<void(std::int64_t)>& task);

}  // namespace fusile::os
