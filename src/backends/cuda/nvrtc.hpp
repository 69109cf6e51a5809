// NVIDIA's compiler, and the choice among those that are installed.
#pragma once

#include <optional>
#include <string>
#include <utility>

#include "base/os/library.hpp"

namespace fusile::cuda {

using Program = struct OpaqueProgram*;

/// Each function returns 0 for success.
struct Nvrtc {
    /// The major and the minor number.
    std::pair<int, int> version() const;
    /// The latest compute capability that it knows, up to this one.
    std::optional<int> latest_capability_up_to(int capability) const;

    os::Library library;
    int (*get_version)(int* major, int* minor) = library.function("nvrtcVersion");
    int (*count_capabilities)(int*) = library.function("nvrtcGetNumSupportedArchs");
    int (*list_capabilities)(int*) = library.function("nvrtcGetSupportedArchs");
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

/// Loads the first NVRTC that is not too new for the GPU, nor for its driver if one is known. That
/// one's version is as CUDA counts, so 12080 is 12.8. Throws DeviceError with each one's flaw.
Nvrtc find_nvrtc(int capability, std::optional<int> driver_version);

}  // namespace fusile::cuda
