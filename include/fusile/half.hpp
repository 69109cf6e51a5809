#pragma once

#include <cstdint>

namespace fusile {

/// Element types that C++ lacks, as they are stored. A kernel's `fu::Value<fu::BFloat16>` takes a
/// float from the host.
struct Float16 {
    std::uint16_t bits = 0;
};

struct BFloat16 {
    std::uint16_t bits = 0;
};

}  // namespace fusile
