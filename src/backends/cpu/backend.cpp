#include "compile/backend.hpp"

#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>

#include "backends/cpu/compiler.hpp"
#include "backends/cpu/driver.hpp"
#include "backends/cpu/llvm.hpp"
#include "core/host.hpp"
#include "core/thread_pool.hpp"

namespace fusile::cpu {
namespace {

class CpuBackend final : public compile::Backend {
public:
    CpuBackend() {
        LLVMInitializeNativeTarget();
        LLVMInitializeNativeAsmPrinter();
        host_ = {take_message(LLVMGetHostCPUName()), take_message(LLVMGetHostCPUFeatures())};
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
        const int lanes = host_.vector_bytes() / static_cast<int>(sizeof(float));
        return {.architecture = host_.architecture(),
                .processor = Processor::cpu,
                .compute_units = os::thread_count(),
                .subgroup_size = lanes,
                .max_group_size = lanes,
                .access_bytes = 0,  // the lanes already make each access a whole register
                .max_buffers = 64,  // more streams than this defeat the prefetchers
                .max_arguments = 1024,
                .max_groups = std::int64_t{1} << 48,
                .max_buffer_bytes = os::memory_bytes(),
                .shared_bytes = 256 << 10,  // stays in a core's second-level cache
                .cache_bytes = os::last_level_cache_bytes(),
                .max_user_group_size = 1024,
                .max_user_shared_bytes = 256 << 10,
                .features = {.float16_casts = host_.has("f16c"),
                             .float32_math_calls = true,
                             .float64_math_at_extremes = false}};
    }

private:
    Machine host_;
};

}  // namespace
}  // namespace fusile::cpu

fusile::compile::Backend* fusile_create_backend() { return new fusile::cpu::CpuBackend; }
