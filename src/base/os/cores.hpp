// Which cores this process may use, and for how much of the time.
#pragma once

#include <sched.h>

#include <filesystem>
#include <optional>

namespace fusile::os {

/// The cores that this thread may run on, with those that OpenMP has taken from it by binding it.
int core_count();

/// The tightest quota of this process's control groups, in cores and rounded up. `root` is that of
/// the file system.
std::optional<int> cpu_quota(const std::filesystem::path& root = "/");

/// Under OMP_PROC_BIND, OpenMP binds the program's thread to one core, and new threads inherit
/// that. Those that start while this lives may run on all of the process's cores.
class UnboundScope {
public:
    UnboundScope();
    ~UnboundScope();
    UnboundScope(const UnboundScope&) = delete;
    UnboundScope& operator=(const UnboundScope&) = delete;

private:
    std::optional<cpu_set_t> binding_;
};

}  // namespace fusile::os
