// What the op table's rows compute, where the standard library has no function for it.
#pragma once

#include <cstdint>

namespace fusile::ir {

__extension__ using Wide = __int128;  // holds any 64-bit integer, signed or not

/// The low 128 bits of the product.
Wide wrapping_product(Wide a, Wide b);
Wide integer_remainder(Wide a, Wide b);
Wide integer_power(Wide base, Wide exponent);

double inverse_erf(double x);
double log_of_exp_sum(double a, double b);
double logistic(double x);
double reciprocal_hypot(double a, double b);

/// Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and Shaw, 2011), on any type that has the
/// operators of a 32-bit word. It turns the counter's two words into the result's.
template <class Word>
void threefry(Word key0, Word key1, Word& word0, Word& word1) {
    constexpr std::uint32_t parity = 0x1BD11BDA;
    constexpr int rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
    const Word keys[] = {key0, key1, key0 ^ key1 ^ parity};
    for (int round = 0;; ++round) {
        if (round % 4 == 0) {
            word0 = word0 + keys[round / 4 % 3];
            word1 = word1 + (keys[(round / 4 + 1) % 3] + static_cast<std::uint32_t>(round / 4));
        }
        if (round == 20) return;
        const int rotation = rotations[round % 8];
        word0 = word0 + word1;
        word1 = ((word1 << rotation) | (word1 >> (32 - rotation))) ^ word0;
    }
}

}  // namespace fusile::ir
