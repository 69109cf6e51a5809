// A libnvrtc.so.12 that says what it is, and compiles nothing.

#include <algorithm>
#include <array>

namespace {

constexpr std::array capabilities = {70, 75, 80, 90};
constexpr int refusal = 11;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVRTC's names
extern "C" {

int nvrtcVersion(int* major, int* minor) {
    *major = 12;
    *minor = 4;
    return 0;
}

int nvrtcGetNumSupportedArchs(int* count) {
    *count = capabilities.size();
    return 0;
}

int nvrtcGetSupportedArchs(int* list) {
    std::ranges::copy(capabilities, list);
    return 0;
}

const char* nvrtcGetErrorString(int) { return "the stand-in for NVRTC 12"; }

#define FUSILE_FAILS(name) \
    int name() { return refusal; }
FUSILE_FAILS(nvrtcCreateProgram)
FUSILE_FAILS(nvrtcDestroyProgram)
FUSILE_FAILS(nvrtcCompileProgram)
FUSILE_FAILS(nvrtcGetProgramLogSize)
FUSILE_FAILS(nvrtcGetProgramLog)
FUSILE_FAILS(nvrtcGetCUBINSize)
FUSILE_FAILS(nvrtcGetCUBIN)
FUSILE_FAILS(nvrtcGetPTXSize)
FUSILE_FAILS(nvrtcGetPTX)
}
// NOLINTEND(readability-identifier-naming)
