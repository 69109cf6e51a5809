#include "backends/cuda/compiler.hpp"

#include <vector>

#include "backends/cuda/driver_api.hpp"
#include "base/os/exit.hpp"
#include "base/os/fork.hpp"
#include "base/os/library.hpp"
#include "base/types/error.hpp"
#include "base/types/text.hpp"
#include "kernel/print/printer.hpp"

namespace fusile::cuda {
namespace {

using Program = struct OpaqueProgram*;

os::Library load_nvrtc() {
    try {
        return os::Library(toolkit_library("libnvrtc", {13, 12}));
    } catch (const DeviceError& reason) {
        fail<DeviceError>(
            "NVRTC 12 or later is not installed; install the CUDA toolkit, or set CUDA_HOME ({})",
            reason.what());
    }
}

// Each function returns 0 for success.
struct Nvrtc {
    os::Library library = load_nvrtc();
    int (*version)(int* major, int* minor) = library.function("nvrtcVersion");
    const char* (*error_string)(int result) = library.function("nvrtcGetErrorString");
    int (*create)(Program*, const char* source, const char* name, int header_count,
                  const char* const* headers,
                  const char* const* names) = library.function("nvrtcCreateProgram");
    int (*destroy)(Program*) = library.function("nvrtcDestroyProgram");
    int (*compile)(Program, int count,
                   const char* const* options) = library.function("nvrtcCompileProgram");
    int (*log_size)(Program, std::size_t*) = library.function("nvrtcGetProgramLogSize");
    int (*log)(Program, char*) = library.function("nvrtcGetProgramLog");
    int (*cubin_size)(Program, std::size_t*) = library.function("nvrtcGetCUBINSize");
    int (*cubin)(Program, char*) = library.function("nvrtcGetCUBIN");
    int (*ptx_size)(Program, std::size_t*) = library.function("nvrtcGetPTXSize");
    int (*ptx)(Program, char*) = library.function("nvrtcGetPTX");
};

class NvrtcCompiler final : public compile::Compiler {
public:
    explicit NvrtcCompiler(const std::string& architecture)
        : options_{"--gpu-architecture=" + architecture, "--fmad=false", "--std=c++17"},
          gives_ptx_(architecture.starts_with("compute_")) {
        nvrtc_.version(&major_, &minor_);
        // Since 12.9 it keeps a cache, which would store each kernel a second time.
        if (std::pair(major_, minor_) >= std::pair(12, 9)) options_.emplace_back("--no-cache");
    }

    std::string identity() const override {
        return fmt::format("NVRTC {}.{} {}", major_, minor_, join(options_, " "));
    }

    std::string source(const ir::Kernel& kernel) const override {
        return source::print(kernel, source::cuda_dialect());
    }

    std::string compile(const ir::Kernel& kernel) const override {
        const os::ExitGuard guard(os::Teardown::early, "NVRTC");
        const os::ForkGuard nvrtc_has_locks_of_its_own;
        std::vector<const char*> options;
        for (const std::string& option : options_) options.push_back(option.c_str());
        if (contains(kernel, ir::Kind::multiply_tiles)) options[0] = "--gpu-architecture=sm_90a";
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
    bool gives_ptx_;
    int major_ = 0;
    int minor_ = 0;
};

}  // namespace

std::unique_ptr<compile::Compiler> make_compiler(const std::string& architecture) {
    return std::make_unique<NvrtcCompiler>(architecture);
}

}  // namespace fusile::cuda
