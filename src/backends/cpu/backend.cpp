#include "compile/backend.hpp"

#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>

#include "backends/cpu/compiler.hpp"
#include "backends/cpu/driver.hpp"
#include "backends/cpu/llvm.hpp"
#include "base/os/host.hpp"
#include "base/os/processor.hpp"
#include "base/os/thread_pool.hpp"

namespace fusile::cpu {
namespace {

Target target_of(const Machine& machine, int cores, std::int64_t memory_bytes,
                 std::int64_t cache_bytes) {
    const int lanes = machine.vector_bytes() / static_cast<int>(sizeof(float));
    return {.architecture = machine.architecture(),
            .processor = Processor::cpu,
            .compute_units = cores,
            .subgroup_size = lanes,
            .max_group_size = lanes * (lanes >= 16 ? 4 : 2),  // AVX-512 has twice the registers
            .access_bytes = 0,  // the lanes already make each access a whole register
            .max_buffers = 64,  // more streams than this defeat the prefetchers
            .max_arguments = 1024,
            .max_groups = std::int64_t{1} << 48,
            .max_buffer_bytes = memory_bytes,
            .shared_bytes = 256 << 10,  // stays in a core's second-level cache
            .cache_bytes = cache_bytes,
            .max_user_group_size = 1024,
            .max_user_shared_bytes = 256 << 10,
            .features = {
                .float16_casts = machine.has("f16c") || machine.is_arm(),
                .dot_bytes = machine.has("sse4.2") || machine.has("avx2") || machine.has("dotprod"),
                .float32_math_calls = true,
                // With no instruction for `fma`, libm is faster.
                .inlines_float64_math = machine.has_fma() || !machine.is_standalone(),
                .prefetches = true}};
}

Machine host_machine() {
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
    std::string name = take_message(LLVMGetHostCPUName());
#ifdef __x86_64__
    return {std::move(name), take_message(LLVMGetHostCPUFeatures())};
#else
    // LLVM's own list lacks the dot products. A core's name may imply SVE, which the system can
    // have turned off, and which vectors of a fixed length do not need.
    return {std::move(name), os::has_neon_dot_products() ? "+neon,+dotprod,-sve" : "+neon,-sve"};
#endif
}

Machine standalone_machine(std::string_view name) {
    if (name == "aarch64") {
        LLVMInitializeAArch64TargetInfo();
        LLVMInitializeAArch64Target();
        LLVMInitializeAArch64TargetMC();
        LLVMInitializeAArch64AsmPrinter();
        return {"generic", "+neon", "aarch64-unknown-linux-gnu"};
    }
    if (name == "wasm") {
        LLVMInitializeWebAssemblyTargetInfo();
        LLVMInitializeWebAssemblyTarget();
        LLVMInitializeWebAssemblyTargetMC();
        LLVMInitializeWebAssemblyAsmPrinter();
        return {"generic", "+simd128,+sign-ext,+nontrapping-fptoint,+bulk-memory,+mutable-globals",
                "wasm32-unknown-unknown"};
    }
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    constexpr std::string_view windows = "-windows";
    const char* triple =
        name.ends_with(windows) ? "x86_64-w64-windows-gnu" : "x86_64-unknown-linux-gnu";
    if (name.ends_with(windows)) name.remove_suffix(windows.size());
    if (name == "x86-64-v2") return {"x86-64-v2", "+sse4.2", triple};
    if (name == "x86-64-v3") return {"x86-64-v3", "+avx2,+fma,+f16c", triple};
    if (name == "x86-64-v4") return {"x86-64-v4", "+avx2,+fma,+f16c,+avx512bw", triple};
    if (name == "x86-64-v4-vnni")
        return {"x86-64-v4", "+avx2,+fma,+f16c,+avx512bw,+avx512vnni", triple};
    throw DeviceError(
        "use aarch64, windows, or x86-64-v2, x86-64-v3, x86-64-v4 or x86-64-v4-vnni, which "
        "-windows may follow");
}

class CpuBackend final : public compile::Backend {
public:
    CpuBackend() {
        const LlvmCalls calls;
        host_ = host_machine();
    }

    std::vector<compile::DeviceListing> devices() override {
        return {{"", fmt::format("{}, {} threads, {}-bit vectors", os::processor_name(),
                                 os::thread_count(), host_.vector_bytes() * 8)}};
    }

    std::unique_ptr<runtime::Driver> open(std::string_view /*selector*/) override {
        return make_driver(typical_target());
    }

    std::unique_ptr<compile::Compiler> compiler(const Target& target) override {
        return make_compiler(Machine::parse(target.architecture));
    }

    Target typical_target() override {
        return target_of(host_, os::thread_count(), os::memory_bytes(),
                         os::last_level_cache_bytes());
    }

    Target target_named(std::string_view name) override {
        constexpr std::int64_t common_cache_bytes = 32 << 20;
        const Machine machine = standalone_machine(name);
        // Only x86-64's stores are made to go round the caches.
        Target target = target_of(machine, 1, std::int64_t{1} << 46,
                                  machine.name.starts_with("x86-64") ? common_cache_bytes : 0);
        if (machine.is_webassembly()) {
            target.max_buffer_bytes = std::int64_t{1} << 31;
            // These would be calls to a C library, which a browser does not have.
            target.features.float64 = target.features.float64_math = false;
            target.features.mul_hi = target.features.prefetches = false;
        }
        return target;
    }

private:
    Machine host_;
};

}  // namespace
}  // namespace fusile::cpu

fusile::compile::Backend* fusile_create_backend() { return new fusile::cpu::CpuBackend; }
