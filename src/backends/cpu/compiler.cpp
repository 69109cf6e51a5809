#include "backends/cpu/compiler.hpp"

#include <utility>
#include <vector>

#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>

#include "backends/cpu/codegen.hpp"
#include "base/os/fork.hpp"
#include "base/os/library.hpp"

namespace fusile::cpu {
namespace {

#ifdef __x86_64__
constexpr const char* host_triple = "x86_64-unknown-linux-gnu";
#else
constexpr const char* host_triple = "aarch64-unknown-linux-gnu";
#endif
// The IR arrives optimised and vectorised. LLVM's full pipeline triples the time and gains nothing.
constexpr const char* passes = "function(mem2reg,early-cse,instsimplify,simplifycfg)";

using TargetMachine = Owned<LLVMTargetMachineRef, LLVMDisposeTargetMachine>;

struct Module {
    Owned<LLVMContextRef, LLVMContextDispose> context{LLVMContextCreate()};
    Owned<LLVMModuleRef, LLVMDisposeModule> handle{
        LLVMModuleCreateWithNameInContext("fusile", context.get())};
};

class LlvmCompiler final : public compile::Compiler {
public:
    explicit LlvmCompiler(Machine machine) : machine_(std::move(machine)) {}

    std::string identity() const override {
        unsigned major = 0;
        unsigned minor = 0;
        unsigned patch = 0;
        LLVMGetVersion(&major, &minor, &patch);
        return fmt::format("LLVM {}.{}.{} {}", major, minor, patch,
                           os::library_fingerprint(host_triple));
    }

    std::string source(const ir::Kernel& kernel) const override {
        return with_module({&kernel, 1}, [](LLVMModuleRef module, LLVMTargetMachineRef) {
            return take_message(LLVMPrintModuleToString(module));
        });
    }

    std::string compile(const ir::Kernel& kernel) const override {
        return compile_object({&kernel, 1});
    }

    std::string compile_object(std::span<const ir::Kernel> kernels) const override {
        return with_module(kernels, [&](LLVMModuleRef module, LLVMTargetMachineRef target) {
            char* log = nullptr;
            LLVMMemoryBufferRef object = nullptr;
            if (LLVMTargetMachineEmitToMemoryBuffer(target, module, LLVMObjectFile, &log,
                                                    &object) != 0) {
                fail<CompileError>("LLVM could not compile {}: {}", kernels[0].name,
                                   take_message(log));
            }
            const Owned<LLVMMemoryBufferRef, LLVMDisposeMemoryBuffer> owned(object);
            return std::string(LLVMGetBufferStart(object), LLVMGetBufferSize(object));
        });
    }

private:
    template <class Use>
    std::string with_module(std::span<const ir::Kernel> kernels, Use use) const {
        const LlvmCalls calls;
        TargetMachine target = take_target_machine();
        const Module module;
        LLVMSetTarget(module.handle.get(), triple());
        const Owned<LLVMTargetDataRef, LLVMDisposeTargetData> layout(
            LLVMCreateTargetDataLayout(target.get()));
        LLVMSetModuleDataLayout(module.handle.get(), layout.get());
        for (const ir::Kernel& kernel : kernels) generate(module.handle.get(), kernel, machine_);
        const Owned<LLVMPassBuilderOptionsRef, LLVMDisposePassBuilderOptions> options(
            LLVMCreatePassBuilderOptions());
        throw_if_failed(LLVMRunPasses(module.handle.get(), passes, target.get(), options.get()),
                        "optimise a kernel");
        std::string result = use(module.handle.get(), target.get());

        const std::lock_guard lock(mutex_);
        idle_.push_back(std::move(target));
        return result;
    }

    const char* triple() const {
        return machine_.is_standalone() ? machine_.triple.c_str() : host_triple;
    }

    // A TargetMachine serves one thread at a time, and creating one adds a millisecond to a
    // compile.
    TargetMachine take_target_machine() const {
        const std::lock_guard lock(mutex_);
        if (!idle_.empty()) {
            TargetMachine idle = std::move(idle_.back());
            idle_.pop_back();
            return idle;
        }
        LLVMTargetRef family = nullptr;
        if (char* log = nullptr; LLVMGetTargetFromTriple(triple(), &family, &log) != 0)
            fail<CompileError>("this LLVM cannot compile for {}: {}", triple(), take_message(log));
        return TargetMachine(LLVMCreateTargetMachine(
            family, triple(), machine_.name.c_str(), machine_.features.c_str(),
            LLVMCodeGenLevelDefault, machine_.is_webassembly() ? LLVMRelocStatic : LLVMRelocPIC,
            LLVMCodeModelSmall));
    }

    Machine machine_;
    mutable os::Mutex mutex_;
    mutable std::vector<TargetMachine> idle_;
};

}  // namespace

std::unique_ptr<compile::Compiler> make_compiler(Machine machine) {
    return std::make_unique<LlvmCompiler>(std::move(machine));
}

}  // namespace fusile::cpu
