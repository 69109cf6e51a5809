#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <string>

namespace fusile::testing {

/// The path of a file in memory, which has these bytes until the next call.
inline std::string file_with(const std::uint8_t* data, std::size_t size) {
    static const int file = memfd_create("input", 0);
    if (ftruncate(file, 0) != 0 || pwrite(file, data, size, 0) != static_cast<ssize_t>(size))
        std::abort();
    return "/proc/self/fd/" + std::to_string(file);
}

}  // namespace fusile::testing
