#include "backends/cpu/linker.hpp"

#include <array>
#include <bit>
#include <vector>

#include <llvm-c/OrcEE.h>

#include "backends/cpu/llvm.hpp"
#include "base/os/host.hpp"
#include "base/os/library.hpp"

namespace fusile::cpu {
namespace {

// Stubs and padding take less room than the object file's tables that they come from. These spare
// bytes cover the rest.
constexpr std::size_t spare_bytes = 1024;

// Kernels call libm and SLEEF, which this module links. ORC's own search would load the module
// globally, and its LLVM would then take over the symbols of a GPU driver's, which is another
// version.
LLVMErrorRef define_functions(LLVMOrcDefinitionGeneratorRef, void*, LLVMOrcLookupStateRef*,
                              LLVMOrcLookupKind, LLVMOrcJITDylibRef dylib,
                              LLVMOrcJITDylibLookupFlags, LLVMOrcCLookupSet wanted,
                              std::size_t count) {
    static const auto& module =
        *new os::Library(std::array{os::library_path(&spare_bytes).string()});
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

}  // namespace

struct Linker::Object {
    static void remove(LLVMOrcResourceTrackerRef held) {
        LLVMConsumeError(LLVMOrcResourceTrackerRemove(held));
        LLVMOrcReleaseResourceTracker(held);
    }

    explicit Object(std::size_t bytes) : memory(bytes) {}

    os::CodeMemory memory;
    Owned<LLVMOrcResourceTrackerRef, remove> tracker;
    EntryPoint* function = nullptr;
    int users = 0;
};

// LLVM would map code and constants separately. Where the system then puts them over 2 GiB apart,
// the code reads something else.
LLVMOrcObjectLayerRef Linker::make_layer(void* linker, LLVMOrcExecutionSessionRef session,
                                         const char* /*triple*/) {
    using Memory = os::CodeMemory;
    return LLVMOrcCreateRTDyldObjectLinkingLayerWithMCJITMemoryManagerLikeCallbacks(
        session, linker,
        [](void* self) -> void* { return &static_cast<Linker*>(self)->being_added_->memory; },
        [](void*) {},
        [](void* memory, std::uintptr_t bytes, unsigned alignment, unsigned, const char*) {
            return static_cast<Memory*>(memory)->take(bytes, alignment);
        },
        [](void* memory, std::uintptr_t bytes, unsigned alignment, unsigned, const char*,
           LLVMBool) { return static_cast<Memory*>(memory)->take(bytes, alignment); },
        [](void*, char**) -> LLVMBool { return 0; }, [](void*) {});
}

Linker::Linker() {
    const LlvmCalls calls;
    LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
    LLVMOrcLLJITBuilderSetObjectLinkingLayerCreator(builder, make_layer, this);
    throw_if_failed(LLVMOrcCreateLLJIT(&jit_, builder), "start its JIT");
    LLVMOrcJITDylibAddGenerator(
        LLVMOrcLLJITGetMainJITDylib(jit_),
        LLVMOrcCreateCustomCAPIDefinitionGenerator(define_functions, nullptr, nullptr));
}

Linker::~Linker() {
    objects_.clear();
    LLVMConsumeError(LLVMOrcDisposeLLJIT(jit_));
}

EntryPoint* Linker::link(const runtime::KernelBinary& binary) {
    const LlvmCalls calls;
    const std::lock_guard lock(mutex_);
    auto found = objects_.find(binary.entry);
    if (found == objects_.end()) found = objects_.emplace(binary.entry, add(binary)).first;
    ++found->second->users;
    return found->second->function;
}

void Linker::unlink(const std::string& entry) {
    const os::ExitGuard guard(os::Teardown::early, std::nothrow);
    if (!guard.is_held()) return;
    const std::lock_guard lock(mutex_);
    if (--objects_.at(entry)->users == 0) objects_.erase(entry);
}

std::unique_ptr<Linker::Object> Linker::add(const runtime::KernelBinary& binary) {
    auto object = std::make_unique<Object>(binary.code.size() + spare_bytes);
    being_added_ = object.get();
    object->tracker.reset(LLVMOrcJITDylibCreateResourceTracker(LLVMOrcLLJITGetMainJITDylib(jit_)));
    LLVMMemoryBufferRef file =
        LLVMCreateMemoryBufferWithMemoryRangeCopy(binary.code.data(), binary.code.size(), "kernel");
    throw_if_failed(LLVMOrcLLJITAddObjectFileWithRT(jit_, object->tracker.get(), file),
                    "load a kernel");
    LLVMOrcExecutorAddress address = 0;
    throw_if_failed(LLVMOrcLLJITLookup(jit_, &address, binary.entry.c_str()), "link a kernel");
    object->memory.make_executable();
    object->function = std::bit_cast<EntryPoint*>(address);
    return object;
}

}  // namespace fusile::cpu
