#include "backends/cpu/driver.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <utility>
#include <vector>

#include <llvm-c/LLJIT.h>

#include <fusile/interrupts.hpp>

#include "backends/cpu/blas.hpp"
#include "backends/cpu/llvm.hpp"
#include "backends/cpu/machine.hpp"
#include "core/fork.hpp"
#include "core/library.hpp"
#include "core/thread_pool.hpp"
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

// Kernels call libm and SLEEF, which this module links. ORC's own search would load the module
// globally, and its LLVM would then take over the symbols of a GPU driver's, which is another
// version.
LLVMErrorRef define_functions(LLVMOrcDefinitionGeneratorRef, void*, LLVMOrcLookupStateRef*,
                              LLVMOrcLookupKind, LLVMOrcJITDylibRef dylib,
                              LLVMOrcJITDylibLookupFlags, LLVMOrcCLookupSet wanted,
                              std::size_t count) {
    static const os::Library module(std::array{os::library_path(&work_per_task).string()});
    std::vector<LLVMOrcCSymbolMapPair> found;
    for (const LLVMOrcCLookupSetElement& symbol : std::span(wanted, count)) {
        void* address = module.find(LLVMOrcSymbolStringPoolEntryStr(symbol.Name));
        if (address == nullptr) continue;
        LLVMOrcRetainSymbolStringPoolEntry(symbol.Name);
        found.push_back({symbol.Name,
                         {std::bit_cast<LLVMOrcExecutorAddress>(address),
                          {LLVMJITSymbolGenericFlagsExported, 0}}});
    }
    return found.empty()
               ? nullptr
               : LLVMOrcJITDylibDefine(dylib, LLVMOrcAbsoluteSymbols(found.data(), found.size()));
}

// ORC's linker, with a count of each object's users: it takes a symbol only once.
class Linker {
public:
    Linker() {
        throw_if_failed(LLVMOrcCreateLLJIT(&jit_, nullptr), "start its JIT");
        LLVMOrcJITDylibAddGenerator(
            LLVMOrcLLJITGetMainJITDylib(jit_),
            LLVMOrcCreateCustomCAPIDefinitionGenerator(define_functions, nullptr, nullptr));
    }
    ~Linker() { LLVMConsumeError(LLVMOrcDisposeLLJIT(jit_)); }
    Linker(const Linker&) = delete;
    Linker& operator=(const Linker&) = delete;

    EntryPoint* link(const runtime::KernelBinary& binary) {
        const std::lock_guard lock(mutex_);
        auto found = objects_.find(binary.entry);
        if (found == objects_.end()) found = objects_.emplace(binary.entry, add(binary)).first;
        ++found->second.users;
        return found->second.function;
    }

    void unlink(const std::string& entry) {
        const std::lock_guard lock(mutex_);
        if (--objects_.at(entry).users == 0) objects_.erase(entry);
    }

private:
    static void remove(LLVMOrcResourceTrackerRef tracker) {
        LLVMConsumeError(LLVMOrcResourceTrackerRemove(tracker));
        LLVMOrcReleaseResourceTracker(tracker);
    }

    struct Object {
        Owned<LLVMOrcResourceTrackerRef, remove> tracker;
        EntryPoint* function = nullptr;
        int users = 0;
    };

    Object add(const runtime::KernelBinary& binary) {
        Object object;
        object.tracker.reset(
            LLVMOrcJITDylibCreateResourceTracker(LLVMOrcLLJITGetMainJITDylib(jit_)));
        LLVMMemoryBufferRef file = LLVMCreateMemoryBufferWithMemoryRangeCopy(
            binary.code.data(), binary.code.size(), "kernel");
        throw_if_failed(LLVMOrcLLJITAddObjectFileWithRT(jit_, object.tracker.get(), file),
                        "load a kernel");
        LLVMOrcExecutorAddress address = 0;
        throw_if_failed(LLVMOrcLLJITLookup(jit_, &address, binary.entry.c_str()), "link a kernel");
        object.function = std::bit_cast<EntryPoint*>(address);
        return object;
    }

    LLVMOrcLLJITRef jit_ = nullptr;
    os::Mutex mutex_;
    std::map<std::string, Object> objects_;
};

void* shared_memory_of_this_thread(std::int64_t bytes) {
    struct alignas(shared_alignment) Line {
        std::array<std::byte, shared_alignment> bytes;
    };
    thread_local std::vector<Line> memory;
    const auto lines = static_cast<std::size_t>(bytes) / sizeof(Line);
    if (memory.size() < lines) memory.resize(lines);
    return memory.data();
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
        thread_local std::vector<void*> addresses;
        std::vector<void*>& buffers = addresses;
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
