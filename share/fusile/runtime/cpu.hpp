// A call allocates nothing, takes no lock, makes no system call, and writes nothing global.

#pragma once

#include <cstring>

#include <fusile/runtime/common.hpp>

#include "base/os/float_mode.hpp"
#include "runtime/cpu/driver.hpp"

namespace fusile::compiled {

using CpuKernel = cpu::EntryPoint;
using FloatMode = os::FloatModeScope<false>;

#if defined(__x86_64__)

inline bool runs_x86_64_v2() {
    if (!__builtin_cpu_supports("sse2")) __builtin_cpu_init();  // in an early static initialiser
    return __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("popcnt");
}

inline bool runs_x86_64_v3() {
    return runs_x86_64_v2() && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __builtin_cpu_supports("bmi2");
}

inline bool runs_x86_64_v4() {
    return runs_x86_64_v3() && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

inline bool runs_x86_64_v4_vnni() {
    return runs_x86_64_v4() && __builtin_cpu_supports("avx512vnni");
}

#ifdef _WIN32
inline bool runs_x86_64_v2_windows() { return runs_x86_64_v2(); }
inline bool runs_x86_64_v3_windows() { return runs_x86_64_v3(); }
inline bool runs_x86_64_v4_windows() { return runs_x86_64_v4(); }
inline bool runs_x86_64_v4_vnni_windows() { return runs_x86_64_v4_vnni(); }
#endif

#elif defined(__aarch64__)

inline bool runs_aarch64() { return true; }

#endif

class CpuRun : public Run {
public:
    struct Memory {
        char* temporaries;
        char* shared;  // for each thread in turn
        std::size_t thread_bytes;
    };

    CpuRun(Memory memory, const fusile_resources& resources, int threads, bool flushes_subnormals)
        : memory_(memory),
          resources_(resources),
          threads_(threads),
          flushes_subnormals_(flushes_subnormals) {}

    void* temporary(std::size_t offset) const { return memory_.temporaries + offset; }
    static void clear(void* buffer, std::size_t bytes) { std::memset(buffer, 0, bytes); }
    static void copy(void* to, const void* from, std::size_t bytes) {
        std::memcpy(to, from, bytes);
    }
    static bool is_true(const void* flag) { return *static_cast<const char*>(flag) != 0; }
    void check_indices(const void* words, std::size_t bytes) { require_zeros(words, bytes); }

    /// `work` is roughly in additions.
    void launch(CpuKernel* kernel, std::int64_t groups, std::int64_t work, Buffers buffers,
                Arguments arguments) const {
        if (threads_ > 1) return launch_on_threads(kernel, groups, work, buffers, arguments);
        cpu::Job(kernel, groups, work, buffers.begin(), arguments.begin(), 1)
            .run_whole(memory_.shared);
    }

private:
    // A model has thousands of launches, so a copy of this in each would outweigh its kernels.
    [[gnu::noinline]] void launch_on_threads(CpuKernel* kernel, std::int64_t groups,
                                             std::int64_t work, Buffers buffers,
                                             Arguments arguments) const {
        const cpu::Job job(kernel, groups, work, buffers.begin(), arguments.begin(), threads_);
        if (job.tasks() <= 1) return job.run_whole(memory_.shared);
        SharedJob shared{this, job};
        resources_.parallel_for(resources_.pool,
                                job.tasks() < threads_ ? static_cast<int>(job.tasks()) : threads_,
                                work_on, &shared);
    }

    struct SharedJob {
        const CpuRun* run;
        cpu::Job job;
        std::int64_t next_task = 0;
    };

    // The threads take tasks as they come free, so it does not matter how the pool spreads them.
    static void work_on(void* context, int thread) {
        auto& [run, job, next_task] = *static_cast<SharedJob*>(context);
        const FloatMode mode(run->flushes_subnormals_);
        for (std::int64_t task = 0;
             (task = __atomic_fetch_add(&next_task, 1, __ATOMIC_RELAXED)) < job.tasks();)
            job.run_task(task, run->memory_.shared + thread * run->memory_.thread_bytes);
    }

    Memory memory_;
    const fusile_resources& resources_;
    int threads_;
    bool flushes_subnormals_;
};

using CpuRoutine = void(CpuRun& run, void* const* given);

template <std::size_t workspace_bytes, std::size_t thread_bytes, bool flushes_subnormals>
fusile_status run_in(CpuRoutine* routine, void* const* given, const fusile_resources& resources,
                     void* workspace, std::size_t room) {
    constexpr std::size_t line = 64;
    int threads =
        resources.parallel_for != nullptr && resources.threads > 1 ? resources.threads : 1;
    if constexpr (thread_bytes > 0) {
        const std::size_t fitting = 1 + (room - workspace_bytes) / thread_bytes;
        if (fitting < static_cast<std::size_t>(threads)) threads = static_cast<int>(fitting);
    }
    CpuRun::Memory memory{};
    if constexpr (workspace_bytes > 0) {
        char* start =
            static_cast<char*>(workspace) + -reinterpret_cast<std::uintptr_t>(workspace) % line;
        memory = {start, start + (workspace_bytes - line - thread_bytes), thread_bytes};
    }
    const FloatMode mode(flushes_subnormals);
    CpuRun run(memory, resources, threads, flushes_subnormals);
    routine(run, given);
    return run.status();
}

/// Apart, so that a call which brings a workspace takes none of the stack.
template <std::size_t workspace_bytes, std::size_t thread_bytes, bool flushes_subnormals>
[[gnu::noinline]] fusile_status run_on_stack(CpuRoutine* routine, void* const* given,
                                             const fusile_resources& resources) {
    char workspace[workspace_bytes];
    return run_in<workspace_bytes, thread_bytes, flushes_subnormals>(routine, given, resources,
                                                                     workspace, workspace_bytes);
}

/// `routine` is null if the processor is older than all the targets.
template <std::size_t workspace_bytes, std::size_t thread_bytes, bool flushes_subnormals, int count>
[[gnu::always_inline]] inline fusile_status run_on_cpu(CpuRoutine* routine,
                                                       const fusile_parameter (&parameters)[count],
                                                       void* const* given,
                                                       const fusile_resources* chosen) {
    static constexpr fusile_resources none = {};
    constexpr std::size_t max_stack_bytes = 64 << 10;
    const fusile_resources& resources = chosen != nullptr ? *chosen : none;
    if (routine == nullptr) return FUSILE_DEVICE_ERROR;
    if (!are_apart(parameters, count, given, true)) return FUSILE_VALUE_ERROR;
    if constexpr (workspace_bytes > 0) {
        if (resources.workspace == nullptr || resources.workspace_bytes < workspace_bytes) {
            if constexpr (workspace_bytes > max_stack_bytes) {
                return FUSILE_MEMORY_ERROR;
            } else {
                return run_on_stack<workspace_bytes, thread_bytes, flushes_subnormals>(
                    routine, given, resources);
            }
        }
    }
    return run_in<workspace_bytes, thread_bytes, flushes_subnormals>(
        routine, given, resources, resources.workspace, resources.workspace_bytes);
}

}  // namespace fusile::compiled
