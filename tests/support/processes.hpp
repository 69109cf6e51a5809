#pragma once

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <functional>
#include <vector>

namespace fusile::testing {

/// No file of this process grows past `bytes`. A write that tries raises SIGXFSZ, or else fails as
/// on a full disk.
inline void limit_file_size(rlim_t bytes) {
    const rlimit limit{bytes, bytes};
    const rlimit no_core{0, 0};
    setrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_CORE, &no_core);
}

/// Forks `count` children at once, and returns in how many of them `work` returned true.
inline int count_succeeding_children(int count, const std::function<bool()>& work) {
    constexpr unsigned deadlock_seconds = 120;
    std::vector<pid_t> children;
    for (int i = 0; i < count; ++i) {
        children.push_back(fork());
        if (children.back() != 0) continue;
        alarm(deadlock_seconds);
        try {
            _exit(work() ? 0 : 1);
        } catch (...) {
            _exit(2);
        }
    }
    int succeeded = 0;
    for (const pid_t child : children) {
        int status = -1;
        waitpid(child, &status, 0);
        if (status == 0) ++succeeded;
    }
    return succeeded;
}

}  // namespace fusile::testing
