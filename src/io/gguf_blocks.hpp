// GGUF's quantised blocks, as they lie in a file. Each says how `nn::Quantized` holds it: in which
// dtypes, and with how many weights to a scale.
#pragma once

#include <array>
#include <cstdint>

#include <fusile/half.hpp>

#include "base/types/number.hpp"

namespace fusile::io {

inline float as_float32(Float16 x) {
    return static_cast<float>(Number{float16, x.bits}.as_double());
}

struct BlockQ8 {
    static constexpr int weights = 32;
    static constexpr int weights_per_scale = 32;
    using Word = std::int8_t;

    Float16 step;
    std::array<std::int8_t, 32> levels;

    int level(int weight) const { return levels[weight]; }
    Float16 scale(int /*part*/) const { return step; }
};

struct BlockQ4 {
    static constexpr int weights = 32;
    static constexpr int weights_per_scale = 32;
    using Word = std::int32_t;

    Float16 step;
    std::array<std::uint8_t, 16> nibbles;  // the low ones are the first half

    int level(int weight) const { return (nibbles[weight % 16] >> weight / 16 * 4 & 15) - 8; }
    Float16 scale(int /*part*/) const { return step; }
};

/// In this and the next, each part's scale is a small integer times the block's step. Float32 holds
/// that product exactly.
struct BlockQ4K {
    static constexpr int weights = 256;
    static constexpr int weights_per_scale = 32;
    using Word = std::uint32_t;

    Float16 scale_step;
    Float16 offset_step;
    std::array<std::uint8_t, 12> factors;   // 6 bits for each scale and each offset
    std::array<std::uint8_t, 128> nibbles;  // each 32 bytes have one part low and the next high

    int level(int weight) const {
        return nibbles[weight / 64 * 32 + weight % 32] >> weight / 32 % 2 * 4 & 15;
    }
    float scale(int part) const { return as_float32(scale_step) * factor(part, 0); }
    float offset(int part) const { return -(as_float32(offset_step) * factor(part, 1)); }

    // The first four parts have a byte each. The others have a nibble, and the top two bits of
    // those bytes.
    float factor(int part, int kind) const {
        const int byte = factors[4 * kind + part % 4];
        if (part < 4) return static_cast<float>(byte & 63);
        return static_cast<float>((factors[4 + part] >> 4 * kind & 15) | (byte >> 6 << 4));
    }
};

struct BlockQ6K {
    static constexpr int weights = 256;
    static constexpr int weights_per_scale = 16;
    using Word = std::int8_t;

    std::array<std::uint8_t, 128> low_nibbles;  // 64 bytes for each half of the block
    std::array<std::uint8_t, 64> high_pairs;    // 32 bytes for each half
    std::array<std::int8_t, 16> factors;
    Float16 step;

    int level(int weight) const {
        const int half = weight / 128;
        const int low = low_nibbles[64 * half + weight % 64] >> weight / 64 % 2 * 4 & 15;
        const int high = high_pairs[32 * half + weight % 32] >> weight / 32 % 4 * 2 & 3;
        return (high << 4 | low) - 32;
    }
    float scale(int part) const { return as_float32(step) * static_cast<float>(factors[part]); }
};

static_assert(sizeof(BlockQ8) == 34 && sizeof(BlockQ4) == 18);
static_assert(sizeof(BlockQ4K) == 144 && sizeof(BlockQ6K) == 210);

}  // namespace fusile::io
