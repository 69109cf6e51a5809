// What differs between the two families of hosts, x86-64 and aarch64.
#pragma once

#include <string>

namespace fusile::os {

std::string processor_name();

// Each of these is false on the other family.
bool has_avx2();
bool has_avx512();
bool has_neon_dot_products();

/// Tells the core that this thread is only spinning.
inline void pause_spinning() {
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    asm volatile("isb");  // most cores take no time over `yield`
#endif
}

}  // namespace fusile::os
