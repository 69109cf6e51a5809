#include "runtime/launcher.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>

#include "base/os/host.hpp"
#include "base/types/error.hpp"

namespace fusile::runtime {
namespace {

struct Launcher {
    const char* name;
    const char* size_variable;
};

// The innermost launcher comes first, since each passes on the variables of the one that started
// it. Slurm's SLURM_NTASKS is not used, because a batch script, which is one process, has that too.
constexpr std::array launchers = {
    Launcher{"torchrun", "WORLD_SIZE"}, Launcher{"mpirun", "OMPI_COMM_WORLD_SIZE"},
    Launcher{"mpirun_rsh", "MV2_COMM_WORLD_SIZE"}, Launcher{"mpiexec", "PMI_SIZE"},
    Launcher{"srun", "SLURM_STEP_NUM_TASKS"}};

struct LaunchedJob {
    Launcher launcher;
    int size;
};

std::optional<LaunchedJob> launched_job() {
    for (const Launcher& launcher : launchers) {
        const int size = std::atoi(os::environment(launcher.size_variable).value_or("").c_str());
        if (size > 0) return LaunchedJob{launcher, size};
    }
    return std::nullopt;
}

bool find_whether_launched() {
    if (std::ranges::any_of(std::array{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMIX_RANK"},
                            [](const char* name) { return os::environment(name).has_value(); }))
        return true;
    if (const auto job = launched_job(); job && job->size > 1) {
        fail<CollectiveError>(
            "{} started {} ranks, and Fusile can join only those of an MPI launcher; use mpirun "
            "or srun --mpi=pmix, or unset {} if the processes are to work apart",
            job->launcher.name, job->size, job->launcher.size_variable);
    }
    return false;
}

}  // namespace

bool is_launched() {
    static const bool answer = find_whether_launched();
    return answer;
}

void require_launched_size(int size) {
    const auto job = launched_job();
    if (!job || job->size == size) return;
    fail<CollectiveError>(
        "{} started {} ranks ({}), and MPI sees {}; start each rank with the launcher of the MPI "
        "that Fusile was built with",
        job->launcher.name, job->size, job->launcher.size_variable, size);
}

}  // namespace fusile::runtime
