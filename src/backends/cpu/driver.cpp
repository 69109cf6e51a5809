#include "backends/cpu/driver.hpp"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include <fusile/interrupts.hpp>

#include "backends/cpu/blas.hpp"
#include "backends/cpu/linker.hpp"
#include "backends/cpu/machine.hpp"
#include "base/os/per_thread.hpp"
#include "base/os/thread_pool.hpp"
#include "runtime/host_driver.hpp"

namespace fusile::cpu {
namespace {

// A few microseconds of vector additions: less is done before another thread could start on it.
constexpr std::int64_t work_per_task = 1 << 16;
// Enough that a core which is slowed down holds up little, and few enough to keep streams long.
constexpr std::int64_t tasks_per_thread = 8;
// A fraction of a second, which an interrupt may have to wait.
constexpr std::int64_t max_work_per_task = 1 << 30;
constexpr std::int64_t max_tasks = 1 << 14;

std::int64_t count_tasks(const runtime::Launch& launch) {
    const std::int64_t most = std::max(os::thread_count() * tasks_per_thread,
                                       std::min(launch.work / max_work_per_task, max_tasks));
    return std::min({launch.work / work_per_task + 1, launch.groups, most});
}

void* shared_memory_of_this_thread(std::int64_t bytes) {
    struct alignas(shared_alignment) Line {
        std::array<std::byte, shared_alignment> bytes;
    };
    thread_local os::PerThread<std::vector<Line>> memory;
    const auto lines = static_cast<std::size_t>(bytes) / sizeof(Line);
    if (memory->size() < lines) memory->resize(lines);
    return memory->data();
}

class CpuKernel final : public runtime::LoadedKernel {
public:
    CpuKernel(Linker& linker, const runtime::KernelBinary& binary)
        : linker_(linker),
          entry_(binary.entry),
          shared_bytes_(binary.shared_bytes),
          flushes_subnormals_(binary.flushes_subnormals),
          function_(linker.link(binary)) {}
    ~CpuKernel() override { linker_.unlink(entry_); }
    CpuKernel(const CpuKernel&) = delete;
    CpuKernel& operator=(const CpuKernel&) = delete;

    void launch(const runtime::Launch& launch) const override {
        // The smallest kernels take less time than a few allocations would.
        thread_local os::PerThread<std::vector<void*>> addresses;
        std::vector<void*>& buffers = *addresses;
        buffers.clear();
        for (const runtime::Memory& memory : launch.buffers) buffers.push_back(memory.handle);
        const std::int64_t tasks = count_tasks(launch);
        const auto run = [&](void* const* bound, std::int64_t task) {
            const os::StandardFloatMode mode(flushes_subnormals_);
            function_(bound, launch.arguments.data(), shared_memory_of_this_thread(shared_bytes_),
                      launch.groups * task / tasks, launch.groups * (task + 1) / tasks);
        };
        if (tasks == 1) return run(buffers.data(), 0);
        const auto run_or_stop = [&run, bound = buffers](std::int64_t task) {
            InterruptScope::poll();  // which may launch other kernels, so the addresses are a copy
            run(bound.data(), task);
        };
        os::parallel_for(tasks, std::cref(run_or_stop));
    }

private:
    Linker& linker_;
    std::string entry_;
    std::int64_t shared_bytes_;
    bool flushes_subnormals_;
    EntryPoint* function_;
};

class CpuDriver final : public runtime::HostDriver {
public:
    using HostDriver::HostDriver;

    std::unique_ptr<runtime::LoadedKernel> load(const runtime::KernelBinary& binary) override {
        return std::make_unique<CpuKernel>(linker_, binary);
    }

    std::unique_ptr<runtime::PreparedCall> prepare(const runtime::LibraryCall& call) override {
        const auto* matmul = std::get_if<runtime::MatmulCall>(&call);
        return matmul != nullptr ? prepare_matmul(*matmul) : nullptr;
    }

private:
    Linker linker_;
};

}  // namespace

std::unique_ptr<runtime::Driver> make_driver(Target target) {
    return std::make_unique<CpuDriver>(std::move(target));
}

}  // namespace fusile::cpu
