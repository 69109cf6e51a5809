#include "backends/cuda/compiler.hpp"

#include <charconv>
#include <vector>

#include "backends/cuda/nvrtc.hpp"
#include "base/os/exit.hpp"
#include "base/os/fork.hpp"
#include "base/types/error.hpp"
#include "base/types/text.hpp"
#include "kernel/print/printer.hpp"

namespace fusile::cuda {
namespace {

class NvrtcCompiler final : public compile::Compiler {
public:
    NvrtcCompiler(std::string architecture, std::optional<int> driver_version)
        : nvrtc_(find_nvrtc(capability_of(architecture), driver_version)) {
        // A GPU that is newer than NVRTC gets PTX, which its driver compiles.
        const std::optional<int> known =
            nvrtc_.latest_capability_up_to(capability_of(architecture));
        if (driver_version && known && known != capability_of(architecture))
            architecture = fmt::format("compute_{}", *known);
        gives_ptx_ = architecture.starts_with("compute_");
        options_ = {"--gpu-architecture=" + architecture, "--fmad=false", "--std=c++17"};
        // Since 12.9 it keeps a cache, which would store each kernel a second time.
        if (nvrtc_.version() >= std::pair(12, 9)) options_.emplace_back("--no-cache");
    }

    std::string identity() const override {
        const auto [major, minor] = nvrtc_.version();
        return fmt::format("NVRTC {}.{} {}", major, minor, join(options_, " "));
    }

    std::string source(const ir::Kernel& kernel) const override {
        return source::print(kernel, source::cuda_dialect());
    }

    std::string compile(const ir::Kernel& kernel) const override {
        const os::ExitGuard guard(os::Teardown::early, "NVRTC");
        const os::ForkGuard nvrtc_has_locks_of_its_own;
        std::vector<const char*> options;
        for (const std::string& option : options_) options.push_back(option.c_str());
        if (needs_warpgroups(kernel)) options[0] = "--gpu-architecture=sm_90a";
        if (kernel.float_mode.flushes_subnormals) options.push_back("--ftz=true");
        if (kernel.float_mode.is_fast)
            options.insert(options.end(), {"--prec-div=false", "--prec-sqrt=false"});

        Program program = nullptr;
        int result =
            nvrtc_.create(&program, source(kernel).c_str(), "kernel.cu", 0, nullptr, nullptr);
        const std::unique_ptr<Program, int (*)(Program*)> owner(&program, nvrtc_.destroy);
        const auto fetch = [&](auto get_size, auto get_bytes) {
            std::size_t size = 0;
            get_size(program, &size);
            std::string bytes(size, '\0');
            get_bytes(program, bytes.data());
            return bytes;
        };
        if (result == 0)
            result = nvrtc_.compile(program, static_cast<int>(options.size()), options.data());
        if (result != 0) {
            fail<CompileError>("NVRTC could not compile {} ({}):\n{}", kernel.name,
                               nvrtc_.error_string(result),
                               fetch(nvrtc_.log_size, nvrtc_.log).c_str());
        }
        return gives_ptx_ ? fetch(nvrtc_.ptx_size, nvrtc_.ptx)
                          : fetch(nvrtc_.cubin_size, nvrtc_.cubin);
    }

private:
    Nvrtc nvrtc_;
    std::vector<std::string> options_;
    bool gives_ptx_ = false;
};

}  // namespace

int capability_of(std::string_view architecture) {
    const std::string_view digits = architecture.substr(architecture.find('_') + 1);
    int capability = 0;
    std::from_chars(digits.begin(), digits.end(), capability);
    return capability;
}

std::unique_ptr<compile::Compiler> make_compiler(const std::string& architecture,
                                                 std::optional<int> driver_version) {
    return std::make_unique<NvrtcCompiler>(architecture, driver_version);
}

}  // namespace fusile::cuda
