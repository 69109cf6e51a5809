#pragma once

/// Counts this thread's calls to the C library's allocator.
extern thread_local int allocations_of_thread;
