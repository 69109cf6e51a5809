#include "backends/cpu/driver.hpp"

#include <array>
#include <utility>
#include <vector>

#include <fusile/interrupts.hpp>

#include "backends/cpu/blas.hpp"
#include "backends/cpu/linker.hpp"
#include "base/os/float_mode.hpp"
#include "base/os/per_thread.hpp"
#include "base/os/thread_pool.hpp"
#include "runtime/host_driver.hpp"

namespace fusile::cpu {
namespace {

// Some tens of microseconds on one core.
constexpr std::int64_t max_brief_work = 1 << 20;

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
        const auto job_on = [&](void* const* bound) {
            return Job(function_, launch.groups, launch.work, bound, launch.arguments.data(),
                       os::thread_count());
        };
        if (const Job job = job_on(buffers.data()); job.tasks() <= 1) {
            const os::StandardFloatMode mode(flushes_subnormals_);
            return job.run_whole(shared_memory_of_this_thread(shared_bytes_));
        }
        // A poll may launch other kernels on this thread, so the addresses are copied.
        const std::vector<void*> copied = buffers;
        const Job job = job_on(copied.data());
        const auto run_task = [&job, this](std::int64_t task) {
            InterruptScope::poll();
            const os::StandardFloatMode mode(flushes_subnormals_);
            job.run_task(task, shared_memory_of_this_thread(shared_bytes_));
        };
        os::parallel_for(job.tasks(), run_task,
                         launch.work < max_brief_work ? os::Duration::brief : os::Duration::any);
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
        if (matmul == nullptr || matmul->has_bias || matmul->has_addend) return nullptr;
        return prepare_matmul(*matmul);
    }

    bool prefers_kernels(const runtime::LibraryCall& call) const override {
        const auto* matmul = std::get_if<runtime::MatmulCall>(&call);
        return matmul != nullptr && is_better_left_to_kernels(*matmul);
    }

private:
    Linker linker_;
};

}  // namespace

std::unique_ptr<runtime::Driver> make_driver(Target target) {
    return std::make_unique<CpuDriver>(std::move(target));
}

}  // namespace fusile::cpu
