#include "base/os/cores.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "base/os/host.hpp"
#include "base/types/shape.hpp"

namespace fusile::os {
namespace {

std::optional<cpu_set_t> cores_of_this_thread() {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? std::optional(cores) : std::nullopt;
}

bool does_openmp_bind() {
    return std::ranges::any_of(std::array{"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"},
                               [](const char* name) { return environment(name).has_value(); });
}

// Null unless the program has loaded an OpenMP runtime. Python loads GCC's out of the global scope.
template <class Signature>
Signature* openmp_function(const char* name) {
    void* const gcc_runtime = dlopen("libgomp.so.1", RTLD_LAZY | RTLD_NOLOAD);
    return reinterpret_cast<Signature*>(
        dlsym(gcc_runtime != nullptr ? gcc_runtime : RTLD_DEFAULT, name));
}

// OpenMP's places are the cores that the process had before any thread was bound.
cpu_set_t with_openmp_places(cpu_set_t cores) {
    auto* const count_places = openmp_function<int()>("omp_get_num_places");
    auto* const count_cores = openmp_function<int(int)>("omp_get_place_num_procs");
    auto* const list_cores = openmp_function<void(int, int*)>("omp_get_place_proc_ids");
    if (count_places == nullptr || count_cores == nullptr || list_cores == nullptr) return cores;
    for (int place = 0; place < count_places(); ++place) {
        std::vector<int> numbers(count_cores(place));
        list_cores(place, numbers.data());
        for (const int number : numbers) CPU_SET(number, &cores);
    }
    return cores;
}

// Version 2 has the quota and its period in one file, and writes "max" for no quota. Version 1 has
// two files, and writes -1.
std::optional<int> quota_of_group(const std::filesystem::path& folder) {
    std::int64_t quota = 0;
    std::int64_t period = 0;
    if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
        std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
        std::ifstream(folder / "cpu.cfs_period_us") >> period;
    }
    if (quota <= 0 || period <= 0) return std::nullopt;
    return static_cast<int>(std::min<std::int64_t>(ceil_div(quota, period), CPU_SETSIZE));
}

}  // namespace

int core_count() {
    std::optional<cpu_set_t> cores = cores_of_this_thread();
    if (!cores) return static_cast<int>(std::thread::hardware_concurrency());
    if (does_openmp_bind()) cores = with_openmp_places(*cores);
    return CPU_COUNT(&*cores);
}

std::optional<int> cpu_quota(const std::filesystem::path& root) {
    std::optional<int> tightest;
    // Each line is "number:controllers:path". That of version 2 names no controllers.
    std::ifstream lines(root / "proc/self/cgroup");
    for (std::string number, controllers, path; std::getline(lines, number, ':') &&
                                                std::getline(lines, controllers, ':') &&
                                                std::getline(lines, path);) {
        if (!controllers.empty() && (',' + controllers + ',').find(",cpu,") == std::string::npos)
            continue;
        // An ancestor's quota holds too, and a container may see its own group as the top one.
        std::filesystem::path folder = root / "sys/fs/cgroup" / controllers;
        for (const std::filesystem::path& name : std::filesystem::path(path)) {
            folder /= name.relative_path();
            if (const auto quota = quota_of_group(folder))
                tightest = std::min(tightest.value_or(*quota), *quota);
        }
    }
    return tightest;
}

UnboundScope::UnboundScope() {
    if (does_openmp_bind()) binding_ = cores_of_this_thread();
    if (!binding_) return;
    const cpu_set_t all = with_openmp_places(*binding_);
    sched_setaffinity(0, sizeof all, &all);
}

UnboundScope::~UnboundScope() {
    if (binding_) sched_setaffinity(0, sizeof *binding_, &*binding_);
}

}  // namespace fusile::os
