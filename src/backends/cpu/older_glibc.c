// A static LLVM calls one function that is new in glibc 2.36. With this one in its place, the
// packages also load on Ubuntu 22.04.

#include <stdint.h>
#include <sys/random.h>

__attribute__((visibility("hidden"))) uint32_t arc4random(void) {
    uint32_t bits = 0;
    return getrandom(&bits, sizeof bits, 0) == sizeof bits ? bits : 0;
}
