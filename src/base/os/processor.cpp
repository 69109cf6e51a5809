#include "base/os/processor.hpp"

#ifdef __x86_64__
#include <cpuid.h>

#include <array>
#else
#include <sys/auxv.h>
#endif

namespace fusile::os {

#ifdef __x86_64__

std::string processor_name() {
    constexpr unsigned first_brand_leaf = 0x80000002;
    std::array<unsigned, 13> words{};  // three leaves of four words, and a terminator
    for (std::size_t leaf = 0; leaf < 3; ++leaf) {
        unsigned* out = &words[4 * leaf];
        __get_cpuid(first_brand_leaf + leaf, out, out + 1, out + 2, out + 3);
    }
    const std::string name = reinterpret_cast<const char*>(words.data());
    return name.substr(0, name.find_last_not_of(' ') + 1);
}

bool has_avx2() { return __builtin_cpu_supports("avx2"); }
bool has_avx512() { return __builtin_cpu_supports("avx512f"); }
bool has_neon_dot_products() { return false; }

#else

// An Arm core reports only the numbers of its maker and its design.
std::string processor_name() { return "aarch64"; }

bool has_avx2() { return false; }
bool has_avx512() { return false; }
bool has_neon_dot_products() { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }

#endif

}  // namespace fusile::os
